"""Plots of a comparison's metrics and TensorBoard curves."""

import math
from pathlib import Path
from statistics import fmean

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from feedlight.compare.config import Comparison
from feedlight.compare.results import ResultRow, is_percentage
from feedlight.compare.run_store import Outcome

MAX_PANELS = 12
MAX_BARS = 200
MAX_COLUMNS = 4


@rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False})
def write_plots(comparison: Comparison, rows: list[ResultRow], output_directory: Path) -> None:
    """Write results.png with one panel per metric, and curves.png if the file lists `curves`.

    Args:
        comparison: The comparison file's contents.
        rows: One row per setting and method.
        output_directory: The directory to write to.
    """
    x_values = _parse_numeric_settings(list(comparison.settings))
    metrics = list(comparison.metrics.items())[:MAX_PANELS]
    height = 3.6 if x_values else 1.3 + 0.25 * min(len(rows), MAX_BARS)
    figure = _create_figure(comparison.title, len(metrics), height)
    for index, (axes, (name, key)) in enumerate(zip(figure.axes, metrics, strict=True)):
        axes.set_title(f"{name} (%)" if is_percentage(key) else name)
        if x_values:
            _plot_lines(axes, rows, key, x_values)
        else:
            _plot_bars(axes, rows[:MAX_BARS], key, show_names=index % MAX_COLUMNS == 0)
    figure.savefig(output_directory / "results.png", dpi=120)
    if comparison.curves:
        figure = _create_figure(comparison.title, min(len(rows), MAX_PANELS), 3.6)
        for axes, row in zip(figure.axes, rows, strict=False):
            _plot_curves(axes, row, comparison.curves)
        figure.savefig(output_directory / "curves.png", dpi=120)
    else:
        (output_directory / "curves.png").unlink(missing_ok=True)


def _parse_numeric_settings(names: list[str]) -> list[float]:
    """Return the setting names as sorted numbers, or `[]` unless there are several, all numeric."""
    try:
        return sorted(map(float, names)) if len(names) > 1 else []
    except ValueError:
        return []


def _create_figure(title: str, panel_count: int, panel_height: float) -> Figure:
    column_count, row_count = min(panel_count, MAX_COLUMNS), math.ceil(panel_count / MAX_COLUMNS)
    figure = Figure((2 + 3.8 * column_count, panel_height * row_count), layout="constrained")
    figure.suptitle(title)
    for index in range(panel_count):
        figure.add_subplot(row_count, column_count, index + 1)
    return figure


def _compute_error_bars(rows: list[ResultRow], key: str) -> tuple[list[float], list[float]]:
    """Return the means and standard deviations of a metric, in display units."""
    scale = 100 if is_percentage(key) else 1
    statistics = [row.compute_statistics(key) for row in rows]
    means = [math.nan if mean is None else scale * mean for mean, _ in statistics]
    return means, [scale * (std or 0) for _, std in statistics]


def _plot_lines(axes: Axes, rows: list[ResultRow], key: str, x_values: list[float]) -> None:
    rows, lines = sorted(rows, key=lambda row: float(row.setting)), {}
    for method in dict.fromkeys(row.method for row in rows):
        means, stds = _compute_error_bars([row for row in rows if row.method == method], key)
        lines[method] = axes.errorbar(x_values, means, stds, marker="o", capsize=3)
    axes.legend(lines.values(), lines.keys(), fontsize="small")


def _plot_bars(axes: Axes, rows: list[ResultRow], key: str, show_names: bool) -> None:
    means, stds = _compute_error_bars(rows, key)
    settings = list(dict.fromkeys(row.setting for row in rows))
    colors = [f"C{settings.index(row.setting)}" for row in rows]
    axes.barh(range(len(rows)), means, xerr=stds, color=colors)
    axes.set_yticks(range(len(rows)), [row.name if show_names else "" for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)


def _plot_curves(axes: Axes, row: ResultRow, tags: list[str]) -> None:
    """Plot the mean over seeds of each tag."""
    for tag in tags:
        curves = [_read_scalars(outcome, tag) for outcome in row.outcomes]
        steps = sorted({step for curve in curves for step in curve})
        means = [fmean(curve[step] for curve in curves if step in curve) for step in steps]
        axes.plot(steps, means, label=tag if steps else f"{tag} (not logged)")
    axes.set(title=row.name, xlabel="step")
    axes.legend(fontsize="small")


def _read_scalars(outcome: Outcome, tag: str) -> dict[int, float]:
    """Return a run's values by step for `tag`, which has the form `STAGE/SCALAR`."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    stage, _, scalar = tag.partition("/")
    directory = outcome.discovery_directory if stage == "discovery" else outcome.directory
    values: dict[int, float] = {}
    # The earlier steps of a resumed run are in the previous attempts.
    for path in sorted(directory.parent.glob("version_*/tensorboard/*")) if directory else []:
        if path.name == stage:
            events = EventAccumulator(str(path), {"scalars": 0}).Reload()
            if scalar in events.Tags()["scalars"]:
                values |= {event.step: event.value for event in events.Scalars(scalar)}
    return values
