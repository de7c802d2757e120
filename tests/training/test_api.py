"""`fit` and `Datasets`: any dataset and any network, from Python or from a config."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils.data import TensorDataset

from feedlight.datamodules import Datasets
from feedlight.errors import FeedlightError
from feedlight.modules import LogitAdjustment, VREx
from feedlight.training import fit
from tests.support.helpers import SyntheticDataModule

OPTIONS = {"accelerator": "cpu", "enable_progress_bar": False}


def create_dataset(name):
    split = SyntheticDataModule(1500, seed=0).build(name)
    return TensorDataset(split.inputs, split.labels, split.attributes)


def create_network() -> nn.Module:
    return nn.Sequential(nn.Linear(4, 128), nn.ReLU(), nn.Linear(128, 2))


def test_fit_removes_shortcut_from_torch_datasets():
    data, network = (
        Datasets(*map(create_dataset, ("train", "val", "test")), attribute=2),
        create_network(),
    )
    results = fit(network, data, baseline=True, max_epochs=5, **OPTIONS)
    assert results["partition"]["sufficiency_gap"] > 0.95
    assert results["test"]["worst_group_accuracy"] > results["erm"]["worst_group_accuracy"] + 0.2
    inputs, labels, _ = create_dataset("test").tensors
    accuracy = (network(inputs).argmax(1) == labels).float().mean()
    assert float(accuracy) == pytest.approx(results["test"]["accuracy"])
    path = Path(results["output_directory"], "checkpoints/best.ckpt")
    restored = LogitAdjustment.load_from_checkpoint(path, network=create_network())
    assert restored(inputs).equal(network(inputs))


def test_datasets_hold_out_disjoint_splits():
    (data := Datasets(create_dataset("train"))).setup()
    assert [len(split) for split in data.splits.values()] == [1020, 180, 300]
    assert sorted(i for split in data.splits.values() for i in split.ids) == list(range(1500))


def test_fit_accepts_hugging_face_dataset_and_model(text_backbone):
    datasets, transformers = pytest.importorskip("datasets"), pytest.importorskip("transformers")
    split = SyntheticDataModule(seed=0).build("train")
    labels, markers = split.labels.tolist(), split.attributes.tolist()
    tokens = [[2, 6 + marker, *[8] * (index % 3)] for index, marker in enumerate(markers)]
    columns = {"input_ids": tokens, "attention_mask": [[1] * len(row) for row in tokens]}
    columns |= {"label": labels, "marker": markers, "text": ["unused"] * 600, "idx": range(600)}
    dataset = datasets.Dataset.from_dict(columns)
    dataset = dataset.cast_column("label", datasets.ClassLabel(names=["bad", "good"]))
    data = Datasets(dataset, attribute="marker", batch_size=32)
    network = transformers.AutoModelForSequenceClassification.from_pretrained(text_backbone)
    results = fit(VREx(network=network, lr=1e-3), data, max_epochs=1, **OPTIONS)
    assert data.input_keys == ["input_ids", "attention_mask"]
    assert data.value_names.classes == ["bad", "good"]
    assert results["partition"]["sufficiency_gap"] > 0.95


def test_config_names_dataset_class_and_function(run):
    for index in range(40):
        (path := Path("images", str(index % 2), f"{index}.png")).parent.mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(np.full((4, 4, 3), 200 * (index % 2), np.uint8)).save(path)
    images = {"class_path": "torchvision.datasets.ImageFolder", "init_args": {"root": "images"}}
    images["init_args"]["transform"] = {"class_path": "torchvision.transforms.ToTensor"}
    function = {"class_path": f"{__name__}.create_dataset", "init_args": {"name": "train"}}
    for train in (images, function):
        data = {"class_path": "Datasets", "init_args": {"train": train}}
        options = ["--model=ERM", "--environments=none", "--trainer.enable_progress_bar=false"]
        assert run("fit", f"--data={json.dumps(data)}", *options).results["test"]["accuracy"] > 0.85


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        (iter([]), "map-style"),
        ([{"text": "a", "label": 0}], "Tokenize"),
        ([{"x": [1.0], "class": 0}], "Set `label`"),
        ([{"x": [1.0], "label": "cat"}], "class index"),
        ([(torch.zeros(2, 1 + index), index % 2) for index in range(40)], "one shape"),
    ],
)
def test_datasets_reject_invalid_samples(dataset, message):
    with pytest.raises(FeedlightError, match=message):
        (data := Datasets(dataset)).setup(), data.splits["train"][[0, 1]]


def test_config_uses_function_network_as_reference(run):
    train = {"class_path": f"{__name__}.create_dataset", "init_args": {"name": "train"}}
    data = {"class_path": "Datasets", "init_args": {"train": train, "attribute": 2}}
    model = {"class_path": "LogitAdjustment"}
    model["init_args"] = {"network": {"class_path": f"{__name__}.create_network"}}
    cli = run(
        "fit",
        f"--data={json.dumps(data)}",
        f"--model={json.dumps(model)}",
        "--trainer.max_epochs=1",
    )
    assert isinstance(reference := cli.options.discovery.reference.network, nn.Sequential)
    assert reference is not cli.model.network
    assert cli.results["partition"]["sufficiency_gap"] > 0.95
    path = cli.run.output_directory / "checkpoints/best.ckpt"
    assert run("test", "--ckpt_path", path).results["test"] == cli.results["test"]
