"""Results of a comparison, aggregated over seeds."""

from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import Any

from feedlight.compare.config import Options
from feedlight.compare.run_store import Outcome


def get_metric(results: Any, key: str) -> float | None:
    """Return the number under `key`, or `None` if there is none.

    Args:
        results: The contents of results.json.
        key: A dotted key, such as `test.groups.0.accuracy`.
    """
    for name in key.split("."):
        if isinstance(results, list):
            results = {str(index): value for index, value in enumerate(results)}
        results = results.get(name) if isinstance(results, dict) else None
    return results if isinstance(results, int | float) else None


def is_percentage(key: str) -> bool:
    """Return whether a metric is displayed as a percentage.

    Args:
        key: The metric's dotted key in results.json.
    """
    return key.endswith("accuracy") or ".share_of_" in key


@dataclass
class ResultRow:
    """The runs of one method in one setting.

    Attributes:
        setting: The name of the setting, or `""` if the file has no settings.
        method: The name of the method.
        published: A paper's values as text, by metric name.
        selected_options: The options that the search selected.
        trials: The options, mean validation score and runs of each trial.
        outcomes: One run per reported seed. Empty if every trial failed.
    """

    setting: str
    method: str
    published: dict[str, str]
    selected_options: Options = field(default_factory=dict)
    trials: list[tuple[Options, float | None, list[Outcome]]] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)

    @property
    def name(self) -> str:
        """The setting and the method, for display."""
        return ", ".join(filter(None, [self.setting, self.method]))

    @property
    def results(self) -> list[dict[str, Any]]:
        """The contents of results.json for each finished run."""
        return [outcome.results for outcome in self.outcomes if outcome.results]

    @property
    def is_complete(self) -> bool:
        """Whether the runs on all reported seeds have finished."""
        return 0 < len(self.results) == len(self.outcomes)

    @property
    def group_labels(self) -> str:
        """The true labels other than classes that the runs used, and their purposes."""
        purposes: dict[str, dict[str, None]] = {}  # The inner dicts are ordered sets.
        for results in self.results:
            for purpose, labels in results["true_labels_used"].items():
                for label in labels:
                    purposes.setdefault(label, {})[purpose] = None
        description = "; ".join(f"{label} ({', '.join(purposes[label])})" for label in purposes)
        return description or ("none" if self.results else "")

    @property
    def selection(self) -> str:
        """The model selection rules that the runs used."""
        return ", ".join(dict.fromkeys(results["selection"]["rule"] for results in self.results))

    def compute_statistics(self, key: str) -> tuple[float | None, float | None]:
        """Return a metric's mean and sample standard deviation, each `None` if undefined.

        Args:
            key: The metric's dotted key in results.json.
        """
        values = [value for run in self.results if (value := get_metric(run, key)) is not None]
        return fmean(values) if values else None, stdev(values) if len(values) > 1 else None
