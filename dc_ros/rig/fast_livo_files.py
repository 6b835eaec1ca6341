"""FAST-LIVO2's camera file and its configuration."""

from collections.abc import Iterator

from dc_ros.geometry.rigid import checked_rigid, rigid
from dc_ros.rig.calibration_values import Stored, Tree, as_K, as_numbers, as_whole, pinhole


def read(tree: Tree) -> Stored:
    """Rcl and Pcl take the LiDAR's points into the camera's frame. `scale` only shrinks that tool's own images."""
    found = {key: value for part in parts(tree) for key, value in part.items()}
    if "cam_fx" not in found:
        raise ValueError("it has the extrinsics alone. Append the camera's file (camera_*.yaml) to it")
    lenses = {
        "Pinhole": ("plumb_bob", "cam_d0 cam_d1 cam_d2 cam_d3"),
        "EquidistantCamera": ("equidistant", "k1 k2 k3 k4"),
    }
    if found["cam_model"] not in lenses:
        raise ValueError(f"cam_model {found['cam_model']} is not {' or '.join(lenses)}")
    lens, names = lenses[found["cam_model"]]
    size = as_whole("cam_width", found["cam_width"]), as_whole("cam_height", found["cam_height"])
    K, D = as_K([found[f"cam_{key}"] for key in ("fx", "fy", "cx", "cy")]), [found[name] for name in names.split()]
    camera = pinhole(size, K, lens, as_numbers(names, D, 4))
    if not {"Rcl", "Pcl"} & set(found):
        return Stored(camera)
    rotation, translation = as_numbers("Rcl", found["Rcl"], 9), as_numbers("Pcl", found["Pcl"], 3)
    return Stored(camera, checked_rigid(rigid(rotation.reshape(3, 3), translation), "Rcl with Pcl"))


def parts(tree: Tree, depth: int = 4) -> Iterator[Tree]:
    """The tree and its branches, as a parameter file nests them."""
    yield tree
    for value in tree.values() if depth else ():
        if isinstance(value, dict):
            yield from parts(value, depth - 1)
