"""Every parameter, declared once for the node and the offline commands."""

import difflib
import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import numpy as np

from dc_ros.geometry.rigid import from_quaternion
from dc_ros.limits import MAX_RELATIVE_SIGMA

NODE_NAME = "depth_completion"
ROS_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides")  # every node has these
_TRUTHS = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off"), False)


class Spec(NamedTuple):
    name: str
    default: str | int | float
    description: str
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()
    live: bool = False  # may change while the node runs

    @property
    def constraint(self) -> str:
        return "{:g} to {:g}".format(*self.limits) if self.limits else ", ".join(self.choices)

    def checked(self, value: Any) -> Any:
        if isinstance(self.default, bool):
            if str(value).lower() not in _TRUTHS:
                raise ValueError(f"{self.name} is {value!r}; it must be true or false")
            return _TRUTHS[str(value).lower()]
        if self.limits:
            number = float(value) if _is_number(value) else np.nan
            if not self.limits[0] <= number <= self.limits[1] or (isinstance(self.default, int) and number % 1):
                kind = "a whole number" if isinstance(self.default, int) else "a number"
                raise ValueError(f"{self.name} is {value!r}; it must be {kind} from {self.constraint}")
            return type(self.default)(number)
        if self.name == "lidar.extrinsics" and not isinstance(value, str) and np.iterable(value):
            return " ".join(map(str, value))
        if not isinstance(value, str) or (self.choices and value not in self.choices):
            raise ValueError(
                f"{self.name} is {value!r}; it must be {'one of ' + self.constraint if self.choices else 'text'}"
            )
        return value


def _is_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return not isinstance(value, bool)


def _setting(*args: Any, **options: Any) -> Any:
    spec = Spec(*args, **options)
    return field(default=spec.default, metadata={"spec": spec})


@dataclass(frozen=True)
class Settings:
    model: str = _setting("model", "base", "base, tiny, morphological, or the path of a weights file.")
    device: str = _setting("device", "auto", "cpu, cuda, cuda:N, or auto for CUDA where it runs.")
    threads: int = _setting("threads", 2, "CPU threads for completion.", (1, 64))
    image_transport: str = _setting(
        "image_transport", "raw", "compressed reads image/compressed instead of image.", choices=("raw", "compressed")
    )
    camera_image: str = _setting(
        "camera.image",
        "auto",
        "Whether the image is raw or rectified. auto: rectified if its topic is named so, or it is KITTI's.",
        choices=("auto", "raw", "rectified"),
    )
    camera_baseline: str = _setting(
        "camera.baseline",
        "auto",
        "For a stereo camera's second view. tf: the image's frame is this camera's own. "
        "projection: it is the first camera's, and P holds the baseline.",
        choices=("auto", "tf", "projection"),
    )
    camera_frame: str = _setting("camera.frame", "", "The camera's optical frame, in place of the image's frame_id.")
    camera_calibration: str = _setting(
        "camera.calibration",
        "",
        "A camera_info YAML file in place of the topic, or KITTI's calibration in place of the topic and TF.",
    )
    camera_kitti_index: int = _setting("camera.kitti_index", 2, "The camera to read from KITTI's calibration.", (0, 3))
    camera_scale: float = _setting("camera.scale", 1.0, "The outputs' size as a share of the image's.", (0.05, 1))
    camera_time_offset: float = _setting(
        "camera.time_offset", 0.0, "Added to the images' stamps to put them on the LiDAR's clock (s).", (-3600, 3600)
    )
    lidar_extrinsics: str = _setting(
        "lidar.extrinsics",
        "",
        "The LiDAR's pose in the camera's optical frame, in place of TF: x y z (m) qx qy qz qw, "
        "or the 12 or 16 numbers of that matrix, row by row.",
    )
    lidar_deskewed: bool = _setting(
        "lidar.deskewed",
        False,
        "True where the cloud is already corrected for motion. With false, that is detected where the cloud shows it.",
    )
    sync_tolerance: float = _setting(
        "sync.tolerance", 0.06, "Greatest offset between the stamps of a cloud and its image (s).", (0, 1)
    )
    sync_wait: float = _setting(
        "sync.wait", 0.05, "Longest wait for a nearer image, and again for a pose or CameraInfo (s).", (0, 0.5)
    )
    motion_frame: str = _setting(
        "motion.frame",
        "auto",
        "The odometry frame for motion compensation. auto: odom, camera_init, world or map. none: off.",
    )
    depth_min_range: float = _setting(
        "depth.min_range", 0.1, "Nearer depth is not published (m).", (0, 1000), live=True
    )
    depth_max_range: float = _setting(
        "depth.max_range", 120.0, "Farther depth is not published (m).", (0.1, 1000), live=True
    )
    depth_max_sigma: float = _setting(
        "depth.max_relative_sigma",
        MAX_RELATIVE_SIGMA,
        "Depth is trusted while its sigma is at most this share of it.",
        (0.001, 1),
        live=True,
    )
    depth_encoding: str = _setting(
        "depth.encoding", "32FC1", "Metres with NaN, or millimetres with 0, for unknown.", choices=("32FC1", "16UC1")
    )
    points_layout: str = _setting(
        "points.layout", "xyzrgb", "The fields of both clouds. xyzirc is Autoware's.", choices=("xyzrgb", "xyzirc")
    )
    obstacles_range: float = _setting(
        "obstacles.range",
        15.0,
        "Beyond this depth only the few points that clear a costmap are kept (m).",
        (0.5, 200),
        live=True,
    )
    obstacles_voxel: float = _setting(
        "obstacles.voxel", 0.1, "One point is kept in each cube of this side (m).", (0.01, 2), live=True
    )

    def __post_init__(self) -> None:
        if self.depth_min_range >= self.depth_max_range:
            raise ValueError(
                f"depth.min_range ({self.depth_min_range}) must be below depth.max_range ({self.depth_max_range})"
            )
        self.camera_from_lidar()

    def updated(self, values: Mapping[str, Any], own: Collection[str] = ()) -> "Settings":
        """With these parameters, by their ROS names.

        An unknown name is refused if it is in one of our groups or among `own`. Any other may be another node's.
        """
        problems, groups = [], {name.partition(".")[0] for name in SPECS if "." in name}
        for name in (name for name in values if name not in SPECS and name.partition(".")[0] not in ROS_OWN):
            group, dot, _ = name.partition(".")
            guess = "".join(f" (did you mean {close}?)" for close in difflib.get_close_matches(name, SPECS, 1, 0.75))
            if name in own or (dot and group in groups):
                problems.append(name + guess)
            elif guess:
                logging.warning(f"parameter {name} is taken to be another node's{guess}")
        if problems:
            raise ValueError(f"there is no parameter {', '.join(problems)}; docs/node.md lists them all")
        known = {name: value for name, value in values.items() if name in SPECS}
        return replace(self, **{_ATTRIBUTES[name]: SPECS[name].checked(value) for name, value in known.items()})

    def changed(self) -> dict[str, Any]:
        """The parameters that differ from their defaults."""
        values = {name: getattr(self, attribute) for name, attribute in _ATTRIBUTES.items()}
        return {name: value for name, value in values.items() if value != SPECS[name].default}

    def camera_from_lidar(self) -> np.ndarray | None:
        if not self.lidar_extrinsics:
            return None
        try:
            numbers = np.array(self.lidar_extrinsics.strip("[] ").replace(",", " ").split(), np.float64)
            if len(numbers) == 7:
                return from_quaternion(numbers[:3], numbers[3:])
            if len(numbers) not in (12, 16):
                raise ValueError(f"it has {len(numbers)} numbers, not 7, 12 or 16")
            pose = np.r_[numbers, [0, 0, 0, 1][: 16 - len(numbers)]].reshape(4, 4)
            rotation = pose[:3, :3]
            turns = np.allclose(rotation @ rotation.T, np.eye(3), atol=5e-3) and np.linalg.det(rotation) > 0
            if not (turns and np.isfinite(pose).all() and pose[3].tolist() == [0, 0, 0, 1]):
                raise ValueError("the matrix is not a rotation and a translation, row by row")
            return pose
        except ValueError as error:
            raise ValueError(f"lidar.extrinsics is '{self.lidar_extrinsics}': {error}") from error


SPECS: dict[str, Spec] = {f.metadata["spec"].name: f.metadata["spec"] for f in fields(Settings)}
_ATTRIBUTES: dict[str, str] = {f.metadata["spec"].name: f.name for f in fields(Settings)}
