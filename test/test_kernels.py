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


def answer(package, before="", **variables):
    """What the kernel gives and how often it came from the cache, then the log."""
    code = f"from dc_ros.outer import answer\n{before}\nprint(answer(), answer.stats.cache_hits.total())"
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


DAMAGES = {
    "empty": lambda whole: b"",
    "cut short": lambda whole: whole[: len(whole) // 2],
    "never written out": lambda whole: bytes(len(whole)),
    "one block lost": lambda whole: whole[:1024] + bytes(512) + whole[1536:],
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_file_that_a_power_cut_damaged_is_compiled_again_once(package, damage):
    answer(package)
    files = list((package / "__pycache__").iterdir())
    for file in files:
        file.write_bytes(DAMAGES[damage](file.read_bytes()))
    assert files and [answer(package) for _ in range(2)] == [("14 0", ""), ("14 1", "")]


def test_a_full_disk_stops_nothing_and_never_brings_back_older_code(package):
    answer(package)
    (package / "constants.py").write_text("FACTOR = 3")
    result, log = answer(package, "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))")
    assert result == "21 0" and "cannot be written" in log and "Traceback" not in log
    assert answer(package)[0] == "21 0" and len(list((package / "__pycache__").iterdir())) == 1
