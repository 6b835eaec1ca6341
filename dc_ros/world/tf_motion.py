"""A LiDAR's motion, as TF's odometry has it."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from dc_ros.geometry.motion import along, twist_between
from dc_ros.geometry.rigid import invert, rigid
from dc_ros.geometry.tree import NotConnectedError, NotCoveredError, TransformTree, first_named
from dc_ros.msgs.messages import frame_name
from dc_ros.msgs.sweep import Sweep

VELOCITY_SPAN_NS = 50_000_000
STALE_NS = 500_000_000  # odometry this far behind is not worth waiting for
EXTRAPOLATED_NS = 110_000_000  # at most
ODOMETRY_FRAMES = ("odom", "camera_init", "world", "map")  # REP 105's, FAST-LIO's, KITTI's, Autoware's


class Compensation(Enum):
    DONE = auto()
    OFF = auto()
    NO_ODOMETRY = auto()  # which is no fault
    FAILED = auto()


class Motion(NamedTuple):
    state: Compensation
    note: str = "off"
    twist: np.ndarray | None = None  # the LiDAR's, at the sweep's middle
    odom: str = ""  # the frame, where TF gave the pose
    odom_from_lidar: np.ndarray | None = None
    jumped: bool = False  # since the sweep before


class PoseOnItsWayError(Exception):
    """Raised only to a caller that is still `patient`."""


def odometry_frame(tree: TransformTree, lidar: str, setting: str) -> str | None:
    if setting == "auto":
        return first_named(tree.ancestors(lidar), ODOMETRY_FRAMES)
    return None if setting == "none" else frame_name(setting)


def is_world_fixed(sweep: Sweep, setting: str) -> bool:
    """A cloud in the odometry frame has been deskewed on its way there, and does not show where the LiDAR was."""
    return sweep.frame == frame_name(setting) or first_named([sweep.frame], ODOMETRY_FRAMES) is not None


def find_motion(tree: TransformTree, sweep: Sweep, previous_ns: int, setting: str, patient: bool) -> Motion:
    """No pose from after the sweep's middle is needed, so none is awaited. `previous_ns` is the last sweep's middle."""
    if setting == "none":
        return Motion(Compensation.OFF)
    odom = sweep.frame if is_world_fixed(sweep, setting) else odometry_frame(tree, sweep.frame, setting)
    if odom is None:
        text = f"uncompensated: TF has none of {', '.join(ODOMETRY_FRAMES)} above '{sweep.frame}'; see motion.frame"
        return Motion(Compensation.NO_ODOMETRY, text)
    last_ns, note, end = sweep.middle_ns, f"compensated in '{odom}'", None
    try:
        try:
            end = _pose(tree, odom, sweep, last_ns, patient)
        except NotCoveredError as error:
            if abs(error.lag_ns) > EXTRAPOLATED_NS:
                raise
            last_ns -= error.lag_ns
            end = _pose(tree, odom, sweep, last_ns)
        jumped = tree.jump_within(odom, sweep.frame, min(previous_ns, last_ns - VELOCITY_SPAN_NS), last_ns) is not None
        if jumped and (jump_ns := tree.jump_within(odom, sweep.frame, last_ns - VELOCITY_SPAN_NS, last_ns)):
            if tree.jump_within(odom, sweep.frame, jump_ns - VELOCITY_SPAN_NS, jump_ns) is not None:
                text = f"uncompensated: the poses in '{odom}' jump; see motion.frame"
                return Motion(Compensation.FAILED, text, jumped=True)
            note += ", at the velocity from before a jump in its poses"
            last_ns, end = jump_ns, _pose(tree, odom, sweep, jump_ns)
        start = _pose(tree, odom, sweep, last_ns - VELOCITY_SPAN_NS)
    except (NotConnectedError, NotCoveredError) as error:
        failed = Motion(Compensation.FAILED, f"uncompensated: {error}")
        return failed if end is None else failed._replace(odom=odom, odom_from_lidar=end)  # but no velocity yet
    twist = twist_between(start, end, VELOCITY_SPAN_NS / 1e9)
    return Motion(Compensation.DONE, note, twist, odom, end @ along(twist, (sweep.middle_ns - last_ns) / 1e9), jumped)


def step_to(tree: TransformTree, sweep: Sweep, motion: Motion, stamp_ns: int, patient: bool) -> np.ndarray | None:
    """The LiDAR's pose at `stamp_ns`, from its pose at the sweep's middle. None where TF cannot tell."""
    if motion.odom_from_lidar is None or motion.jumped:
        return None
    try:
        pose = _pose(tree, motion.odom, sweep, stamp_ns, patient)
    except (NotConnectedError, NotCoveredError):
        return None
    jump_ns = tree.jump_within(motion.odom, sweep.frame, *sorted((sweep.middle_ns, stamp_ns)))
    return invert(motion.odom_from_lidar) @ pose if jump_ns is None else None


def _pose(tree: TransformTree, odom: str, sweep: Sweep, stamp_ns: int, patient: bool = False) -> np.ndarray:
    try:
        return tree.lookup(odom, sweep.frame, stamp_ns) @ rigid(np.eye(3), sweep.origin)
    except NotCoveredError as error:
        if patient and 0 < error.lag_ns < STALE_NS:
            raise PoseOnItsWayError from error
        raise
