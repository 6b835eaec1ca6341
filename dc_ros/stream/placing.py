"""Where the LiDAR is as the camera sees it, and how it moves."""

from typing import Any, NamedTuple

import numpy as np

from dc_ros.geometry.motion import twist_between
from dc_ros.geometry.tree import NotConnectedError, NotCoveredError, TransformTree
from dc_ros.stream.fault import FaultError
from dc_ros.stream.messages import frame_name, stamp_ns
from dc_ros.stream.settings import Settings

VELOCITY_SPAN_NS = 50_000_000
STALE_NS = 500_000_000  # odometry this far behind is not worth waiting for


class Mount(NamedTuple):
    frame: str  # the outputs'
    camera_from_lidar: np.ndarray
    invented: bool = False  # the frame is ours, so we must publish it


class Motion(NamedTuple):
    twist: np.ndarray | None  # the LiDAR's
    note: str
    odom_from_lidar: np.ndarray | None = None  # at the image's instant
    late: bool = False  # a pose may be on its way


def find_mount(tree: TransformTree, image: Any, cloud: Any, settings: Settings, given: np.ndarray | None) -> Mount:
    """`given` is camera_from_lidar where the settings hold it."""
    camera = frame_name(settings.camera_frame or image.header.frame_id)
    lidar = frame_name(cloud.header.frame_id)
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
    except NotConnectedError as error:
        raise FaultError("no_tf", f"{error}. Publish that transform, or set lidar.extrinsics") from error
    except NotCoveredError as error:
        text = f"{error}, between '{lidar}' and '{camera}'. If the mount is fixed, publish it on /tf_static"
        raise FaultError("late_tf", text) from error
    # An optical z is the line of sight. Where it is the LiDAR's vertical, the frame is most likely a body frame.
    if not settings.camera_frame and "optical" not in camera and abs(camera_from_lidar[2, 2]) > 0.8:
        raise FaultError(
            "not_optical",
            f"frame '{camera}' does not look optical (z forward, y down): its z is the vertical of '{lidar}'. "
            f"Set camera.frame to the camera's optical frame, or to '{camera}' if the camera does look that way",
        )
    return Mount(camera, camera_from_lidar)


def find_motion(tree: TransformTree, image: Any, cloud: Any, middle_ns: int, settings: Settings) -> Motion:
    """`middle_ns` is the middle of the sweep. No pose from after that or the image is needed, so none is awaited."""
    if settings.motion_frame == "none":
        return Motion(None, "off")
    lidar = frame_name(cloud.header.frame_id)
    odom: str | None = frame_name(settings.motion_frame)
    if odom == "auto":
        above = tree.ancestors(lidar)[1:]
        odom = next((frame for name in ("odom", "world") for frame in above if frame.split("/")[-1] == name), None)
    if odom is None:
        return Motion(None, f"uncompensated: TF has no odom or world above '{lidar}'; see motion.frame")
    last = max(stamp_ns(image), middle_ns)
    first = min(stamp_ns(image), middle_ns, last - VELOCITY_SPAN_NS)
    try:
        end, start, at_image = (tree.lookup(odom, lidar, stamp) for stamp in (last, first, stamp_ns(image)))
    except NotConnectedError as error:
        return Motion(None, f"uncompensated: {error}")
    except NotCoveredError as error:
        return Motion(None, f"uncompensated: {error}", late=0 < error.lag_ns < STALE_NS)
    return Motion(twist_between(start, end, (last - first) / 1e9), f"compensated in '{odom}'", at_image)
