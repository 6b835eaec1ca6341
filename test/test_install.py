"""A library that fails to import is named, through each way into the package."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from dc_ros.cli import main

LIBRARY = ["-c", "from dc_ros import DepthCompleter"]
COMMAND = ["-m", "dc_ros", "play", "sim"]
NODE = ["-m", "dc_ros.ros.main"]
OLD_COVERAGE = "AttributeError(\"module 'coverage.types' has no attribute 'Tracer'\")"
OTHER_NUMPY = "ValueError('numpy.dtype size changed')"
OTHER_PYTHON = "ModuleNotFoundError('no C extension', name='rclpy._rclpy_pybind11')"


def errors_with(folder, library, error, arguments):
    if arguments is not LIBRARY and library != "rclpy" and not find_spec("rclpy"):
        pytest.skip("needs ROS 2: run make setup")
    (folder / f"{library}.py").write_text(f"raise {error}\n")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), *sys.path])}
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=60, check=False
    )
    assert done.returncode == 1
    return done.stderr


@pytest.mark.parametrize(
    ("library", "error", "arguments"),
    [
        ("numba", OLD_COVERAGE, LIBRARY),
        ("numba", OLD_COVERAGE, NODE),
        ("numba", OTHER_NUMPY, COMMAND),
        ("rclpy", OTHER_PYTHON, COMMAND),
        ("rclpy", OTHER_PYTHON, NODE),
    ],
)
def test_the_real_cause_is_shown(tmp_path, library, error, arguments):
    errors = errors_with(tmp_path, library, error, arguments)
    assert f"{library}.py" in errors and error in errors
    assert "cannot import name" not in errors and "needs ROS 2" not in errors


@pytest.mark.parametrize("arguments", [COMMAND, NODE])
def test_a_missing_ros_gets_a_hint_and_no_traceback(tmp_path, arguments):
    errors = errors_with(tmp_path, "rclpy", "ModuleNotFoundError(name='rclpy')", arguments)
    assert "needs ROS 2" in errors and "Traceback" not in errors


def test_the_version_is_the_same_everywhere(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    version, root = capsys.readouterr().out.split()[1], Path(__file__).parents[1]
    assert f"<version>{version}<" in (root / "package.xml").read_text()
    assert f'version="{version}"' in (root / "setup.py").read_text()
