"""Every parameter, declared once for the node, the offline commands and Python."""

import difflib
import logging
import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Struct, structs

from dc_ros.limits import MAX_RELATIVE_SIGMA
from dc_ros.parameters import Spec, about, specs_of, written
from dc_ros.rig.sensors import CameraSettings, LidarSettings, NamedCameraSettings, parse_extrinsics

NODE_NAME = "depth_completion"
ROS_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides")  # every node has these


class Sync(Struct, frozen=True):
    trigger: Annotated[
        Literal["points", "image"], about("points gives a result for each sweep, and image one for each image.")
    ] = "points"
    tolerance: Annotated[
        float, about("How far from a sweep an image may be that is not taken during it (s).", 0, 1)
    ] = 0.06
    wait: Annotated[
        float, about("Longest wait for a nearer image, and again for a pose or CameraInfo (s).", 0, 0.5)
    ] = 0.05


class MotionSettings(Struct, frozen=True):
    frame: Annotated[
        str, about("The odometry frame for motion compensation. auto: odom, camera_init, world or map. none: off.")
    ] = "auto"


class MemorySettings(Struct, frozen=True):
    seconds: Annotated[
        float,
        about("For how many seconds of driving all returns are kept. 0 turns memory and LiDAR odometry off.", 0, 10),
    ] = 2.0


class Depth(Struct, frozen=True):
    min_range: Annotated[float, about("Nearer depth is not published (m).", 0, 1000, live=True)] = 0.1
    max_range: Annotated[float, about("Farther depth is not published (m).", 0.1, 1000, live=True)] = 120.0
    max_relative_sigma: Annotated[
        float, about("Depth is trusted while its sigma is at most this share of it.", 0.001, 1, live=True)
    ] = MAX_RELATIVE_SIGMA
    encoding: Annotated[Literal["32FC1", "16UC1"], about("Metres with NaN, or millimetres with 0, for unknown.")] = (
        "32FC1"
    )


class Points(Struct, frozen=True):
    layout: Annotated[Literal["xyzrgb", "xyzirc"], about("The fields of the clouds. xyzirc is Autoware's.")] = "xyzrgb"


class Obstacles(Struct, frozen=True):
    range: Annotated[
        float, about("Beyond this depth only the few points that clear a costmap are kept (m).", 0.5, 200, live=True)
    ] = 15.0
    voxel: Annotated[float, about("One point is kept in each cube of this side (m).", 0.01, 2, live=True)] = 0.1


class MarksSettings(Struct, frozen=True):
    min_height: Annotated[
        float,
        about(
            "The least height of an obstacle, and depth of a drop (m). It rises on rough ground.", 0.03, 2, live=True
        ),
    ] = 0.05
    max_slope: Annotated[float, about("Steeper ground is an obstacle (degrees).", 1, 45, live=True)] = 15.0


class Robot(Struct, frozen=True):
    frame: Annotated[
        str,
        about("The frame that lies on the floor. auto: base_footprint, or the floor that is found under base_link."),
    ] = "auto"
    box: Annotated[
        str, about("The robot's body in that frame, which is kept out of every output: x0 y0 z0 x1 y1 z1 (m).")
    ] = ""

    def corners(self) -> np.ndarray | None:
        if not self.box:
            return None
        try:
            corners = np.array(self.box.strip("[] ").replace(",", " ").split(), np.float64).reshape(2, 3)
        except ValueError:
            corners = np.zeros((2, 3))
        if not (np.isfinite(corners).all() and np.ptp(corners, axis=0).all()):
            raise ValueError(f"robot.box is '{self.box}'; it must be two opposite corners of a box: x0 y0 z0 x1 y1 z1")
        return np.sort(corners, axis=0)


class ScanSettings(Struct, frozen=True):
    max_height: Annotated[
        float,
        about(
            "Marks higher above the ground are left out of the scan: the robot fits under them (m).",
            0.1,
            100,
            live=True,
        ),
    ] = 2.0


class Settings(Struct, frozen=True):
    """A parameter's ROS name is its path here: `depth.max_range`."""

    model: Annotated[str, about("base, tiny, morphological, or the path of a weights file.")] = "base"
    device: Annotated[str, about("cpu, cuda, cuda:N, or auto for whichever is faster.")] = "auto"
    encoder: Annotated[
        str, about("The image encoder's folder; auto for where dc-ros prepare puts it; none to do without.")
    ] = "auto"
    threads: Annotated[int, about("CPU threads for completion.", 1, 64)] = 2
    image_transport: Annotated[
        Literal["raw", "compressed"], about("compressed reads image/compressed instead of image.")
    ] = "raw"
    cameras: Annotated[tuple[str, ...], about("The cameras' names, where there are several.")] = ()
    lidars: Annotated[tuple[str, ...], about("The LiDARs' names, where there are several.")] = ()
    camera: CameraSettings = CameraSettings()
    lidar: LidarSettings = LidarSettings()
    sync: Sync = Sync()
    motion: MotionSettings = MotionSettings()
    memory: MemorySettings = MemorySettings()
    depth: Depth = Depth()
    points: Points = Points()
    obstacles: Obstacles = Obstacles()
    robot: Robot = Robot()
    marks: MarksSettings = MarksSettings()
    scan: ScanSettings = ScanSettings()
    named: tuple[tuple[str, Any], ...] = ()  # what was set under a sensor's name: ("front.scale", 0.5)

    def __post_init__(self) -> None:
        if self.depth.min_range >= self.depth.max_range:
            raise ValueError(
                f"depth.min_range ({self.depth.min_range}) must be below depth.max_range ({self.depth.max_range})"
            )
        self.robot.corners()
        names = self.cameras + self.lidars
        for name in names:
            if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) or names.count(name) > 1:
                raise ValueError(f"a sensor is named '{name}'; each needs its own name, of letters, digits and _")
            if name in self.__struct_fields__ and name != ("camera" if name in self.cameras else "lidar"):
                raise ValueError(f"a sensor cannot be named '{name}', as a parameter is")
        for name, text in (("lidar.extrinsics", self.lidar.extrinsics), *self.named):
            if name.endswith(".extrinsics"):
                parse_extrinsics(text, name)

    def each_camera(self) -> dict[str, NamedCameraSettings]:
        """By name; with no list, one that is named ''. Each starts from `camera.*`."""
        shared = structs.asdict(self.camera)
        return {name: NamedCameraSettings(**shared | self._under(name)) for name in self.cameras or [""]}

    def each_lidar(self) -> dict[str, LidarSettings]:
        """Likewise, but only the first LiDAR starts from `lidar.extrinsics`."""
        return {
            name: structs.replace(self.lidar, **({"extrinsics": ""} if index else {}) | self._under(name))
            for index, name in enumerate(self.lidars or [""])
        }

    def specs(self) -> dict[str, Spec]:
        """Every parameter by its ROS name, the named sensors' too, with its present value as the default."""
        sensors = [*self.each_camera().items(), *self.each_lidar().items()]
        return dict(spec for name, group in sensors if name for spec in specs_of(group, f"{name}.")) | dict(
            specs_of(self)
        )

    def updated(self, values: Mapping[str, Any], own: Collection[str] = ()) -> "Settings":
        """With these parameters, by their ROS names.

        An unknown name is refused if it is in one of our groups or among `own`. Any other may be another node's.
        """
        lists = {name: SPECS[name].checked(name, values[name]) for name in ("cameras", "lidars") if name in values}
        specs = structs.replace(self, **lists).specs()
        _refuse_unknown([name for name in values if name not in specs], specs, own)
        fields, named = structs.asdict(self), dict(self.named)
        for name in (name for name in values if name in specs):
            value, (group, _, field) = specs[name].checked(name, values[name]), name.partition(".")
            if name not in SPECS:
                named[name] = value
            elif field:
                fields[group] = structs.replace(fields[group], **{field: value})
            else:
                fields[name] = value
        fields["named"] = tuple(named.items())
        return Settings(**fields)

    def with_only(self, camera: str) -> "Settings":
        if camera not in self.cameras:
            raise ValueError(
                f"there is no camera '{camera}'; the parameter `cameras` has: {', '.join(self.cameras) or 'none'}"
            )
        # The LiDARs' extrinsics are for the first camera.
        stale = [f"{name}." for name in self.cameras if name != camera]
        stale += [f"{name}.extrinsics" for name in self.lidars if camera != self.cameras[0]]
        lidar = self.lidar if camera == self.cameras[0] else structs.replace(self.lidar, extrinsics="")
        named = tuple(pair for pair in self.named if not pair[0].startswith(tuple(stale)))
        return structs.replace(self, cameras=(camera,), lidar=lidar, named=named)

    def changed(self) -> dict[str, Any]:
        """The parameters that differ from their defaults."""
        values = {name: written(spec.default) for name, spec in specs_of(self)}
        differing = {name: value for name, value in values.items() if value != written(SPECS[name].default)}
        return differing | {name: written(value) for name, value in self.named}

    def _under(self, sensor: str) -> dict[str, Any]:
        return {name.partition(".")[2]: value for name, value in self.named if name.startswith(f"{sensor}.")}


SPECS = dict(specs_of(Settings()))


def _refuse_unknown(names: list[str], known: Collection[str], own: Collection[str]) -> None:
    problems, groups = [], {name.partition(".")[0] for name in known if "." in name}
    for name in (name for name in names if name.partition(".")[0] not in ROS_OWN):
        group, dot, _ = name.partition(".")
        guess = "".join(f" (did you mean {close}?)" for close in difflib.get_close_matches(name, known, 1, 0.75))
        if name in own or (dot and group in groups):
            problems.append(name + guess)
        elif guess:
            logging.warning(f"parameter {name} is taken to be another node's{guess}")
    if problems:
        raise ValueError(f"there is no parameter {', '.join(problems)}; docs/node.md lists them all")
