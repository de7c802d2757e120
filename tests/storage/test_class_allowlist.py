"""An untrusted checkpoint cannot run arbitrary code."""

import json
import sys
from pathlib import Path

import pytest
import torch

from feedlight.errors import FeedlightError
from feedlight.storage.class_allowlist import validate_class_paths
from feedlight.trained import TrainedModel
from tests.support.helpers import ROOT

UNTRUSTED_NETWORK = {"class_path": "untrusted.Network"}


@pytest.fixture
def checkpoint(tmp_path, monkeypatch):
    """A stored checkpoint. The module `untrusted` is importable from the working directory."""
    Path("untrusted.py").write_text("from feedlight.networks import MLP\nclass Network(MLP): pass")
    Path("nested_config").write_text(json.dumps(UNTRUSTED_NETWORK))
    monkeypatch.syspath_prepend(tmp_path)
    yield torch.load(ROOT / "tests/stored/format_1/checkpoints/best.ckpt", weights_only=True)
    sys.modules.pop("untrusted", None)


def save_with_network(checkpoint, network):
    checkpoint["feedlight"]["config"]["model"]["init_args"]["network"] = network
    torch.save(checkpoint, "untrusted.ckpt")


@pytest.mark.parametrize(
    "network",
    [
        UNTRUSTED_NETWORK,
        "untrusted.Network",
        json.dumps(UNTRUSTED_NETWORK),
        "nested_config",
        {"init_args.inner": UNTRUSTED_NETWORK},
        {"class_path": "feedlight.networks.itertools.chain"},
        {"class_path": "feedlight.datamodules.base.Path"},
        {
            "class_path": "torch.nn.TransformerEncoderLayer",
            "init_args": {"activation": "untrusted.f"},
        },
    ],
)
def test_allowlist_rejects_untrusted_class_paths(run, checkpoint, network):
    save_with_network(checkpoint | {"Table": {"classes": [], "inputs": {}}}, network)
    for load_model in (lambda path: run("test", "--ckpt_path", path), TrainedModel):
        with pytest.raises(
            FeedlightError,
            match=r"untrusted\.ckpt (refers to untrusted code|has an invalid option name)",
        ):
            load_model("untrusted.ckpt")
    assert "untrusted" not in sys.modules


def test_cli_ignores_lightning_hyperparameters(run, checkpoint):
    torch.save(
        checkpoint | {"hyper_parameters": {"_class_path": "untrusted.Network"}}, "untrusted.ckpt"
    )
    assert run("test", "--ckpt_path", "untrusted.ckpt").results["objective"] == "GroupDRO"
    assert "untrusted" not in sys.modules


def test_load_checkpoint_rejects_pickled_object(run, checkpoint):
    torch.save(checkpoint | {"extra": Path("any")}, "untrusted.ckpt")
    with pytest.raises(FeedlightError, match="not a feedlight checkpoint"):
        run("test", "--ckpt_path", "untrusted.ckpt")


def test_allowlist_accepts_trusted_module(run, checkpoint, monkeypatch):
    save_with_network(checkpoint, UNTRUSTED_NETWORK | {"init_args": {"hidden": [4]}})
    monkeypatch.setenv("FEEDLIGHT_TRUST", "other,untrusted")
    assert (
        type(run("test", "--ckpt_path", "untrusted.ckpt").model.network).__module__ == "untrusted"
    )


def test_allowlist_accepts_any_column_name():
    types = {"price (€)": "number", "a.b": "date"}
    validate_class_paths({"environment": "study site", "types": types}, "model.ckpt")


@pytest.mark.parametrize("types", [{"class_path": "text"}, {"age": "untrusted.Network"}])
def test_allowlist_rejects_class_in_column_types(types):
    with pytest.raises(FeedlightError, match="refers to untrusted code"):
        validate_class_paths({"types": types}, "model.ckpt")
