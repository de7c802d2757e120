"""Compare new input with the statistics of the training split."""

import warnings
from collections.abc import Callable

import numpy as np

# Any dataset has a few anomalies that its training split lacks.
MAX_UNEXPLAINED_COUNT = 4
# A sorted batch may contain all anomalies of a dataset this many times as large as the split.
MAX_DATASET_RATIO = 3


class InputWarning(UserWarning):
    """New input is ambiguous or unusual, but the model has predicted on it."""


def compute_tolerated_count(training_count: int) -> int:
    """Return how many anomalies a batch from the training distribution may contain.

    Args:
        training_count: The number of such anomalies in the training split.
    """
    return MAX_DATASET_RATIO * training_count + MAX_UNEXPLAINED_COUNT


def fit_magnitude_bands(values: np.ndarray) -> list[list[float]]:
    """Find the ranges outside of which a value is off by orders of magnitude.

    Args:
        values: The finite training values.

    Returns:
        For each range, the lower and upper bound of the nonzero magnitudes, and the number of
        values outside it that a batch may contain.
    """
    magnitudes = np.sort(np.abs(values[values != 0]))
    if not len(magnitudes):
        return []
    tail = len(magnitudes) // 10
    minimum, low, high, maximum = magnitudes[[0, tail, -1 - tail, -1]].tolist()
    start, stop = np.searchsorted(magnitudes, [low / 10, high * 10]).tolist()
    return [
        # Even one value is an error here. Near zero, however, any magnitude is normal.
        [minimum / 100 if minimum > high / 20 else 0, maximum * 100, 0],
        [minimum / 10, maximum * 10, compute_tolerated_count(0)],
        # Outliers widen the other ranges, but not this one.
        [low / 10, high * 10, compute_tolerated_count(start + len(magnitudes) - stop)],
    ]


class InputReport:
    """The differences between new input and the training split.

    Attributes:
        errors: The differences that training data cannot explain.
        notes: The assumptions, and the differences that a sorted or small batch may have.
    """

    def __init__(self) -> None:
        self.errors: list[str] = []
        self.notes: list[str] = []

    def check_count(
        self,
        count: int,
        total: int,
        training: tuple[int, int] | None,
        describe: Callable[[], str],
    ) -> None:
        """Report an anomaly that most new values have, unless it is common in training too.

        Args:
            count: The number of new values with the anomaly.
            total: The number of new values.
            training: The same two numbers for the training split. Without them, there is no error.
            describe: Returns the message.
        """
        training_count, training_total = training or (0, 1)
        if count <= max(
            MAX_UNEXPLAINED_COUNT, total * max(0.5, 2 * training_count / training_total)
        ):
            return
        rate = f" (in training: {training_count:,} of {training_total:,})" if training else ""
        is_error = training and count > compute_tolerated_count(training_count)
        (self.errors if is_error else self.notes).append(f"{describe()}{rate}.")

    def check_magnitudes(
        self, values: np.ndarray, bands: list[list[float]], describe: Callable[[np.ndarray], str]
    ) -> None:
        """Report values of which most are off by orders of magnitude.

        Args:
            values: The new values, of shape `(N,)`.
            bands: The result of `fit_magnitude_bands`.
            describe: Maps the mask of the anomalous values to the message.
        """
        magnitudes, is_finite = np.abs(values), np.isfinite(values)
        is_nonzero = is_finite & (magnitudes > 0)
        for low, high, tolerated_count in bands:
            mask = is_nonzero & ((magnitudes < low) | (magnitudes > high))
            count, total = mask.sum(), (is_nonzero if tolerated_count else is_finite).sum()
            if count > max(total / 2, tolerated_count):
                self.errors.append(describe(mask))
                return
        if bands and count > max(total / 2, MAX_UNEXPLAINED_COUNT):
            self.notes.append(describe(mask))

    def finish(self, notes: list[str] | None = None) -> None:
        """Raise `ValueError` for the errors, or issue an `InputWarning` for each note.

        Args:
            notes: Also receives the notes.
        """
        if self.errors:
            lines = [
                *self.errors[:10],
                *[f"... and {len(self.errors) - 10:,} more."] * (len(self.errors) > 10),
            ]
            remedy = "To predict anyway, pass --skip_input_check or `check_inputs=False`."
            raise ValueError(
                "\n".join(["the input differs from the training data.", *lines, remedy])
            )
        if notes is not None:
            notes += self.notes
        for note in self.notes:
            warnings.warn(note, InputWarning, stacklevel=3)
