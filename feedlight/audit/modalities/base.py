"""The interface between the audit and a kind of data."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from feedlight.audit.detectors.base import Candidate, Detector
from feedlight.audit.sample_pool import FeatureMatrix, SamplePool
from feedlight.datamodules.custom.base import CustomDataModule
from feedlight.errors import FeedlightError

MAX_FEATURE_NAMES = 8
LINEAR_NETWORK: dict[str, Any] = {"class_path": "feedlight.networks.LinearProbe"}


class Hyperparameters(NamedTuple):
    """The settings that ERM and the robust model share."""

    network: dict[str, Any]
    lr: float
    weight_decay: float
    step_count: int


class Description(NamedTuple):
    """How a finding is presented.

    Attributes:
        features: Column names, tokens or concept words.
        phrase: A noun phrase, such as `the column “site”`.
    """

    features: list[str]
    phrase: str


class Modality(ABC):
    """A data module, with everything that the audit needs to know about its kind of data.

    Args:
        data: The data module.
    """

    def __init__(self, data: CustomDataModule) -> None:
        self.data: Any = data

    def read_features(self, split: str, indices: Tensor) -> FeatureMatrix:
        """Return the input features of the audit's models, of shape `(N, D)`.

        Args:
            split: The name of the split.
            indices: Sample indices of shape `(N,)`.
        """
        return self.data.splits[split].get_inputs(indices)

    @abstractmethod
    def select_hyperparameters(self, pool: SamplePool) -> Hyperparameters:
        """Return the network and its training settings.

        Args:
            pool: The samples, whose features determine the scale.
        """

    @abstractmethod
    def create_detectors(self, pool: SamplePool) -> list[Detector]:
        """Return the detectors that apply to this data.

        Args:
            pool: The samples that they will search.
        """

    def create_named_candidate(self, name: str, pool: SamplePool) -> Candidate | None:
        """Return the candidate that a value of `remove` names, or `None` if no model reads it.

        Args:
            name: A column or a token, optionally prefixed with `column:` or `token:`.
            pool: The samples on which its rule is fitted.

        Raises:
            FeedlightError: If the data has no such feature.
        """
        raise FeedlightError(f"Expected `remove` to be a finding's rank or 'auto', got {name!r}.")

    def localize(self, candidate: Candidate, is_copy: Tensor, variances: Tensor) -> tuple[int, ...]:
        """Return the input features to mask, or none if the candidate cannot be masked.

        Args:
            candidate: The candidate.
            is_copy: Which input features follow its suggestions, of shape `(D,)`.
            variances: The variance of each input feature, of shape `(D,)`.
        """
        features, copies = candidate.feature_indices, is_copy.nonzero()[:, 0].tolist()
        return tuple(dict.fromkeys([*features, *copies])) if features else ()

    def is_listed(self, candidate: Candidate) -> bool:
        """Return whether a candidate is a finding even without evidence of a shortcut.

        Args:
            candidate: The candidate. A combination merely approximates the model.
        """
        return candidate.kind not in ("combination", "pixels")

    @abstractmethod
    def describe(
        self,
        candidate: Candidate,
        feature_indices: Sequence[int],
        pool: SamplePool,
        outputs: Tensor,
    ) -> Description:
        """Return the names and the phrase of a finding.

        Args:
            candidate: Its rule.
            feature_indices: Its input features, with their copies.
            pool: The samples.
            outputs: The rule's suggestions and margins for the pool, of shape `(N, 2)`.
        """

    @abstractmethod
    def read_model_inputs(self, split: str, indices: Tensor, model: Any) -> list[Any]:
        """Return batches of raw inputs, in the form that a user's model takes.

        Args:
            split: The name of the split.
            indices: Sample indices of shape `(N,)`.
            model: The model, whose type and attributes determine the form.
        """

    def swap_model_inputs(self, inputs: Any, donors: Any, feature_indices: Sequence[int]) -> Any:
        """Return raw inputs in which some features are taken from other samples.

        Args:
            inputs: One batch of `read_model_inputs`. It may be modified.
            donors: Another batch of the same size.
            feature_indices: The input features to replace.
        """
        raise NotImplementedError

    def get_sample_keys(self, split: str) -> dict[str, list[str]]:
        """Return the columns of `flagged.csv` that identify samples, other than the row number.

        Args:
            split: The name of the split.
        """
        return {}

    def describe_sample(self, row: int, feature_indices: Sequence[int]) -> dict[str, Any]:
        """Return a sample's `name`, its `fields` as text, and its `image` as pixels or `None`.

        Args:
            row: Its position in the table of all samples.
            feature_indices: The input features whose values are of interest.
        """
        return {"name": f"row {self.data.samples.table.index[row]}", "fields": {}, "image": None}


def select_mlp(feature_count: int, sample_count: int) -> Hyperparameters:
    """Return the settings of a small MLP.

    Args:
        feature_count: The number of input features.
        sample_count: The size of the training split.
    """
    network = {"class_path": "feedlight.networks.MLP", "init_args": {"hidden": [128, 128]}}
    lr = 0.01 if feature_count < 1024 else 0.003
    return Hyperparameters(network, lr, 1.0, min(max(sample_count // 10, 300), 1500))


def select_linear_probe(pool: SamplePool) -> Hyperparameters:
    """Return the settings of a linear model on dense features of any scale.

    Args:
        pool: The samples.
    """
    network = LINEAR_NETWORK | {"init_args": {"scale": float(f"{1 / (pool.rms_norm or 1):.2g}")}}
    return Hyperparameters(network, 0.035, 0.01, 200)


def join_names(names: Sequence[str]) -> str:
    """Return up to four quoted names as an enumeration.

    Args:
        names: The names.
    """
    text = ", ".join(f"“{name}”" for name in names[:4])
    return f"{text} and {len(names) - 4:,} more" if len(names) > 4 else text
