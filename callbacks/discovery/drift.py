"""Detection of drift: after the shortcut, the reference also learns the real feature."""

from dataclasses import dataclass, field
from typing import Any

from feedlight.partition import Partition

# Above this changed fraction, e2 also shrinks because the reference is still learning the shortcut.
MAX_STABLE_FRACTION = 0.005
MIN_DRIFT_EPOCHS = 2
# The decrease of e2 per changed sample. At 0.6, four samples leave e2 for each one that enters.
MIN_DECREASE_RATIO = 0.6
# In small datasets, a smaller decrease occurs by chance.
MIN_DECREASE = 20


@dataclass
class DriftDetector:
    """A record of the most stable partition so far, and of the changes since.

    Drift means that the changed fraction has stopped falling, and that the changes consist mostly
    of samples that leave e2.

    Attributes:
        stable_epoch: The number of completed epochs at the most stable assignment.
        stable_fraction: Its changed fraction.
        stable_partitions: Its state dicts, by split name. Empty until an assignment is stable.
        changed_count: The number of changes in the training split since then.
        has_drifted: Whether drift was detected.
    """

    stable_epoch: int = 0
    stable_fraction: float = MAX_STABLE_FRACTION
    stable_partitions: dict[str, dict[str, Any]] = field(default_factory=dict)
    changed_count: int = 0
    has_drifted: bool = False

    def update(self, partitions: dict[str, Partition], changed_fraction: float, epoch: int) -> None:
        """Record an assignment, and set `has_drifted`.

        Args:
            partitions: The current partitions, by split name. Only `"train"` is examined.
            changed_fraction: The fraction of training samples that the assignment changed.
            epoch: The number of completed epochs.
        """
        train = partitions["train"]
        if changed_fraction < self.stable_fraction and not train.find_defects():
            self.stable_epoch, self.stable_fraction, self.changed_count = epoch, changed_fraction, 0
            self.stable_partitions = {name: item.state_dict() for name, item in partitions.items()}
        elif self.stable_partitions:
            self.changed_count += round(changed_fraction * len(train))
            stable_size = self.stable_partitions["train"]["environments"].count_nonzero()
            decrease = int(stable_size - train.environments.count_nonzero())
            min_decrease = max(MIN_DECREASE, MIN_DECREASE_RATIO * self.changed_count)
            is_sustained = epoch - self.stable_epoch >= MIN_DRIFT_EPOCHS
            self.has_drifted = is_sustained and decrease >= min_decrease
