"""The released package, for tests of what it wrote."""

import importlib
import io
import subprocess
import sys
import tarfile
from unittest.mock import patch

import pytest

from tests.support.processes import ROOT


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    """Ledger format 1, without its optional fields."""
    return _package("2f9fed4", tmp_path_factory)


@pytest.fixture(scope="session")
def last_release(tmp_path_factory):
    """Ledger format 1, with them."""
    return _package("9fe8954", tmp_path_factory)


def _package(commit, tmp_path_factory):
    """The released package, imported beside today's so that both work on one Spark session."""
    archive = subprocess.run(["git", "archive", commit, "zipper_spark"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout's history lacks {commit}")
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder)
    todays = {name: sys.modules.pop(name) for name in _imported()}
    try:
        with patch.object(sys, "path", [str(folder), *sys.path]):
            package = importlib.import_module("zipper_spark")
    finally:
        for name in _imported():
            del sys.modules[name]
        sys.modules.update(todays)
    assert package.__file__.startswith(str(folder))
    return package


def _imported():
    return [name for name in sys.modules if name.partition(".")[0] == "zipper_spark"]
