"""Images and hyperparameters for any Lightning logger, and one logger for several stages."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger, TensorBoardLogger
from torch import Tensor
from torchvision.utils import save_image


class StageLogger(Logger):
    """A logger that forwards one stage's values to another logger, under a prefix.

    It does not finalize that logger, which would end the run of some experiment trackers.

    Args:
        logger: The user's logger.
        stage: The first component of every tag.
    """

    def __init__(self, logger: Logger, stage: str) -> None:
        super().__init__()
        self.logger = logger
        self.stage = stage

    @property
    def name(self) -> str | None:
        return self.logger.name

    @property
    def version(self) -> int | str | None:
        return self.logger.version

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self.logger.log_metrics({f"{self.stage}/{tag}": metrics[tag] for tag in metrics}, step)

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """Do nothing: the training stage logs the run's hyperparameters."""

    def save(self) -> None:
        self.logger.save()


def log_image(loggers: Iterable[Any], tag: str, image: Tensor, step: int) -> None:
    """Pass an image to each logger. For one that takes no images, write a PNG to its directory.

    Args:
        loggers: Lightning loggers.
        tag: The name of the image, such as `"samples/e1"`.
        image: RGB values in [0, 1], shape `(3, H, W)`.
        step: The step at which it is recorded.
    """
    for logger in loggers:
        if isinstance(logger, StageLogger):
            log_image([logger.logger], f"{logger.stage}/{tag}", image, step)
        elif isinstance(logger, TensorBoardLogger):
            logger.experiment.add_image(tag, image, step)
        elif hasattr(logger, "log_image"):  # Weights & Biases
            logger.log_image(tag, [image])
        elif (directory := logger.log_dir or logger.save_dir) and "://" not in str(directory):
            (path := Path(directory, f"{tag}.png")).parent.mkdir(parents=True, exist_ok=True)
            save_image(image, path)


def log_hyperparameters(
    loggers: Iterable[Logger], values: dict[str, Any], metrics: dict[str, float], step: int
) -> None:
    """Log hyperparameters. TensorBoard's table shows `metrics` beside them.

    Args:
        loggers: Lightning loggers.
        values: The hyperparameters, which may be nested.
        metrics: The final metrics by tag.
        step: The step at which `metrics` are recorded.
    """
    for logger in loggers:
        if isinstance(logger, TensorBoardLogger):
            logger.log_hyperparams(values, metrics, step)
        else:
            logger.log_hyperparams(values)
        logger.finalize("success")
