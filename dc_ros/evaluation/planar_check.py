"""What can be checked of a planar LiDAR's rig. One line cannot verify the camera's mounting, but it tests the rest."""

import math
from collections.abc import Sequence

import numpy as np

from dc_ros.stream.projected import Projected
from dc_ros.stream.result import NO_FLOOR
from dc_ros.world.poses import Tracking

ONE_LINE = "one line of returns cannot show how the camera is mounted"
UNVERIFIED = f"{ONE_LINE}. See in the overlay that the line ends where things do, at the LiDAR's height"
SUNK = "under the floor. Correct its transform, or robot.frame"
MOST_TILT_DEG, MOST_CONTRADICTED = 3.0, 0.2


def floor_fact(projected: Projected) -> str:
    lead = projected.present[0]
    assert lead.survey
    lidar_m, camera_m = lead.survey.floor.height_m, projected.floor.height_m
    return f"from TF, {lidar_m:.2f} m below the LiDAR and {camera_m:.2f} m below the camera"


def planar_problems(frames: Sequence[Projected]) -> list[str]:
    lead, camera_m, problems = frames[-1].present[0], frames[-1].floor.height_m, []
    assert lead.survey
    if not any(len(each.points) for each in frames):
        problems.append("the scans have no returns. Check the LiDAR, or record where something is within its range")
    if camera_m is None:
        problems.append(NO_FLOOR)
    elif camera_m <= 0:
        problems.append(f"TF puts the camera {-camera_m:.2f} m {SUNK}")
    if (tilt := math.degrees(math.acos(min(abs(lead.survey.floor.up[2]), 1)))) > MOST_TILT_DEG:
        problems.append(
            f"TF tilts the planar LiDAR by {tilt:.0f} degrees. Alone it must be level, as all that it hits is marked"
        )
    if np.mean([each.present[0].tracking is Tracking.CONTRADICTED for each in frames]) > MOST_CONTRADICTED:
        problems.append(
            "the scans move otherwise than the odometry says. Unless the wheels slipped, TF has the LiDAR's yaw wrong, "
            "or which way up it is"
        )
    return problems
