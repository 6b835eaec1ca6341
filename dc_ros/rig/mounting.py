"""The extrinsics: where a LiDAR is as a camera sees it."""

from typing import NamedTuple

import numpy as np

from dc_ros.fault import Cause, FaultError
from dc_ros.geometry.rigid import BODY_FROM_OPTICAL
from dc_ros.geometry.tree import NotConnectedError, NotCoveredError, TransformTree, first_named
from dc_ros.msgs.messages import frame_name

BASE_FRAMES = ("base_link", "base_footprint")
LEVEL_FRAMES = (*BASE_FRAMES, "odom", "world", "map")


class Mount(NamedTuple):
    frame: str  # the outputs'
    camera_from_lidar: np.ndarray
    invented: bool = False  # the frame is ours, so we must publish it


class Base(NamedTuple):
    lidar_from_base: np.ndarray
    on_floor: bool  # base_link may be anywhere in the body


def find_mount(
    tree: TransformTree, camera: str, lidar: str, stamp_ns: int, given: np.ndarray | None, chosen: bool, name: str
) -> Mount:
    """`camera` and `lidar` are frames, and `name` is the camera's, if it has one.

    `given` is camera_from_lidar where the settings hold it. `chosen` says that the user set the camera's frame.
    """
    if given is not None:
        if camera in ("", lidar):  # optical coordinates must not go out under the LiDAR's frame
            return Mount(f"{lidar or 'lidar'}_{name or 'camera'}_optical", given, invented=bool(lidar))
        return Mount(camera, given)
    if camera == lidar:
        raise FaultError(
            Cause.SAME_FRAME,
            f"the image and the cloud are both in frame '{camera}', which says nothing of how they are mounted. "
            "Set lidar.extrinsics, or camera.frame to the camera's optical frame in TF",
        )
    try:
        camera_from_lidar = tree.lookup(camera, lidar, stamp_ns)
        if not chosen and "optical" not in camera:
            _check_optical(tree, camera, lidar, stamp_ns)
    except NotConnectedError as error:
        raise FaultError(Cause.NO_TF, f"{error}. Publish that transform, or set lidar.extrinsics") from error
    except NotCoveredError as error:
        text = f"{error}, between '{lidar}' and '{camera}'. If the mount is fixed, publish it on /tf_static"
        raise FaultError(Cause.LATE_TF, text) from error
    return Mount(camera, camera_from_lidar)


def find_base(tree: TransformTree, lidar: str, stamp_ns: int, setting: str) -> Base | None:
    """`setting` is robot.frame. With auto, base_footprint may be base_link's parent or its child."""
    ancestors, frame = tree.ancestors(lidar), frame_name(setting)
    if setting == "auto":
        link = first_named(ancestors, BASE_FRAMES)
        footprint = first_named([*ancestors, link.replace(*BASE_FRAMES)], BASE_FRAMES[1:]) if link else None
        frames = [each for each in (footprint, link) if each]
    else:
        frames = [frame]
    for each in frames:
        try:
            return Base(tree.lookup(lidar, each, stamp_ns), each == frame or each.endswith(BASE_FRAMES[1]))
        except NotCoveredError:
            continue
        except NotConnectedError as error:
            if setting != "auto":
                raise FaultError(Cause.NO_TF, f"{error}. Publish that transform, or correct robot.frame") from error
    return None


def _check_optical(tree: TransformTree, camera: str, lidar: str, stamp_ns: int) -> None:
    """An optical frame has z along the line of sight. A body frame has z up, and y level however it is pitched."""
    above = tree.chain(camera, lidar)[0]
    level = first_named(tree.ancestors(camera), LEVEL_FRAMES) or (above[-1] if len(above) > 1 else lidar)
    _, y, z = np.abs(tree.lookup(camera, level, stamp_ns)[:3, 2])
    for child, pose in tree.fixed_children(camera).items():
        if np.allclose(pose[:3, :3], BODY_FROM_OPTICAL[:3, :3], atol=0.02) and child not in tree.ancestors(lidar):
            raise FaultError(
                Cause.NOT_OPTICAL,
                f"frame '{camera}' is the camera's body frame, and '{child}' its optical one. Set camera.frame to that",
            )
    if z > 0.8 or (z > 0.3 and y < 0.3):
        raise FaultError(
            Cause.NOT_OPTICAL,
            f"frame '{camera}' does not look optical (z forward, y down): its z is the vertical of '{level}'. "
            f"Set camera.frame to the camera's optical frame, or to '{camera}' if the camera does look that way",
        )
