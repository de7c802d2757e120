"""Base class of the benchmarks that are derived from MNIST."""

from typing import Any, Literal

from feedlight.datamodules.planted.base import PlantedShortcut
from feedlight.datamodules.sources.mnist import MNISTFiles


class PlantedMNIST(PlantedShortcut):
    """A `PlantedShortcut` that reads MNIST through `self.files`.

    Args:
        root: The directory that contains `MNIST/raw`. Defaults to $FEEDLIGHT_DATA, or else to the
            per-user cache, into which MNIST is downloaded.
        resolution: Side length of the images. 14 keeps every second pixel, as the papers do.
        **kwargs: Arguments of `PlantedShortcut`.
    """

    def __init__(
        self, root: str | None = None, resolution: Literal[14, 28] = 14, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.files = MNISTFiles(root, resolution)

    def prepare_data(self) -> None:
        self.files.download_if_needed()
