import os
from pathlib import Path

import pytest
from support import Recorded

from dc_ros import DepthCompleter
from dc_ros.sim.drive import SimulatedDrive
from dc_ros.vision.encoder import default_folder, is_ready

# Read when torch loads. Beside a busy process, its threads would spin in wait for each other for minutes.
os.environ.setdefault("GOMP_SPINCOUNT", "1000")
OVER_DDS = {"test_bench", "test_calibration_lists", "test_dds_profile", "test_launch", "test_node", "test_references"}


def pytest_configure(config):
    config.addinivalue_line("markers", "xdist_group: tests that share a process")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """With pytest-xdist, a file's tests share their fixtures, and no two ROS tests can meet in one domain."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("dds" if item.module.__name__ in OVER_DDS else item.module.__name__))


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("DC_ROS_TEST_DATA")
    if not folder:
        pytest.skip("needs real recordings: set DC_ROS_TEST_DATA (see docs/support.md)")
    return Path(folder)


@pytest.fixture(scope="session")
def kitti_drive(data):
    return data / "kitti_raw" / "2011_09_26" / "2011_09_26_drive_0013_sync"


@pytest.fixture(scope="session")
def completer():
    return DepthCompleter()


@pytest.fixture(scope="session")
def encoder():
    if not is_ready(default_folder()):
        pytest.skip("needs the image encoder: run dc-ros prepare")
    return default_folder()


@pytest.fixture(scope="session")
def street():
    """A second of a simulated drive, rendered once."""
    return Recorded.of(SimulatedDrive(frames=10, size=(480, 200), focal=380))
