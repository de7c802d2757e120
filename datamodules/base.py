"""Base class of data modules whose samples have mutable environment labels."""

import warnings
from collections.abc import Sequence
from typing import Any

from lightning.pytorch import LightningDataModule
from lightning.pytorch.trainer.states import TrainerFn
from torch import nn
from torch.utils.data import DataLoader

from feedlight.data import Split
from feedlight.data.split import ValueNames
from feedlight.datamodules.loaders import create_loader, create_training_loader
from feedlight.errors import PartitionError, require, validate_range
from feedlight.metrics import compute_contingency_table
from feedlight.networks.default import FeatureKind
from feedlight.partition import Partition
from feedlight.samplers import EvaluationSampler
from feedlight.seeding import get_run_seed
from feedlight.utilities.distributed import validate_samples_per_rank


class EnvironmentDataModule(LightningDataModule):
    """A dataset with mutable environment labels. Subclasses implement `build`.

    Args:
        batch_size: Maximum number of samples per training step, summed over all devices.
        evaluation_batch_size: Samples per device in evaluation. Defaults to 4 x `batch_size`.
        num_workers: Loader processes per device. In-memory data loads fastest with 0.
        seed: Seed for generating and splitting the data. Defaults to the run's seed.

    Attributes:
        extra_tests: Names of additional splits, built by `build`, on which the selected model
            is tested.
        shortcut_removed: Whether the inputs lack the shortcut, as for an oracle baseline.
        reports_weighted_accuracy: Whether the results include the accuracy with each group
            weighted by its fraction of the training split.
        max_reference_batch_size: The largest default batch size of discovery, if one is needed.
        feature_kind: What the default network may assume about vector inputs: nothing (`"raw"`),
            comparable scales (`"standardized"`), or the output of a backbone (`"pretrained"`).
        splits: All splits by name. Empty until `setup` is called.
        provenance: How the current environments were made, as `results.json` records it.
    """

    extra_tests: Sequence[str] = ()
    shortcut_removed = False
    reports_weighted_accuracy = False
    max_reference_batch_size: int | None = None
    feature_kind: FeatureKind = "raw"

    def __init__(
        self,
        batch_size: int = 512,
        evaluation_batch_size: int | None = None,
        num_workers: int = 0,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        validate_range("batch_size", batch_size, gt=0)
        validate_range("evaluation_batch_size", evaluation_batch_size, gt=0)
        validate_range("num_workers", num_workers, ge=0)
        self.batch_size = batch_size
        self.evaluation_batch_size = evaluation_batch_size or 4 * batch_size
        self.num_workers = num_workers
        self.seed = get_run_seed() if seed is None else seed
        self.splits: dict[str, Split] = {}
        self.provenance: dict[str, Any] = {"source": "none"}

    def build(self, split: str) -> Split:
        """Build one split.

        Args:
            split: `"train"`, `"val"`, `"test"`, or a name in `extra_tests`.

        Returns:
            The samples of that split.
        """
        raise NotImplementedError

    def setup(self, stage: str | None = None) -> None:
        """Build the splits on the first call only, so that environments persist across stages."""
        if not self.splits:
            self._build_splits()
        for name, split in self.splits.items():
            validate_samples_per_rank(len(split), f"The {name} split")

    def _build_splits(self) -> None:
        names = dict.fromkeys(["train", "val", *self.test_split_names])
        splits = {name: self.build(name) for name in names}
        class_sizes = splits["train"].labels.bincount()
        require(class_sizes.count_nonzero() > 1, "Expected at least 2 training classes, got 1.")
        self.num_classes = len(class_sizes)
        max_label = self.num_classes - 1
        # Class 0 is exempt, because some datasets use 1-based labels.
        if empty_class_count := int((class_sizes[1:] == 0).sum()):
            warnings.warn(
                f"The maximum training label is {max_label}, but {empty_class_count} lower "
                "classes have no samples. A label may be incorrect.",
                stacklevel=1,
            )
        # A dict of inputs has no shape.
        self.input_shape = list(getattr(splits["train"][[0]].inputs, "shape", ())[1:])
        for name, split in splits.items():
            label = int(split.labels.max())
            expected = f"Expected labels <= {max_label}, as in the training split"
            require(label <= max_label, f"{expected}, but the {name} split has the label {label}.")
            if split.attributes is not None:
                # Raises before training, not after it, if there are too many groups.
                compute_contingency_table(split.attributes, split.labels)
            split.partition = Partition(split.labels, self.num_classes)
        self.splits = splits

    @property
    def partitioned_splits(self) -> dict[str, Split]:
        """The splits that have environments: `"train"` and `"val"`, never a test split."""
        self.setup()
        return {name: self.splits[name] for name in ("train", "val")}

    @property
    def value_names(self) -> ValueNames:
        """The names of the classes and of the attribute's values, if the data has them."""
        return ValueNames()

    @property
    def test_split_names(self) -> list[str]:
        """The names of the splits that `test_dataloader` loads, in order."""
        return ["test", *self.extra_tests]

    def list_column_features(self) -> Sequence[Sequence[int]]:
        """Return the indices of the input features of each column, if the inputs encode a table."""
        return ()

    def validate_network(self, network: nn.Module) -> None:
        """Raise before discovery if the final model's inputs cannot be provided.

        Args:
            network: The final model's network.
        """

    def get_worker_options(self, split: Split) -> dict[str, Any]:
        """Return the `DataLoader` arguments that configure the workers, including `num_workers`.

        Args:
            split: The split to load.
        """
        return {"num_workers": self.num_workers}

    def train_dataloader(self) -> DataLoader:
        train = self.splits["train"]
        options = self.get_worker_options(train)
        return create_training_loader(train, self.batch_size, self.trainer, **options)

    def create_evaluation_loader(self, name: str) -> DataLoader:
        """Create a loader that yields each sample exactly once over all ranks.

        Args:
            name: The name of the split.

        Returns:
            A loader of `Batch` objects.
        """
        split, batch_size = self.splits[name], self.evaluation_batch_size
        sampler, options = EvaluationSampler(len(split)), self.get_worker_options(split)
        return create_loader(split, sampler, self.trainer, batch_size=batch_size, **options)

    def val_dataloader(self) -> DataLoader:
        return self.create_evaluation_loader("val")

    def test_dataloader(self) -> DataLoader | list[DataLoader]:
        loaders = [self.create_evaluation_loader(name) for name in self.test_split_names]
        return loaders if len(loaders) > 1 else loaders[0]

    def predict_dataloader(self) -> DataLoader:
        return self.create_evaluation_loader("test")

    def state_dict(self) -> dict[str, Any]:
        """Return the partitions, their provenance, and the fingerprints of their splits."""
        splits = self.partitioned_splits.items()
        return {
            "origin": self.provenance,
            "fingerprints": {name: split.fingerprint for name, split in splits},
            "partitions": {name: split.partition.state_dict() for name, split in splits},
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore the partitions, or raise `PartitionError` if the data has changed."""
        self.provenance = state_dict["origin"]
        if self.trainer and self.trainer.state.fn in (TrainerFn.TESTING, TrainerFn.PREDICTING):
            return  # These stages use no environments, so they may run on different data.
        for name, split in self.partitioned_splits.items():
            if state_dict["fingerprints"][name] != split.fingerprint:
                raise PartitionError(
                    f"The checkpoint was saved with other {name} data: the fingerprints differ. "
                    "Use the seed and the data options of the run that saved it."
                )
            split.partition.load_state_dict(state_dict["partitions"][name])
