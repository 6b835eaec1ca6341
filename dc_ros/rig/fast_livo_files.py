"""FAST-LIVO2's camera file and its configuration, as that tool, its ROS 2 ports and its relatives spell them."""

import numpy as np

from dc_ros.geometry.calibration import Calibration
from dc_ros.geometry.rigid import checked_rigid, rigid
from dc_ros.rig.calibration_values import Stored, Tree, as_K, as_numbers, as_whole, pinhole

_LENSES = {
    "pinhole": ("plumb_bob", ["cam_d0", "cam_d1", "cam_d2", "cam_d3"]),
    "equidistant": ("equidistant", ["k1", "k2", "k3", "k4"]),
}
_LIVOX = "1"  # the lidar_type whose stamps that tool does not shift


def fits(tree: Tree) -> bool:
    return bool({"cam_fx", "Rcl"} & set(_values(tree)))


def read(tree: Tree) -> Stored:
    """Either file, or both in one."""
    found = _values(tree)
    return Stored(_camera(found) if "cam_fx" in found else None, _pose(found), time_offset_s=_time_offset_s(found))


def _camera(found: Tree) -> Calibration:
    """The numbers are of the full image. That tool shrinks it by `scale`, unless it comes shrunk."""
    found = {f"cam_{side}": found[f"image_{side}"] for side in ("width", "height") if f"image_{side}" in found} | found
    model = found.get("cam_model", "Pinhole")
    if (kind := model.lower().removesuffix("camera")) not in _LENSES:
        raise ValueError(f"cam_model {model} is not Pinhole or EquidistantCamera")
    lens, names = _LENSES[kind]
    names = names + ["cam_d4"] * (kind == "pinhole" and "cam_d4" in found)
    size = as_whole("cam_width", found["cam_width"]), as_whole("cam_height", found["cam_height"])
    K = as_K([_number(found, f"cam_{key}") for key in ("fx", "fy", "cx", "cy")])
    camera = pinhole(size, K, lens, tuple(_number(found, name) for name in names))
    return camera._replace(shrunk=_number({"scale": "1"} | found, "scale"))


def _pose(found: Tree) -> np.ndarray | None:
    """Rcl and Pcl take the LiDAR's points into the camera's frame."""
    if not {"Rcl", "Pcl"} & set(found):
        return None
    rotation, translation = as_numbers("Rcl", found["Rcl"], 9), as_numbers("Pcl", found["Pcl"], 3)
    return checked_rigid(rigid(rotation.reshape(3, 3), translation), "Rcl with Pcl")


def _time_offset_s(found: Tree) -> float | None:
    """That tool adds the first two to the images' stamps, and the last to the clouds'."""
    signs = {"img_time_offset": 1, "exposure_time_init": 1, "lidar_time_offset": -(found.get("lidar_type") != _LIVOX)}
    terms = [sign * _number(found, name) for name, sign in signs.items() if name in found]
    return sum(terms) if terms else None


def _number(found: Tree, name: str) -> float:
    return float(as_numbers(name, [found[name]], 1)[0])


def _values(tree: Tree, parent: str = "", depth: int = 4) -> Tree:
    """By the last word of each name, however a parameter file nests it. `camera.fx` is `cam_fx` too."""
    found: Tree = {}
    nested: Tree = {}
    for key, value in tree.items():
        *_, group, name = f"{parent}.{key}".split(".")
        if not isinstance(value, dict):
            found |= {name: value, f"cam_{name}": value} if group == "camera" else {name: value}
        elif depth:
            nested |= _values(value, name, depth - 1)
    return found | nested
