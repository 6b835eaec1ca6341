"""Giving a process config/fastdds.xml."""

import os
from collections.abc import Mapping
from importlib.metadata import version

from dc_ros.files import config_folder

# Up to Jazzy only the first is read. Kilted reads the second, and warns whenever the first is set.
VARIABLES = OLD, NEW = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"


def profile_variable() -> str:
    """The one for the release in use. Releases are named in alphabetical order; ROS's wheels set no ROS_DISTRO."""
    release = os.environ.get("ROS_DISTRO")
    from_kilted_on = release >= "kilted" if release else int(version("rclpy").split(".")[0]) >= 9
    return NEW if from_kilted_on else OLD


def profile_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """What to add to `environment`. A profile that the user has set, under either name, wins over ours."""
    variable = profile_variable()
    chosen = [environment[name] for name in (variable, *VARIABLES) if name in environment]
    emptied = {OLD: ""} if OLD in environment else {}  # or Kilted would load the user's profile twice
    return emptied | {variable: chosen[0] if chosen else str(config_folder() / "fastdds.xml")}
