"""A frame once its image is rectified and its sweeps are projected."""

from typing import NamedTuple

import numpy as np

from dc_ros.calibration.floors import Look
from dc_ros.geometry.rigid import invert, rigid
from dc_ros.geometry.visibility import without_hidden
from dc_ros.rig.camera import Camera
from dc_ros.stream.job import Job
from dc_ros.world.faces import Faces
from dc_ros.world.floor import Plane
from dc_ros.world.placed import Placed


class Projected(NamedTuple):
    """A rectified image, and the present sweeps in its camera's frame at its instant."""

    job: Job
    camera: Camera
    rgb: np.ndarray
    clouds: list[np.ndarray]  # of each sighting, whole
    camera_from_sweeps: list[np.ndarray]  # of each, from its LiDAR at the sweep's middle
    layers: list[np.ndarray]  # of each, as a sparse depth image

    @property
    def K(self) -> np.ndarray:
        return self.camera.rectify.K

    @property
    def points(self) -> np.ndarray:
        """The leading LiDAR's."""
        return self.clouds[0]

    @property
    def planar(self) -> bool:
        """Whether there are only planar LiDARs."""
        return self.job.sweep.planar

    @property
    def camera_from_lidar(self) -> np.ndarray:
        return rigid(np.eye(3), self.camera.shift) @ self.job.sightings[0].camera_from_lidar

    def as_mount(self, camera_from_lidar: np.ndarray) -> np.ndarray:
        """Between the frames that TF and `lidar.extrinsics` join: without a stereo baseline or the cloud's origin."""
        return rigid(np.eye(3), -self.camera.shift) @ camera_from_lidar @ rigid(np.eye(3), -self.job.sweep.origin)

    @property
    def sparse(self) -> np.ndarray:
        return _nearest(self.layers)

    @property
    def present(self) -> list[Placed]:
        """The sweeps that are in one world with the lead's, which comes first."""
        sweeps = [each.placed for each in self.job.sightings]
        return [each for each in sweeps if each.survey and each.started_ns == sweeps[0].started_ns]

    @property
    def world_from_camera(self) -> np.ndarray:
        return self.job.sightings[0].placed.world_from_lidar @ invert(self.camera_from_sweeps[0])

    @property
    def floor(self) -> Plane:
        """In the camera's frame."""
        survey = self.present[0].survey
        assert survey
        return survey.floor.seen_from(self.camera_from_lidar)

    @property
    def look(self) -> Look:
        survey = self.present[0].survey
        assert survey
        return Look(self.job.image.stamp_ns, self.rgb, self.K, self.camera_from_lidar, survey, self.planar)

    def visible(self, blind: Faces | None) -> tuple[np.ndarray, np.ndarray | None]:
        """The returns to complete, and the LiDAR's origin if the occluded ones have yet to be removed."""
        origins = [(rigid(np.eye(3), self.camera.shift) @ each.camera_from_lidar)[:3, 3] for each in self.job.sightings]
        if len(origins) == 1 and blind is None:
            return self.layers[0], origins[0]
        sparse = _nearest([without_hidden(layer, self.K, at) for layer, at in zip(self.layers, origins, strict=True)])
        if blind:
            blind.paint(sparse)
        return sparse, None


def _nearest(layers: list[np.ndarray]) -> np.ndarray:
    sparse = layers[0]
    for layer in layers[1:]:
        sparse = np.where((layer > 0) & ((sparse == 0) | (layer < sparse)), layer, sparse)
    return sparse
