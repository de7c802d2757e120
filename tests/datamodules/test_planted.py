"""The benchmarks with a planted shortcut match the definitions in their papers."""

import pytest
import torch
from torchvision.datasets import MNIST

from feedlight.datamodules import (
    ColoredMNIST,
    ExtendedColoredMNIST,
    InverseColoredMNIST,
    SquareMNIST,
)
from feedlight.errors import FeedlightError
from tests.support.helpers import write_mnist


def has_mean(mask, expected):
    return mask.float().mean().item() == pytest.approx(expected, abs=0.035)


@pytest.fixture
def source_dataset(tmp_path):
    write_mnist(tmp_path / "data", train=12000)
    return MNIST(tmp_path / "data")


def test_inverse_cmnist_shape_is_more_predictive_than_color(source_dataset):
    train = InverseColoredMNIST().build("train")
    assert has_mean(train.labels == source_dataset.targets[train.ids] // 5, 0.9)
    assert has_mean(train.labels == train.attributes, 0.85)


@pytest.mark.parametrize(("resolution", "square_size"), [(14, 2), (28, 4)])
def test_square_mnist_draws_square_in_one_random_corner(source_dataset, resolution, square_size):
    train = SquareMNIST(resolution=resolution).build("train")
    assert has_mean(train.labels == train.attributes, 0.85)
    unmodified = source_dataset.data[train.ids, :: 28 // resolution, :: 28 // resolution]
    has_square = train.attributes == 1
    assert train.inputs[~has_square, 0].equal(unmodified[~has_square])
    matches = []
    for rows in (slice(square_size), slice(-square_size, None)):
        for columns in (slice(square_size), slice(-square_size, None)):
            expected = unmodified[has_square]
            expected[:, rows, columns] = 255
            matches.append((train.inputs[has_square, 0] == expected).flatten(1).all(1))
    assert torch.stack(matches).sum(0).eq(1).all()
    assert all(has_mean(match, 0.25) for match in matches)


@pytest.mark.parametrize(
    "classes", [[0, 0, 0, 1, 1, 1, 2, 2, 2, 2], [0, 0, 1, 1, 2, 2, 3, 3, 4, 4], list(range(10))]
)
def test_extended_cmnist_flips_to_next_class_at_environment_rates(source_dataset, classes):
    class_count, noise, conflict = classes[-1] + 1, [0.1, 0.2, 0.6], [0.3, 0.2, 0.1]
    data = ExtendedColoredMNIST(num_classes=class_count, label_noise=noise, train_conflict=conflict)
    for name, probabilities in {
        "train": zip(noise, conflict, strict=True),
        "test": [(0.3, 0.9)],
    }.items():
        split = data.build(name)
        label_offsets = (
            split.labels - torch.tensor(classes)[source_dataset.targets[split.ids]]
        ) % class_count
        color_offsets = (split.attributes - split.labels) % class_count
        assert max(label_offsets.max(), color_offsets.max()) == 1
        assert split.inputs.flatten(2).any(2).long().argmax(1).equal(split.attributes)
        for environment, (label_probability, color_probability) in enumerate(probabilities):
            assert has_mean(
                label_offsets[split.given_environments == environment], label_probability
            )
            assert has_mean(
                color_offsets[split.given_environments == environment], color_probability
            )
    assert split.ids == list(range(10000, 12000))


def test_extended_cmnist_random_flips_cover_all_classes(source_dataset):
    train = ExtendedColoredMNIST("random", num_classes=10).build("train")
    assert len(((train.attributes - train.labels) % 10).unique()) == 10


def test_grayscale_oracle_has_one_channel_and_reports_shortcut_removed(run, source_dataset):
    data = ExtendedColoredMNIST(tint=0)
    assert data.build("train").inputs.equal(source_dataset.data[:10000, None, ::2, ::2])
    options = ["--data=ExtendedColoredMNIST", "--data.tint=0", "--environments=none"]
    cli = run("fit", *options, "--model=ERM", "--trainer.max_epochs=1", "--trainer.devices=1")
    assert cli.results["true_labels_used"]["training"] == ["shortcut removed"]


def test_predict_shortcut_swaps_label_and_attribute(source_dataset):
    train = ColoredMNIST(predict_shortcut=True).build("train")
    assert train.inputs.flatten(2).any(2).long().argmax(1).equal(train.labels)
    assert train.attributes.equal(source_dataset.targets[train.ids] // 5)


def test_label_noise_requires_one_value_per_environment():
    with pytest.raises(FeedlightError, match=r"Expected 2 values in `label_noise`.*got 3"):
        ExtendedColoredMNIST(label_noise=[0.1, 0.2, 0.3])
