"""Model selection on the validation split."""

from collections.abc import Callable
from statistics import fmean
from typing import Any, Literal

from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor

from feedlight.errors import require
from feedlight.evaluation.evaluator import Evaluation
from feedlight.evaluation.validation import evaluate_validation_split
from feedlight.networks.pruning import merge_pruning_masks, remove_pruning_masks

SelectionRule = Literal["worst_cell", "accuracy", "worst_true_group", "last"]
STATE_KEYS = ("rule", "epoch", "score", "summary", "weights")


class ModelSelection(Callback):
    """A callback that tracks a `Classifier`'s best weights and restores them when fitting ends.

    `ModelCheckpoint` loses its best model when a run resumes in another directory. This callback
    stores the best weights in every checkpoint, so one file suffices to resume.

    The candidates are the weights that each validation used, and the final weights. Those are
    validated too if training or another callback has changed them since the last validation.

    Args:
        rule: The validation metric to maximize. `"worst_cell"` is the lowest accuracy of an
            (environment, class) cell. `"accuracy"` is the overall accuracy, as in the FEED paper.
            `"worst_true_group"` requires the true attribute. `"last"` keeps the final weights, as
            in the IRM and REx papers.
        includes_initial_weights: Whether the weights before training are a candidate too, as
            epoch -1. It has no effect with `"last"`.

    Attributes:
        epoch: The zero-based index of the selected epoch, or `None` if the final weights are kept.
        score: Its metric, followed by a tie-breaker for the worst-case rules.
        summary: Its validation metrics.
        weights: Its state dict, on the CPU.
    """

    def __init__(
        self, rule: SelectionRule = "worst_cell", includes_initial_weights: bool = False
    ) -> None:
        self.rule = rule
        self.includes_initial_weights = includes_initial_weights and rule != "last"
        self.epoch: int | None = None
        self.score: list[float] = []
        self.summary: dict[str, Any] = {}
        self.weights: dict[str, Tensor] = {}
        self._validated_weights: dict[str, Tensor] = {}

    @property
    def monitor(self) -> str:
        """The key under which the rule's metric is logged."""
        prefixes = {"worst_cell": "worst_cell_", "worst_true_group": "worst_group_"}
        return f"val/{prefixes.get(self.rule, '')}accuracy"

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        require(
            self.rule != "worst_true_group" or pl_module.data.splits["val"].attributes is not None,
            f"Selection rule {self.rule!r} requires the true attribute, "
            "but the validation split has none.",
        )
        self._initial_names = set(pl_module.state_dict())

    def _compute_score(self, evaluation: Evaluation) -> list[float]:
        if self.rule == "accuracy":
            return [evaluation.accuracy]
        rows = {"worst_cell": evaluation.cells, "worst_true_group": evaluation.groups}[self.rule]
        accuracies = [row["accuracy"] for row in rows]
        return [min(accuracies), fmean(accuracies)]  # The mean breaks ties, common in small cells.

    def _copy_weights(self, module: LightningModule) -> dict[str, Tensor]:
        state = merge_pruning_masks(module.state_dict(), self._initial_names)
        return {name: value.to("cpu", copy=True) for name, value in state.items()}

    def _is_candidate(self, trainer: Trainer, module: Any) -> bool:
        return trainer.state.fn == "fit" and not trainer.sanity_checking and module.is_selectable

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        if self.includes_initial_weights and trainer.enable_validation and not self.score:
            self._validated_weights = self._copy_weights(pl_module)
            self._update_selection(evaluate_validation_split(trainer, pl_module), -1)

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        # Before and after the batches, other callbacks may swap or prune the weights.
        if batch_idx == 0 and self._is_candidate(trainer, pl_module):
            self._validated_weights = self._copy_weights(pl_module)

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if self._is_candidate(trainer, pl_module):
            self._update_selection(pl_module.evaluations["val"], trainer.current_epoch)

    def _update_selection(self, evaluation: Evaluation, epoch: int) -> None:
        if self.rule == "last":
            self.summary = evaluation.to_dict()
        elif (score := self._compute_score(evaluation)) >= self.score:
            self.epoch, self.score = epoch, score
            self.summary, self.weights = evaluation.to_dict(), self._validated_weights

    def on_fit_end(self, trainer: Trainer, pl_module: Any) -> None:
        previous, final = self._validated_weights, self._copy_weights(pl_module)
        self._validated_weights = final
        is_new = not all(name in previous and final[name].equal(previous[name]) for name in final)
        if trainer.enable_validation and trainer.strategy.reduce_boolean_decision(is_new, False):
            evaluation = evaluate_validation_split(trainer, pl_module)
            self._update_selection(evaluation, trainer.current_epoch - 1)
        if self.epoch is None:
            self.weights = final
        load_weights(pl_module, self.weights)

    def state_dict(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in STATE_KEYS}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        require(
            state_dict["rule"] == self.rule,
            f"Expected the checkpoint's selection rule {state_dict['rule']!r}, got {self.rule!r}. "
            "A resumed run cannot change its rule.",
        )
        vars(self).update({key: state_dict[key] for key in STATE_KEYS})


class WeightRestorer(Callback):
    """A callback that makes evaluation use given weights, whatever other callbacks swap in.

    Args:
        get_weights: Returns the state dict to evaluate. Validation during fitting is not affected.
    """

    def __init__(self, get_weights: Callable[[], dict[str, Tensor]]) -> None:
        self.get_weights = get_weights

    def _restore_weights(
        self, trainer: Trainer, pl_module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if batch_idx == 0 and trainer.state.fn != "fit":
            load_weights(pl_module, self.get_weights())

    on_validation_batch_start = on_test_batch_start = on_predict_batch_start = _restore_weights


def load_weights(module: LightningModule, weights: dict[str, Tensor]) -> None:
    """Load a state dict into a module that may have been pruned since.

    Args:
        module: The module to modify.
        weights: The state dict.
    """
    remove_pruning_masks(module, weights)
    module.load_state_dict(weights)
