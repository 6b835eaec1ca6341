"""Giving a process config/fastdds.xml."""

from collections.abc import Mapping

from dc_ros.files import config_folder

VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")  # Kilted prefers the second


def profile_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """What to add to `environment`. A profile that the user has set, under either name, wins over ours."""
    chosen = [environment[name] for name in VARIABLES if name in environment]
    profile = chosen[0] if chosen else str(config_folder() / "fastdds.xml")
    return {name: profile for name in VARIABLES if name not in environment}
