"""Turning a camera's image into that of a pinhole."""

from dataclasses import dataclass

import cv2
import numpy as np

from dc_ros.geometry.projection import resized_intrinsics, unproject
from dc_ros.geometry.remapping import remap

COEFFICIENTS = {"plumb_bob": (0, 4, 5, 8, 12, 14), "rational_polynomial": (0, 4, 5, 8, 12, 14), "equidistant": (0, 4)}
_OTHER_NAMES = {
    **dict.fromkeys(("radtan", "radial_tangential", "brown_conrady", "pinhole_radtan"), "plumb_bob"),
    **dict.fromkeys(("fisheye", "equi", "kannala_brandt", "kannala_brandt4", "kb4", "pinhole_equi"), "equidistant"),
}


def model_named(name: str) -> str:
    """ROS's name for a distortion model, where other tools have another."""
    name = "_".join(name.lower().replace("-", " ").split())
    return _OTHER_NAMES.get(name, name)


@dataclass(frozen=True)
class Lens:
    K: np.ndarray
    model: str = "plumb_bob"
    D: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if self.model not in COEFFICIENTS:
            raise ValueError(f"distortion model '{self.model}' is not one of {', '.join(COEFFICIENTS)}")
        if len(self.D) not in COEFFICIENTS[self.model]:
            raise ValueError(f"distortion model {self.model} does not take {len(self.D)} coefficients")

    @staticmethod
    def described(K: np.ndarray, name: str, D: tuple[float, ...]) -> "Lens":
        """From a model's name and coefficients as drivers write them, where those can mean only one lens."""
        model = model_named(name)
        if model in ("", "none", "pinhole") and not any(D):
            return Lens(K)
        if not model and len(D) == 4:
            raise ValueError("no distortion model is named, and 4 coefficients may be plumb_bob or equidistant")
        model = model or "plumb_bob"
        # Drivers pad D with zeros to a fixed length.
        fitting = [count for count in COEFFICIENTS.get(model, ()) if count <= len(D) and not any(D[count:])]
        return Lens(K, model, D[: min(fitting, default=len(D))])

    @property
    def distorts(self) -> bool:
        return self.model == "equidistant" or any(self.D)


class Rectifier:
    """Gives the image that a pinhole `K` would take, resized by `scale`.

    `rotation` turns the lens's frame into the pinhole's. `seen` marks the pixels that the lens
    covers, and is None when it covers all.
    """

    def __init__(
        self, lens: Lens, size: tuple[int, int], K: np.ndarray, rotation: np.ndarray, scale: float = 1.0
    ) -> None:
        self.size = size if scale == 1 else (_even(size[0] * scale), _even(size[1] * scale))
        scales = self.size[0] / size[0], self.size[1] / size[1]
        self.K, source = resized_intrinsics(K, *scales), resized_intrinsics(lens.K, *scales)
        self.seen: np.ndarray | None = None
        self._maps = None
        if lens.distorts or not (np.allclose(source, self.K) and np.allclose(rotation, np.eye(3), atol=1e-5)):
            D = np.array(lens.D or (0.0,) * 4)
            model = cv2.fisheye if lens.model == "equidistant" else cv2
            u, v = model.initUndistortRectifyMap(source, D, rotation, self.K, self.size, cv2.CV_32FC1)
            seen = (u > -0.5) & (v > -0.5) & (u < self.size[0] - 0.5) & (v < self.size[1] - 0.5)
            seen &= self._before_fold(lens.model, D)
            self.seen = None if seen.all() else seen
            self._maps = np.where(seen, u, -9).astype(np.float32), np.where(seen, v, 0).astype(np.float32)

    def __call__(self, image: np.ndarray, threads: int = 1) -> np.ndarray:
        if image.shape[1::-1] != self.size:
            image = cv2.resize(image, self.size, interpolation=cv2.INTER_AREA)
        return image if self._maps is None else remap(image, *self._maps, threads)

    def _before_fold(self, model: str, D: np.ndarray) -> np.ndarray:
        """Far enough out a distortion polynomial turns back, and shows the middle of the image again."""
        tangents = np.tan(np.linspace(0, 1.55, 1000))
        rays = np.stack([tangents, 0 * tangents, 1 + 0 * tangents], axis=1)[:, None]
        project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
        turning = np.flatnonzero(
            np.diff(project(rays, np.zeros(3), np.zeros(3), np.eye(3), D)[0].reshape(-1, 2)[:, 0]) <= 0
        )
        across = unproject(np.arange(self.size[0]), self.K[1, 2], np.ones(1), self.K)[:, 0].astype(np.float32)
        down = unproject(self.K[0, 2], np.arange(self.size[1]), np.ones(1), self.K)[:, 1].astype(np.float32)
        return np.hypot(across, down[:, None]) < (tangents[turning[0]] if len(turning) else np.inf)


def _even(pixels: float) -> int:
    """Isaac ROS, and so nvblox, aborts on an odd size."""
    return 2 * max(round(pixels / 2), 1)
