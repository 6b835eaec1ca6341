"""One contestant's drive through one course, judged by the truth."""

from typing import Literal, NamedTuple

import numpy as np

from dc_ros.bench.contestants import contestant
from dc_ros.bench.courses import Course
from dc_ros.bench.planner import follow, plan
from dc_ros.bench.rigs import RIGS
from dc_ros.bench.robot import STEP_S, Robot
from dc_ros.geometry.rigid import apply, invert
from dc_ros.stream.settings import Settings

ARRIVED_M = 0.3
STANDING_STEPS = 5  # before it sets off
PROGRESS_M, PATIENCE_S = 0.5, 10.0  # it must move so far in that time, as for Nav2's progress checker
LONGEST_S = 60.0


class Collision(NamedTuple):
    kind: str
    returns: int  # that the thing had given, not counting beams that came by way of a wet patch
    part_returns: int  # of those, from the very part that was touched, such as a table's top


class Run(NamedTuple):
    outcome: Literal["arrived", "collided", "stalled"]
    collision: Collision | None
    track: np.ndarray  # [step, 2]: the true places
    lethal: np.ndarray  # the last costmap
    silent_steps: int  # in which a topic that the costmap reads had no message


def drive(course: Course, rig: str, name: str, settings: Settings) -> Run:
    """Until it arrives, stalls, or collides for the first time."""
    robot, sensing, track = Robot(course, rig), contestant(name, settings, RIGS[rig].planar), [np.zeros(2)]
    progress_place, progress_step = robot.place, STANDING_STEPS
    for step in range(round(LONGEST_S / STEP_S)):
        lethal = sensing.lethal(robot)
        # Localisation on a map keeps the goal in its true place as odometry drifts.
        goal = apply(robot.odom_from_base @ invert(robot.world_from_base), np.append(course.goal, 0))
        path = plan(lethal, robot.odom_from_base[:2, 3], goal)
        robot.drive(follow(path, robot.odom_from_base) if step >= STANDING_STEPS else (0, 0))
        track.append(robot.place)

        if (solid := course.touched(robot.place, robot.walked_s)) is not None:
            kind = str(course.kinds[solid])
            collision = Collision(kind, int(robot.returns[course.kinds == kind].sum()), int(robot.returns[solid]))
            return Run("collided", collision, np.array(track), lethal, sensing.silent_steps)
        if np.linalg.norm(robot.place - course.goal) < ARRIVED_M:
            return Run("arrived", None, np.array(track), lethal, sensing.silent_steps)
        if np.linalg.norm(robot.place - progress_place) > PROGRESS_M:
            progress_place, progress_step = robot.place, step
        elif (step - progress_step) * STEP_S > PATIENCE_S:
            break
    return Run("stalled", None, np.array(track), lethal, sensing.silent_steps)
