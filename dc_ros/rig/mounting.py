"""Where the LiDAR is as the camera sees it, and how it moves."""

from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from dc_ros.fault import FaultError
from dc_ros.geometry.motion import twist_between
from dc_ros.geometry.rigid import BODY_FROM_OPTICAL, rigid
from dc_ros.geometry.tree import NotConnectedError, NotCoveredError, TransformTree
from dc_ros.msgs.messages import frame_name, stamp_ns
from dc_ros.msgs.sweep import Sweep
from dc_ros.stream.settings import Settings

VELOCITY_SPAN_NS = 50_000_000
STALE_NS = 500_000_000  # odometry this far behind is not worth waiting for
ODOMETRY_FRAMES = ("odom", "camera_init", "world", "map")  # REP 105's, FAST-LIO's, KITTI's, Autoware's
LEVEL_FRAMES = ("base_link", "base_footprint", "odom", "world", "map")


class Mount(NamedTuple):
    frame: str  # the outputs'
    camera_from_lidar: np.ndarray
    invented: bool = False  # the frame is ours, so we must publish it


class Compensation(Enum):
    DONE = auto()
    OFF = auto()
    NO_ODOMETRY = auto()  # which is no fault
    POSE_LATE = auto()  # it may be on its way
    FAILED = auto()


class Motion(NamedTuple):
    state: Compensation
    note: str = "off"
    twist: np.ndarray | None = None  # the LiDAR's
    odom_from_lidar: np.ndarray | None = None  # at the image's instant


def find_mount(tree: TransformTree, image: Any, sweep: Sweep, settings: Settings, given: np.ndarray | None) -> Mount:
    """`given` is camera_from_lidar where the settings hold it."""
    camera, lidar = frame_name(settings.camera_frame or image.header.frame_id), sweep.frame
    if given is not None:
        if camera in ("", lidar):  # optical coordinates must not go out under the LiDAR's frame
            return Mount(f"{lidar or 'lidar'}_camera_optical", given, invented=bool(lidar))
        return Mount(camera, given)
    if camera == lidar:
        raise FaultError(
            "same_frame",
            f"the image and the cloud are both in frame '{camera}', which says nothing of how they are mounted. "
            "Set lidar.extrinsics, or camera.frame to the camera's optical frame in TF",
        )
    try:
        camera_from_lidar = tree.lookup(camera, lidar, stamp_ns(image))
        if not settings.camera_frame and "optical" not in camera:
            _check_optical(tree, camera, lidar, stamp_ns(image))
    except NotConnectedError as error:
        raise FaultError("no_tf", f"{error}. Publish that transform, or set lidar.extrinsics") from error
    except NotCoveredError as error:
        text = f"{error}, between '{lidar}' and '{camera}'. If the mount is fixed, publish it on /tf_static"
        raise FaultError("late_tf", text) from error
    return Mount(camera, camera_from_lidar)


def _check_optical(tree: TransformTree, camera: str, lidar: str, stamp: int) -> None:
    """An optical frame has z along the line of sight. A body frame has z up, and y level however it is pitched."""
    above = tree.chain(camera, lidar)[0]
    level = _named(tree.ancestors(camera), LEVEL_FRAMES) or (above[-1] if len(above) > 1 else lidar)
    _, y, z = np.abs(tree.lookup(camera, level, stamp)[:3, 2])
    for child, pose in tree.fixed_children(camera).items():
        if np.allclose(pose[:3, :3], BODY_FROM_OPTICAL[:3, :3], atol=0.02) and child not in tree.ancestors(lidar):
            raise FaultError(
                "not_optical",
                f"frame '{camera}' is the camera's body frame, and '{child}' its optical one. Set camera.frame to that",
            )
    if z > 0.8 or (z > 0.3 and y < 0.3):
        raise FaultError(
            "not_optical",
            f"frame '{camera}' does not look optical (z forward, y down): its z is the vertical of '{level}'. "
            f"Set camera.frame to the camera's optical frame, or to '{camera}' if the camera does look that way",
        )


def _named(frames: list[str], names: tuple[str, ...]) -> str | None:
    return next((frame for name in names for frame in frames if frame.split("/")[-1] == name), None)


def odometry_frame(tree: TransformTree, lidar: str, setting: str) -> str | None:
    if setting == "auto":
        return _named(tree.ancestors(lidar), ODOMETRY_FRAMES)
    return None if setting == "none" else frame_name(setting)


def is_world_fixed(sweep: Sweep, setting: str) -> bool:
    """A cloud in the odometry frame has been deskewed on its way there, and does not show where the LiDAR was."""
    return sweep.frame == frame_name(setting) or _named([sweep.frame], ODOMETRY_FRAMES) is not None


def find_motion(tree: TransformTree, image_ns: int, sweep: Sweep, setting: str) -> Motion:
    """No pose from after the sweep's middle or the image is needed, so none is awaited."""
    if setting == "none":
        return Motion(Compensation.OFF)
    odom = sweep.frame if is_world_fixed(sweep, setting) else odometry_frame(tree, sweep.frame, setting)
    if odom is None:
        text = f"uncompensated: TF has none of {', '.join(ODOMETRY_FRAMES)} above '{sweep.frame}'; see motion.frame"
        return Motion(Compensation.NO_ODOMETRY, text)

    def pose(stamp: int) -> np.ndarray:
        return tree.lookup(odom, sweep.frame, stamp) @ rigid(np.eye(3), sweep.origin)

    last = max(image_ns, sweep.middle_ns)
    first, note = min(image_ns, sweep.middle_ns, last - VELOCITY_SPAN_NS), f"compensated in '{odom}'"
    try:
        end, at_image = pose(last), pose(image_ns)
        if (jump_ns := tree.jump_within(odom, sweep.frame, first, last)) is not None:
            first, last, end = jump_ns - VELOCITY_SPAN_NS, jump_ns, pose(jump_ns)
            if tree.jump_within(odom, sweep.frame, first, last) is not None:
                return Motion(Compensation.FAILED, f"uncompensated: the poses in '{odom}' jump; see motion.frame")
            note += ", at the velocity from before a jump in its poses"
        return Motion(Compensation.DONE, note, twist_between(pose(first), end, (last - first) / 1e9), at_image)
    except NotConnectedError as error:
        return Motion(Compensation.FAILED, f"uncompensated: {error}")
    except NotCoveredError as error:
        state = Compensation.POSE_LATE if 0 < error.lag_ns < STALE_NS else Compensation.FAILED
        return Motion(state, f"uncompensated: {error}")
