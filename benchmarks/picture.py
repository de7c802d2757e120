"""Run the quick start, and plot its environments and accuracies for the README's figure."""

import tempfile

import torch
from common import ROOT
from matplotlib.figure import Figure

from feedlight.cli import FeedlightCLI
from feedlight.data.image_grid import create_sample_grid
from feedlight.utilities.warning_filters import suppress_lightning_warnings

TITLES = ["e1: the color predicts the label", "e2: the color conflicts with the label"]


def main() -> None:
    with suppress_lightning_warnings(), tempfile.TemporaryDirectory() as directory:
        options = [f"--trainer.default_root_dir={directory}"]
        cli = FeedlightCLI(["fit", f"--config={ROOT}/configs/quickstart.yaml", *options])
    figure = Figure(figsize=(9, 3.1), layout="constrained")
    panels = figure.subplot_mosaic([[0, "bars"], [1, "bars"]], width_ratios=[2.6, 1])
    train = cli.datamodule.splits["train"]
    for environment, title in enumerate(TITLES):
        indices, axes = train.partition.get_indices(environment), panels[environment]
        grid = torch.as_tensor(create_sample_grid(train, indices))
        axes.imshow(grid.permute(1, 2, 0))
        axes.set_title(f"{title} ({len(indices):,} samples)", loc="left", size=11)
        axes.set_xticks([])
        axes.set_yticks([len(grid[0]) / 4, 3 * len(grid[0]) / 4], ["class 0", "class 1"])
    accuracies = [100 * cli.results[name]["worst_group_accuracy"] for name in ("erm", "test")]
    axes = panels["bars"]
    axes.bar_label(axes.bar(["ERM", "feedlight"], accuracies, color=["0.65", "C0"]), fmt="%.0f %%")
    axes.set_title("Worst-group test accuracy", size=11)
    axes.set(ylim=(0, 100), yticks=[])
    axes.spines[["top", "left", "right"]].set_visible(False)
    figure.savefig(ROOT / "docs/figures/quickstart.png", dpi=110)


if __name__ == "__main__":
    main()
