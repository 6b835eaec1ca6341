"""DepthStream: the node's engine for people without ROS."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dc_ros.calibration.finding import NOTHING, Finding
from dc_ros.completion.pixels import Completion
from dc_ros.fault import Cause, FaultError
from dc_ros.geometry.calibration import Calibration
from dc_ros.geometry.rigid import checked_rigid, invert
from dc_ros.limits import MAX_POINTS, check_image_size
from dc_ros.msgs.clouds import point_times
from dc_ros.msgs.images import Image
from dc_ros.msgs.messages import frame_name
from dc_ros.msgs.sweep import Sweep, Timing, is_planar, returns_of
from dc_ros.navigation.grid import Grid
from dc_ros.navigation.scan import Scan
from dc_ros.stream.engine import Engine
from dc_ros.stream.job import Job
from dc_ros.stream.result import Result
from dc_ros.stream.settings import Settings
from dc_ros.stream.warm_up import INPUTS
from dc_ros.world.poses import Tracking

EPOCH_NS = 10**12  # added to every stamp, since a stamp of 0 means none in ROS
FIXED = {"sync.trigger": "image", "sync.wait": 0.0}
# These are about messages, and outputs that only the node has.
NODE_ONLY: tuple[str, ...] = ("cameras", "lidars", "image_transport", "camera.frame", "sync.", "depth.encoding")
NODE_ONLY += ("points.", "robot.frame")


class DepthStream:
    """Sweeps and images in, in the order in which they come; depth out, with the memory that the node has.

    `K` is the 3x3 intrinsics of the rectified images, and `camera_from_lidar` the 4x4 extrinsics. `parameters` are
    the node's, by name: {"model": "tiny", "memory.seconds": 1.0}. Stamps are seconds on any one clock.
    `robot_from_lidar` places the LiDAR in a frame that lies on the floor, with z up. Without it, the floor is fitted.
    """

    def __init__(
        self,
        K: np.ndarray,
        camera_from_lidar: np.ndarray,
        parameters: Mapping[str, Any] | None = None,
        robot_from_lidar: np.ndarray | None = None,
    ) -> None:
        if np.shape(K) != (3, 3):
            raise ValueError(f"K must be 3x3, not {np.shape(K)}")
        settings = Settings().updated(parameters or {}, own=parameters or ())
        changed = (name for name, value in settings.changed().items() if value != FIXED.get(name))
        if idle := [name for name in changed if name.startswith(NODE_ONLY)]:
            raise ValueError(f"DepthStream has no use for {', '.join(idle)}; docs/memory.md lists what it takes")
        if settings.robot.box and robot_from_lidar is None:
            raise ValueError("robot.box needs robot_from_lidar, which gives the frame that the box is in")
        floor = {} if robot_from_lidar is None else {"robot.frame": "floor"}
        self._engine = Engine(settings.updated(FIXED | floor), INPUTS, live=True)
        self._odom = "odom" if settings.motion.frame in ("auto", "none") else frame_name(settings.motion.frame)
        self._intake, self._camera = self._engine.intake, self._engine.intake.cameras[""]
        self._camera.infos.add(0, Calibration.of((0, 0), np.asarray(K, np.float64)))
        self._intake.tree.add("lidar", "optical", invert(checked_rigid(camera_from_lidar, "camera_from_lidar")))
        self._camera.expect("optical")
        if robot_from_lidar is not None:
            self._intake.tree.add("lidar", "floor", invert(checked_rigid(robot_from_lidar, "robot_from_lidar")))
        self.memory = Tracking.STARTING  # whether the last result used the memory; its `value` says why not
        self._last: Result | None = None
        self._refusal = ""  # of the last image, if that was for the extrinsics

    def add_sweep(
        self,
        points: np.ndarray,
        stamp_s: float,
        times: np.ndarray | None = None,
        odom_from_lidar: np.ndarray | None = None,
    ) -> None:
        """`points` are rows that begin with x, y and z in the LiDAR's frame. `times` are as the driver gives them.
        A planar LiDAR's rows may be x and y alone.

        `odom_from_lidar` is the LiDAR's pose at the stamp. Without poses, the motion is found from the sweeps.
        """
        points = np.asarray(points)
        if flat := points.ndim == 2 and points.shape[1] == 2:
            points = np.pad(points, ((0, 0), (0, 1)))
        if points.ndim != 2 or points.shape[1] < 3 or len(points) > MAX_POINTS:
            raise ValueError(f"points must be up to {MAX_POINTS} rows of x, y and z, not {points.shape}")
        if times is not None and np.shape(times) != points.shape[:1]:
            raise ValueError(f"there are {len(points)} points, but times has shape {np.shape(times)}")
        stamp_ns = self._posed(stamp_s, odom_from_lidar)
        returns, kept, origin = returns_of(np.array(points[:, :3], np.result_type(points, np.float32), order="C"))
        timed = (None, Timing.MISSING) if times is None else point_times(np.asarray(times)[kept], stamp_ns - EPOCH_NS)
        sweep = Sweep(stamp_ns, "lidar", returns, *timed, None, origin, flat or is_planar(returns))
        self._intake.add_sweep(self._intake.lidars[0], sweep, stamp_s)
        self._ready(stamp_s)
        if frozen := self._intake.lidars[0].health.faults.pop(Cause.FROZEN, None):
            raise FaultError(Cause.FROZEN, frozen[1])

    def complete(self, rgb: np.ndarray, stamp_s: float, odom_from_lidar: np.ndarray | None = None) -> Completion:
        """`rgb` is uint8 HxWx3. It is a ValueError if no sweep is recent enough, if none of its returns is in view, or
        once the extrinsics have been found grossly wrong.

        `camera.time_offset` is added to the stamp, and `odom_from_lidar` is the pose at that instant.
        The result is registered to `image` and `K`.
        """
        rgb = np.array(rgb, order="C")
        if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3:
            raise ValueError(f"rgb must be uint8 HxWx3, not {rgb.dtype} {rgb.shape}")
        check_image_size(rgb.shape[1], rgb.shape[0])
        self._camera.health.faults.clear()
        offset_s = self._camera.settings.time_offset
        image = Image(self._posed(stamp_s, odom_from_lidar, offset_s), "optical", rgb.reshape(-1), lambda: rgb)
        self._camera.add_image(image, stamp_s + offset_s)
        for job in self._ready(stamp_s + offset_s):
            try:
                result, self._refusal = self._engine.pipeline(job), ""
            except FaultError as fault:
                self._refusal = str(fault) if fault.cause is Cause.EXTRINSICS else ""
                raise
            self.memory, self._last = result.memory, result
            return result.completion._replace(trusted=result.depth > 0)
        cause, (_, text) = self._camera.health.faults.popitem()
        raise FaultError(cause, text)

    @property
    def image(self) -> np.ndarray:
        """The last image as its depth sees it: rectified, scaled, and turned back if the camera has slipped."""
        return self._result.projected.rgb.copy()

    @property
    def K(self) -> np.ndarray:
        """Of `image` and the depth."""
        return self._result.projected.K.copy()

    @property
    def finding(self) -> Finding:
        """What the watcher believed of the calibration when the last image was completed."""
        return self._last.finding if self._last else NOTHING

    @property
    def warnings(self) -> list[str]:
        """For the last image, in the node's words: a wrong calibration, a missing encoder, or a repeating sensor."""
        if self._refusal:
            return [self._refusal]
        now_s = self._result.job.arrival_s
        repeats = [each.repeating(now_s) for each in self._intake.inputs.values()]
        return [text for text in (self._result.slip, self._result.blindness, *repeats) if text]

    def dense_picture(self) -> np.ndarray:
        """Of the last image completed: metres for every pixel, and infinity for the sky."""
        return self._result.dense()

    def marks(self) -> np.ndarray:
        """Of the last image completed, as `~/marks`: rows of x, y and z in the camera's frame, and the height."""
        return self._result.surroundings.marks.copy()

    def scan(self) -> Scan:
        """Likewise `~/scan` and `~/clear`, in a frame at the camera with x ahead and z up."""
        return self._result.surroundings.scan

    def grid(self) -> Grid:
        """Likewise `~/grid`: in the frame of the poses if they are given, and else in the scan's."""
        return self._result.surroundings.grid

    @property
    def _result(self) -> Result:
        if self._last is None:
            raise ValueError("there is no picture before an image has been completed")
        return self._last

    def _posed(self, stamp_s: float, odom_from_lidar: np.ndarray | None, offset_s: float = 0.0) -> int:
        if not 0 <= stamp_s < 4e9:
            raise ValueError(f"the stamp is {stamp_s}; it must be seconds, from 0")
        stamp_ns = EPOCH_NS + round(stamp_s * 1e9) + round(offset_s * 1e9)
        if odom_from_lidar is not None:
            pose = checked_rigid(odom_from_lidar, "odom_from_lidar")
            self._intake.tree.add(self._odom, "lidar", pose, stamp_ns, stamp_s + offset_s)
        return stamp_ns

    def _ready(self, now_s: float) -> list[Job]:
        return self._engine.jobs_of(self._intake.take(now_s))
