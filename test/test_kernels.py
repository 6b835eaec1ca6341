"""The cache of compiled kernels, in a copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dc_ros

KERNEL = """
from dc_ros.kernels import kernel
from dc_ros.helper import scaled

@kernel
def answer():
    return scaled(7)
"""
HELPER = """
from dc_ros import (
    constants,
)
from dc_ros.kernels import inline

@inline
def scaled(x):
    return constants.FACTOR * x
"""


@pytest.fixture
def package(tmp_path):
    copy = tmp_path / "dc_ros"
    shutil.copytree(Path(dc_ros.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    for name, text in (("outer", KERNEL), ("helper", HELPER), ("constants", "FACTOR = 2")):
        (copy / f"{name}.py").write_text(text)
    return copy


def answer(package, **variables):
    """What the kernel gives and how often it came from the cache, then the log."""
    code = "from dc_ros.outer import answer; print(answer(), answer.stats.cache_hits.total())"
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | variables
    done = subprocess.run(
        [sys.executable, "-B", "-c", code], cwd=package.parent, env=environment, capture_output=True, text=True
    )
    return done.stdout.strip(), done.stderr


def test_an_edit_two_imports_away_compiles_the_kernel_again(package):
    assert [answer(package)[0] for _ in range(2)] == ["14 0", "14 1"]
    (package / "constants.py").write_text("FACTOR = 3")
    assert answer(package)[0] == "21 0"


def test_kernels_run_with_nowhere_to_cache_them(package):
    blocked = package / "__pycache__"
    blocked.touch()  # a file in the folder's place stops root too
    result, log = answer(package, HOME=str(blocked), XDG_CACHE_HOME=str(blocked))
    assert result == "14 0" and "NUMBA_CACHE_DIR" in log and "Traceback" not in log
