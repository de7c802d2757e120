"""The wheel, the sdist, and a checkout without symbolic links."""

import os
import shutil
import site
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.support.helpers import ROOT, load_results, run_python

pytestmark = pytest.mark.slow

LINKED_PACKAGES = ("callbacks", "datamodules", "configs")
INSTALL_PATHS = {"feedlight": "feedlight"} | {name: f"feedlight/{name}" for name in LINKED_PACKAGES}
DIRECTORIES = (*INSTALL_PATHS, "tests", "docs", "examples", "benchmarks", ".ci")
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def copy_checkout(target, has_symlinks):
    """Without symbolic links, Git and zip tools write each link as a text file."""
    for name in DIRECTORIES:
        linked = LINKED_PACKAGES if name == "feedlight" else ()
        ignore = shutil.ignore_patterns("__pycache__", *linked)
        shutil.copytree(ROOT / name, target / name, ignore=ignore)
    for path in filter(Path.is_file, ROOT.iterdir()):
        shutil.copy(path, target)
    for name in LINKED_PACKAGES:
        link = target / "feedlight" / name
        (link.symlink_to if has_symlinks else link.write_text)(f"../{name}")
    return target


def list_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file() and path.suffix != ".pyc")
    names = {path.relative_to(directory).as_posix() for path in paths}
    return names - set(LINKED_PACKAGES)


def run_uninstalled(*args):
    """With `-S`, no .pth file runs, so an editable install cannot supply missing modules."""
    return run_python("-S", *args, path=os.pathsep.join(site.getsitepackages()))


@pytest.mark.parametrize("has_symlinks", [True, False])
def test_wheel_contains_one_complete_package(tmp_path, has_symlinks):
    checkout = copy_checkout(tmp_path / "checkout", has_symlinks)
    run_python("-m", "pip", "wheel", *OFFLINE, "--wheel-dir", "dist", checkout, path="")
    (wheel,) = Path("dist").iterdir()
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == {
        f"{install_path}/{name}"
        for package, install_path in INSTALL_PATHS.items()
        for name in list_files(ROOT / package)
    }
    if not has_symlinks:
        return
    target = tmp_path / "site"
    run_python("-m", "pip", "install", *OFFLINE, "--target", target, wheel, path="")
    imported = run_python("-c", "import feedlight; print(feedlight.__file__)", path=target).stdout
    assert imported.startswith(str(target))
    run_python(target / "bin/feedlight", "fit", "--config", "configs/quickstart.yaml", path=target)
    assert load_results("runs/version_0")["test"]["accuracy"] > 0.7


def test_checkout_without_symlinks_runs_quick_start(tmp_path):
    checkout = copy_checkout(tmp_path / "checkout", has_symlinks=False)
    run_uninstalled(checkout / "train.py", "fit", "--config", "configs/quickstart.yaml")
    assert load_results("runs/version_0")["test"]["accuracy"] > 0.7


def test_only_subpackages_are_symlinks():
    paths = (path for name in DIRECTORIES for path in (ROOT / name).rglob("*"))
    expected = {ROOT / "feedlight" / name for name in LINKED_PACKAGES}
    assert set(filter(Path.is_symlink, paths)) <= expected


def test_sdist_is_complete_and_runs_tests(tmp_path, monkeypatch):
    checkout = copy_checkout(tmp_path / "checkout", has_symlinks=True)
    run_python("-m", "build", "--sdist", "--no-isolation", "--outdir", "dist", checkout, path="")
    (archive,) = Path("dist").iterdir()
    with tarfile.open(archive) as file:
        file.extractall("extracted", filter="data")
    (sdist,) = (tmp_path / "extracted").iterdir()
    for name in DIRECTORIES:
        assert list_files(sdist / name) == list_files(ROOT / name)
    monkeypatch.chdir(sdist)
    tests = ["tests/storage/test_stored_formats.py", "tests/repository/test_docs.py"]
    process = run_uninstalled("-m", "pytest", "-n0", *tests, "-k", "stored_formats or links")
    assert " passed" in process.stdout
