"""A frame to serve, with all that it needs. Jobs can be served in any thread, and again."""

from typing import NamedTuple

import numpy as np

from dc_ros.geometry.calibration import Calibration
from dc_ros.geometry.motion import along
from dc_ros.geometry.rigid import invert, rigid
from dc_ros.msgs.images import Image
from dc_ros.msgs.sweep import Sweep, Timing
from dc_ros.rig.mounting import Mount
from dc_ros.rig.sensors import CameraSettings
from dc_ros.world.placed import Placed
from dc_ros.world.poses import Tracking
from dc_ros.world.tf_motion import Motion


class CameraSource(NamedTuple):
    """All that decides how a camera's images are rectified, but their size."""

    name: str
    topic: str
    settings: CameraSettings
    calibration: Calibration
    from_kitti_files: bool = False


class Sighting(NamedTuple):
    """One LiDAR's sweep for an image."""

    placed: Placed
    mount: Mount
    step: np.ndarray | None = None  # by TF: the LiDAR's pose at the image's instant, from that at the sweep's middle

    def camera_from_sweep(self, image_ns: int) -> np.ndarray:
        """From the LiDAR at the sweep's middle to the camera at the image's instant."""
        motion, step = self.placed.motion, self.step
        if step is None or self.placed.tracking is Tracking.CONTRADICTED:
            seconds = (image_ns - self.placed.middle_ns) / 1e9
            step = np.eye(4) if motion.twist is None else along(motion.twist, seconds)
        return self.camera_from_lidar @ invert(step)

    @property
    def camera_from_lidar(self) -> np.ndarray:
        return self.mount.camera_from_lidar @ rigid(np.eye(3), self.placed.sweep.origin)


class Job(NamedTuple):
    camera: CameraSource
    image: Image
    sightings: tuple[Sighting, ...]  # the leading LiDAR's first
    arrival_s: float = 0.0  # of the later input
    frozen: bool = False  # the image is an old one, under a new stamp

    @property
    def sweep(self) -> Sweep:
        return self.sightings[0].placed.sweep

    @property
    def mount(self) -> Mount:
        return self.sightings[0].mount

    @property
    def motion(self) -> Motion:
        return self.sightings[0].placed.motion

    @property
    def motion_note(self) -> str:
        """Compensation is only as good as the point times, so any doubt of them is told with it."""
        plain = self.motion.twist is None or self.sweep.timing in (Timing.MEASURED, Timing.KITTI)
        return self.motion.note if plain else f"{self.motion.note}; {self.sweep.timing.value}"

    def mounted(self, camera_from_lidar: np.ndarray) -> "Job":
        """With only its leading LiDAR, under other extrinsics."""
        sighting = self.sightings[0]._replace(mount=self.mount._replace(camera_from_lidar=camera_from_lidar))
        return self._replace(sightings=(sighting,))

    def retimed(self, seconds: float) -> "Job":
        """With its image taken so much later than it was stamped."""
        sightings = tuple(
            each._replace(step=each.step @ along(twist, seconds))
            if each.step is not None and (twist := each.placed.motion.twist) is not None
            else each
            for each in self.sightings
        )
        image = self.image._replace(stamp_ns=self.image.stamp_ns + round(seconds * 1e9))
        return self._replace(image=image, sightings=sightings)
