"""What each install may resolve to, and that a library which fails to import is named."""

import ast
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from dc_ros.cli import main

ROOT = Path(__file__).parents[1]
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
    version = capsys.readouterr().out.split()[1]
    assert f"<version>{version}<" in (ROOT / "package.xml").read_text()
    assert f'version="{version}"' in (ROOT / "setup.py").read_text()


def allowed(file, package, releases, python, machine):
    """Those of `releases` that pip may take for `file` on such a system."""
    text = (ROOT / file).read_text()
    if file == "setup.py":
        keywords = {node.arg: node.value for node in ast.walk(ast.parse(text)) if isinstance(node, ast.keyword)}
        lines = ast.literal_eval(keywords["install_requires"])
    else:
        lines = [line for line in text.splitlines() if line and not line.startswith("#")]
    system = {"python_version": python, "platform_machine": machine}
    rules = [r for r in map(Requirement, lines) if r.name == package and (not r.marker or r.marker.evaluate(system))]
    return [release for release in releases if all(release in rule.specifier for rule in rules)]


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
@pytest.mark.parametrize(
    ("python", "numpy"),
    [("3.10", "1.21.5"), ("3.11", "1.24.2"), ("3.12", "1.26.4"), ("3.13", "2.2.4"), ("3.14", "2.3.5")],
)
def test_a_robot_keeps_the_numpy_that_its_opencv_is_built_for(python, numpy, machine):
    """Those of Ubuntu 22.04, Debian 12, Ubuntu 24.04, Debian 13 and Ubuntu 26.04."""
    assert allowed("requirements-robot.txt", "numpy", [numpy], python, machine)
    assert bool(allowed("requirements-robot.txt", "numpy", ["2.0.0"], python, machine)) == numpy.startswith("2")


@pytest.mark.parametrize("file", ["setup.py", "requirements-robot.txt"])
@pytest.mark.parametrize("python", ["3.10", "3.11", "3.12", "3.13", "3.14"])
def test_arm_gets_an_onnxruntime_that_runs_with_cores_offline(file, python):
    aborting = ["1.19.0", "1.19.2", "1.23.2", "1.24.4", "1.25.0", "1.26.0"]
    running = ["1.18.1"] if python == "3.10" else ["1.27.0", "1.32.0"]  # 1.23.2 is the last for Python 3.10
    assert allowed(file, "onnxruntime", aborting + running, python, "aarch64") == running
    assert allowed(file, "onnxruntime", aborting + running, python, "x86_64") == aborting + running


@pytest.mark.parametrize("file", ["setup.py", "requirements-robot.txt"])
def test_the_early_onnxruntime_gets_the_numpy_that_it_is_built_for(file):
    assert allowed(file, "numpy", ["1.26.4", "2.0.0", "2.2.6"], "3.10", "aarch64") == ["1.26.4"]
