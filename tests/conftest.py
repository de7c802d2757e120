import gc
import multiprocessing
import os
from unittest import mock

import pytest
import torch

from feedlight.backbones.loading import load_backbone
from tests.support.helpers import CLIRunner, write_mnist, write_sst2
from tests.support.image_data import write_backbone, write_waterbirds
from tests.support.text_data import write_text_backbone


def pytest_collection_finish():
    # The first test with loader workers starts the fork server for all later ones. Without this,
    # every worker of every epoch would import torch again.
    multiprocessing.set_forkserver_preload(["feedlight.callbacks", "feedlight.datamodules"])
    gc.freeze()  # Otherwise every full collection traverses all imported objects.


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


def pytest_unconfigure():
    gc.unfreeze()  # Otherwise Triton reports its types as leaks.


@pytest.fixture(autouse=True)
def isolate_environment(tmp_path, monkeypatch):
    """Give each test its own seed, working directory, data directory and cache."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    monkeypatch.chdir(tmp_path)
    load_backbone.cache_clear()
    directories = {
        "FEEDLIGHT_DATA": str(tmp_path / "data"),
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }
    with mock.patch.dict(os.environ, directories, OMP_NUM_THREADS="1", FEEDLIGHT_TRUST="tests"):
        os.environ.pop("PL_GLOBAL_SEED", None)
        yield


@pytest.fixture
def run():
    return CLIRunner()


@pytest.fixture
def mnist(tmp_path):
    """The directory of a small synthetic MNIST in the real format, under $FEEDLIGHT_DATA."""
    return write_mnist(tmp_path / "data")


@pytest.fixture
def sst2(tmp_path):
    """The directory of a small synthetic SST-2 in the real format."""
    return write_sst2(tmp_path / "data")


@pytest.fixture
def waterbirds(tmp_path):
    """The directory of a small synthetic Waterbirds in the real format."""
    return write_waterbirds(tmp_path / "data/waterbirds_v1.0")


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return write_backbone(tmp_path_factory.mktemp("backbone"))


@pytest.fixture(scope="session")
def text_backbone(tmp_path_factory):
    return write_text_backbone(tmp_path_factory.mktemp("text_backbone"))
