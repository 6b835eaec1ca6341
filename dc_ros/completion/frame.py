"""One view, as every data set and the simulator give it."""

from typing import NamedTuple

import numpy as np

from dc_ros.world.render import Past


class Previous(NamedTuple):
    """The camera's image before this one."""

    rgb: np.ndarray
    previous_from_camera: np.ndarray


class Frame(NamedTuple):
    rgb: np.ndarray
    sparse: np.ndarray  # metres, 0 where there is no return
    K: np.ndarray
    truth: np.ndarray | None = None  # metres, 0 where unknown
    lidar_origin: np.ndarray | None = None
    name: str = ""
    others: dict[str, tuple[np.ndarray, np.ndarray]] | None = None  # temporal, stereo: an image and other_from_camera
    past: Past | None = None
    previous: Previous | None = None

    @property
    def scorable(self) -> bool:
        return self.truth is not None and bool(self.truth.any() and self.sparse.any())
