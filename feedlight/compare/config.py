"""Schema and loader of the comparison file."""

import math
import random
import reprlib
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BaseModel, BeforeValidator, Field, ValidationError, field_validator

from feedlight.errors import FeedlightError, require

DEFAULT_METRICS = {"Average": "test.accuracy", "Worst group": "test.worst_group_accuracy"}
MAX_RUNS = 100_000
MAX_VALUES = 1_000_000
MAX_NESTING_DEPTH = 50
NESTING_MESSAGE = f"The file is nested deeper than {MAX_NESTING_DEPTH} levels."
# Expected values by pydantic error type, where its message would use Python's terms.
EXPECTED_VALUES = {
    "dict_type": "a mapping of `name: value` pairs",
    "model_type": "a mapping of `name: value` pairs",
    "list_type": "a list such as [a, b, c]",
    "too_short": "non-empty",
}


def _replace_empty(default: Any) -> BeforeValidator:
    """Return a validator that replaces an empty YAML section with `default`."""
    return BeforeValidator(lambda value: default if value in (None, {}) else value)


type Section[T] = Annotated[dict[str, T], _replace_empty({})]
type Options = Section[Any]
type Grid = Section[Annotated[list[Any], Field(min_length=1)]]
type Seeds = Annotated[list[Annotated[int, Field(ge=0, lt=2**32)]], Field(min_length=1)]


class Search(BaseModel, strict=True, extra="forbid"):
    """The `search` section: tuning seeds, trials per method, and a grid for all methods."""

    seeds: Seeds
    trials: int | None = Field(None, gt=0)
    grid: Grid = {}


class Method(BaseModel, strict=True, extra="allow"):
    """An entry of `methods`: its search grid, and its `fit` options in `model_extra`."""

    search: Grid = {}


class Comparison(BaseModel, strict=True, extra="forbid"):
    """The contents of a comparison file, as described in docs/compare.md.

    A file without `settings` has one setting named `""`. `published` is always indexed by
    setting and then by method.
    """

    title: Any = None
    seeds: Seeds
    base: Options = {}
    settings: Annotated[dict[str, Options], _replace_empty({"": {}})] = {"": {}}
    methods: dict[str, Annotated[Method, _replace_empty({})]] = Field(min_length=1)
    search: Annotated[Search | None, _replace_empty(None)] = None
    metrics: Annotated[dict[str, str], _replace_empty(DEFAULT_METRICS)] = DEFAULT_METRICS
    published: Section[Section[list[Any]]] = {}
    curves: Annotated[list[str], _replace_empty([])] = []

    @field_validator("published", mode="before")
    @classmethod
    def _index_by_setting(cls, published: Any, info: Any) -> Any:
        return {"": published} if "" in info.data.get("settings", ()) else published

    @property
    def search_seeds(self) -> list[int]:
        """The tuning seeds. Empty without a search."""
        return self.search.seeds if self.search else []

    @property
    def trial_count(self) -> int:
        """The number of trials per method. Defaults to the size of the largest grid."""
        return (self.search and self.search.trials) or max(map(self._count_points, self.methods))

    def sample_trials(self, method: str) -> list[Options]:
        """Return the options of `trial_count` distinct grid points, sampled deterministically.

        Args:
            method: The name of the method.
        """
        if not (grid := self._get_grid(method)):
            return [{}]
        from sklearn.model_selection import ParameterGrid  # Slow to import.

        # Published tables depend on the trials and their order: the first option varies fastest.
        # `ParameterGrid` varies its largest key fastest, so the keys are negated indices.
        points = ParameterGrid({-index: values for index, values in enumerate(grid.values())})
        rng, indices, trial_count = random.Random(0), set[int](), self.trial_count
        while len(indices) < trial_count:
            indices.add(rng.randrange(len(points)))
        return [dict(zip(grid, points[index].values(), strict=True)) for index in sorted(indices)]

    def get_published(self, setting: str, method: str) -> dict[str, str]:
        """Return a row's published values as text, by metric name.

        Args:
            setting: The name of the setting.
            method: The name of the method.
        """
        pairs = zip(self.metrics, self.published.get(setting, {}).get(method, []), strict=False)
        return {metric: str(value) for metric, value in pairs if value is not None}

    def _get_grid(self, method: str) -> Grid:
        return (self.search.grid if self.search else {}) | self.methods[method].search

    def _count_points(self, method: str) -> int:
        return math.prod(map(len, self._get_grid(method).values()))

    def validate_consistency(self) -> None:
        """Raise `FeedlightError` if the seeds, grids or published values contradict each other."""
        self._validate_runs()
        self._validate_published()

    def _validate_runs(self) -> None:
        seeds, trial_count = self.seeds + self.search_seeds, self.trial_count
        require(
            len(set(seeds)) == len(seeds),
            "Expected distinct values across `seeds` and `search.seeds`, got "
            f"{self.seeds} and {self.search_seeds}. Results are reported on untuned seeds.",
        )
        runs_per_row = len(self.seeds) + trial_count * len(self.search_seeds)
        run_count = len(self.settings) * len(self.methods) * runs_per_row
        require(run_count <= MAX_RUNS, f"Expected at most {MAX_RUNS:,} runs, got {run_count:,}.")
        for name, method in self.methods.items():
            if method.search and not self.search:
                raise FeedlightError(f"`methods.{name}.search` requires `search.seeds`.")
        for name in self.methods:
            # The upper bound is that of `ParameterGrid`, which indexes with 64-bit integers.
            require(
                trial_count <= (point_count := self._count_points(name)) < 2**63,
                f"Expected {trial_count} to 2**63 grid points for method {name!r}, got "
                f"{point_count}. All methods get the same number of trials: change the grid, "
                "or lower `search.trials`.",
            )

    def _validate_published(self) -> None:
        for setting, values_by_method in self.published.items():
            if setting not in self.settings:
                raise _create_key_error(f"published.{setting}", self.settings)
            for method, values in values_by_method.items():
                if method not in self.methods:
                    raise _create_key_error(f"published.{method}", self.methods)
                require(
                    len(values) <= len(self.metrics),
                    f"Expected at most one value per metric in `published.{method}`, got {values}.",
                )


def read_comparison(path: Path, seeds: list[int] | None = None) -> Comparison:
    """Read and validate a comparison file.

    Args:
        path: The YAML file.
        seeds: Overrides the file's `seeds`.

    Returns:
        The comparison. Its `title` defaults to the file name.

    Raises:
        FeedlightError: If the file is unreadable or invalid.
    """
    try:
        content = yaml.load(path.read_bytes(), _StrictLoader)
        _validate_size(content)
        if seeds and isinstance(content, dict):
            content["seeds"] = seeds
        comparison = _parse_comparison(content)
        comparison.validate_consistency()
    except RecursionError as error:
        raise FeedlightError(f"{path}: {NESTING_MESSAGE}") from error
    except (OSError, yaml.YAMLError, FeedlightError) as error:
        raise FeedlightError(f"{path}: {error}") from error
    comparison.title = str(comparison.title or path.stem)
    return comparison


class _StrictLoader(yaml.SafeLoader):
    """Loader that reads keys as strings and rejects duplicates, which PyYAML silently drops."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen_keys = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            line = f"line {key.start_mark.line + 1}"
            require(key.id == "scalar", f"{line}: expected a scalar key, got a {key.id}.")
            require(key.value not in seen_keys, f"{line}: duplicate key {key.value!r}.")
            seen_keys.add(key.value)
            if key.value != "<<":
                key.tag = "tag:yaml.org,2002:str"
        return node


def _validate_size(value: Any, depth: int = 0) -> int:
    """Return the number of nested values. YAML aliases can make a short file huge or cyclic."""
    require(depth <= MAX_NESTING_DEPTH, NESTING_MESSAGE)
    value_count = 1
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            value_count += _validate_size(child, depth + 1)
            require(value_count <= MAX_VALUES, f"The file has more than {MAX_VALUES:,} values.")
    return value_count


def _create_key_error(key: str, expected: Collection[str]) -> FeedlightError:
    return FeedlightError(f"Unknown key `{key}`. Expected one of: {', '.join(expected)}.")


def _parse_comparison(content: Any) -> Comparison:
    """Validate `content` against the schema, and report one error in one line."""
    try:
        return Comparison.model_validate(content)
    except ValidationError as validation_error:
        # Unknown keys are listed last, and a misspelled key explains a missing one.
        error = validation_error.errors()[-1]
    key = ".".join(str(name) for name in error["loc"] if name != "")
    if error["type"] == "missing":
        raise FeedlightError(f"Missing required key `{key}`.")
    if error["type"] == "extra_forbidden":
        raise _create_key_error(key, (Search if len(error["loc"]) > 1 else Comparison).model_fields)
    expected = EXPECTED_VALUES.get(error["type"], error["msg"].removeprefix("Input should be "))
    subject, received = f"`{key}`" if key else "the file", reprlib.repr(error["input"])
    raise FeedlightError(f"Expected {subject} to be {expected}, got {received}.")
