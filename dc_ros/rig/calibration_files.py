"""What calibrators write, told apart by content. Each reader gives the extrinsics as camera_from_lidar."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from dc_ros.files import read_text
from dc_ros.geometry.calibration import Calibration, flat
from dc_ros.geometry.lens import model_named
from dc_ros.geometry.rigid import checked_rigid, from_quaternion, invert
from dc_ros.rig import calibration_syntax, fast_livo_files, kitti_files
from dc_ros.rig.calibration_values import Stored, Tree, as_K, as_numbers, as_size, as_whole, pinhole
from dc_ros.rig.camera import is_pinhole

LARGEST = 5_000_000  # bytes
KNOWN = (
    "ROS's camera_info YAML and ost.txt, Kalibr's camchain, OpenCV's YAML, XML and JSON, Autoware's calibration YAML, "
    "FAST-LIVO2's YAML, direct_visual_lidar_calibration's calib.json, and KITTI's text files"
)
_ROI = ("x_offset", "y_offset", "width", "height")
_INTERACTIVE = {"cameraMatrix": "camera_matrix", "dist_coeffs": "distortion_coefficients"}
_OST = {"width": 1, "height": 1, "camera matrix": 9, "distortion": None, "rectification": 9, "projection": 12}


def read_calibration(paths: Path | Sequence[Path], topic: str = "", kitti_index: int = 2) -> Stored:
    """What the files hold between them. `topic` is the image's, which chooses among the cameras of Kalibr's file."""
    files = {path: _read(path, topic, kitti_index) for path in ([paths] if isinstance(paths, Path) else paths)}

    def agreed(field: str, name: str) -> Any:
        given = {path: value for path, stored in files.items() if (value := getattr(stored, field)) is not None}
        if len({flat(value) if isinstance(value, np.ndarray) else value for value in given.values()}) > 1:
            raise ValueError(f"{' and '.join(map(str, given))} differ in the {name}; give only one of them")
        return next(iter(given.values()), None)

    if (camera := agreed("calibration", "intrinsics")) is None:
        raise ValueError(
            f"{' with '.join(map(str, files))} has the extrinsics alone. "
            "Give the camera's file too, as in camera.calibration: [camera_pinhole.yaml, avia.yaml]"
        )
    kitti = any(stored.kitti for stored in files.values())
    return Stored(camera, agreed("camera_from_lidar", "extrinsics"), kitti, agreed("time_offset_s", "time offset"))


def _read(path: Path, topic: str, kitti_index: int) -> Stored:
    if path.is_file() and path.stat().st_size > LARGEST:
        raise ValueError(f"{path} is too large for a calibration file. These are read: {KNOWN}")
    if path.is_dir() or kitti_files.SIGNS.search(text := read_text(path)):
        kitti = kitti_files.KittiCalibration(path)
        return Stored(
            kitti.camera(kitti_index), kitti.camera_from_lidar(kitti_index) if kitti.has_lidar else None, True
        )
    try:
        return _from_text(path, text, topic)
    except ValueError:
        with suppress(ValueError):
            return _from_text(path, calibration_syntax.with_lost_newlines(text), topic)
        raise


def _from_text(path: Path, text: str, topic: str) -> Stored:
    kind = "a calibration file"
    try:
        kind, read = _recognised(text, topic)
        return read()
    except KeyError as error:
        raise ValueError(f"{path} is not {kind}: it has no {error}") from error
    except calibration_syntax.ERRORS as error:
        cause = " ".join(str(error).split())
        if "Rcl" in text and "fx" in text:  # both of FAST-LIVO2's files
            cause += ". A newline may be missing where two files were joined; give them as a list instead"
        raise ValueError(f"{path} is not {kind}: {cause}. These are read: {KNOWN}") from error
    except (TypeError, ValueError, AttributeError, RecursionError) as error:
        raise ValueError(f"{path} is not {kind}: {error}") from error


def _recognised(text: str, topic: str) -> tuple[str, Callable[[], Stored]]:
    plain = re.sub(r"#.*", "", text)
    if re.search(r"^\s*(\[image\]|camera matrix)\s*$", plain, re.MULTILINE):
        return "a whole ost.txt", lambda: _ost(plain)
    if re.fullmatch(r"[-+.\deE\s]+", plain) and len(plain.split()) == 9:
        return "KITTI's intrinsics", lambda: Stored(
            pinhole((0, 0), as_numbers("K", plain), "plumb_bob", ()), None, True
        )
    tree = calibration_syntax.parsed(text)
    readers: list[tuple[bool, str, Callable[[Tree], Stored]]] = [
        (bool({"CameraMat", "CameraExtrinsicMat"} & set(tree)), "Autoware's calibration", _autoware),
        (
            "projection_matrix" not in tree and _has(_as_sample(tree), "camera_matrix", "dt"),
            "OpenCV's calibration",
            _opencv,
        ),
        ("camera_matrix" in tree, "a camera_info YAML file", _camera_info),
        ("cam0" in tree, "Kalibr's camchain", lambda tree: _kalibr(tree, topic)),
        (_has(tree, "camera", "intrinsics"), "direct_visual_lidar_calibration's calib.json", _direct_visual),
        (fast_livo_files.fits(tree), "FAST-LIVO2's calibration", fast_livo_files.read),
        ("image_width" in tree, "a camera_info YAML file", _camera_info),
    ]
    for fits, kind, read in readers:
        if fits:
            return kind, lambda: read(tree)  # noqa: B023
    raise ValueError(f"its format is unknown. These are read: {KNOWN}")


def _camera_info(tree: Tree) -> Stored:
    D, K, R, P = (
        flat(as_numbers(key, tree[key]["data"], count, finite=False))
        for key, count in (
            ("distortion_coefficients", None),
            ("camera_matrix", 9),
            ("rectification_matrix", 9),
            ("projection_matrix", 12),
        )
    )
    width, height = (as_whole(key, tree[key]) for key in ("image_width", "image_height"))
    across, down = (max(as_whole(key, tree.get(key, "1")), 1) for key in ("binning_x", "binning_y"))
    roi = tree.get("roi") or dict.fromkeys(_ROI, "0")
    left, top, columns, rows = (as_whole(f"roi's {key}", roi[key]) for key in _ROI)
    return Stored(
        Calibration(width, height, _named_lens(tree, len(D)), D, K, R, P, (across, down), (left, top, columns, rows))
    )


def _named_lens(tree: Tree, coefficients: int) -> str:
    """Some calibrators name the lens in `camera_model`, beside `distortion_model` or in its place."""
    camera, distortion = (model_named(str(tree.get(key, ""))) for key in ("camera_model", "distortion_model"))
    if not distortion:
        return "plumb_bob" if camera == "pinhole" and coefficients != 4 else camera
    if camera in ("equidistant", "omni", "mei", "ds", "eucm") and camera != distortion:
        raise ValueError(f"camera_model {tree['camera_model']} does not go with distortion_model {distortion}")
    return distortion


def _ost(text: str) -> Stored:
    """It names no lens, and ROS's calibrator writes four coefficients only for a fisheye."""
    words = re.split(rf"(?m)^\s*({'|'.join(_OST)}|\[.*\]|translation|rotation)\s*$", text)
    if words.count("camera matrix") > 1:
        raise ValueError("it holds two cameras; keep only the one that is used")
    found = dict(zip(words[1::2], words[2::2], strict=True))
    _, _, K, D, R, P = (as_numbers(key, found[key], count) for key, count in _OST.items())
    if len(D) not in (5, 8):
        raise ValueError(f"its {len(D)} distortion coefficients do not tell the lens. Use the ost.yaml beside it")
    if not (
        is_pinhole(P.reshape(3, 4)[:, :3]) and np.allclose(R.reshape(3, 3) @ R.reshape(3, 3).T, np.eye(3), atol=1e-3)
    ):
        raise ValueError("its rectification is no rotation, or its projection is no pinhole's")
    size = as_whole("width", found["width"]), as_whole("height", found["height"])
    model = "plumb_bob" if len(D) == 5 else "rational_polynomial"
    return Stored(pinhole(size, K, model, D)._replace(R=flat(R), P=flat(P)))


def _kalibr(tree: Tree, topic: str) -> Stored:
    """Its transforms lead to other cameras and to the IMU, so it has no extrinsics for us."""
    cameras = [tree[key] for key in tree if re.fullmatch(r"cam\d+", key)]
    if len(cameras) > 1:
        topics = ["/" + each.get("rostopic", "").lstrip("/") for each in cameras]
        image = "/" + topic.lstrip("/").removesuffix("/compressed")
        cameras = [
            each for each, own in zip(cameras, topics, strict=True) if image.endswith(own.removesuffix("/compressed"))
        ]
        if len(cameras) != 1:
            raise ValueError(f"its cameras are on {', '.join(topics)}. Set the rostopic of the one to use to {topic}")
    (camera,) = cameras
    if camera["camera_model"] != "pinhole":
        raise ValueError(f"camera_model {camera['camera_model']} is not supported. Calibrate as pinhole-equi")
    none = camera["distortion_model"] == "none"
    D = as_numbers("distortion_coeffs", camera["distortion_coeffs"], 0 if none else None)
    lens = "plumb_bob" if none else camera["distortion_model"]
    return Stored(pinhole(as_size("resolution", camera["resolution"]), as_K(camera["intrinsics"]), lens, D))


def _as_sample(tree: Tree) -> Tree:
    """Under the names of OpenCV's present samples. The older have capitals, and its interactive tool has its own."""
    return {_INTERACTIVE.get(key, key.lower()): value for key, value in tree.items()} | tree


def _opencv(tree: Tree) -> Stored:
    tree = _as_sample(tree)
    D, fisheye = (
        as_numbers("distortion_coefficients", tree["distortion_coefficients"]["data"]),
        tree.get("fisheye_model"),
    )
    if fisheye is not None and str(fisheye).lower() not in ("0", "1", "false", "true"):
        raise ValueError(f"fisheye_model is '{fisheye}', not 0, 1, false or true")
    lens = "equidistant" if str(fisheye).lower() in ("1", "true") else _named_lens(tree, len(D))
    if not lens and len(D) == 4 and fisheye is None:
        raise ValueError("4 distortion coefficients may be a fisheye's or not. Add fisheye_model: 1, or 0")
    size = as_size("the image's size", tree.get("cameraResolution") or [tree["image_width"], tree["image_height"]])
    return Stored(pinhole(size, as_numbers("camera_matrix", tree["camera_matrix"]["data"], 9), lens or "plumb_bob", D))


def _autoware(tree: Tree) -> Stored:
    """CameraExtrinsicMat is the camera's pose in the LiDAR's frame. The identity stands for none."""
    K, D = as_numbers("CameraMat", tree["CameraMat"]["data"], 9), as_numbers("DistCoeff", tree["DistCoeff"]["data"])
    camera = pinhole(as_size("ImageSize", tree["ImageSize"]), K, tree.get("DistModel", "plumb_bob"), D)
    if "CameraExtrinsicMat" not in tree:
        return Stored(camera)
    pose = as_numbers("CameraExtrinsicMat", tree["CameraExtrinsicMat"]["data"], 16).reshape(4, 4)
    return Stored(camera, None if np.allclose(pose, np.eye(4)) else invert(checked_rigid(pose, "CameraExtrinsicMat")))


def _direct_visual(tree: Tree) -> Stored:
    """T_lidar_camera is the camera's pose in the LiDAR's frame. The file has no image size."""
    camera, results = tree["camera"], tree.get("results", {})
    D = as_numbers("distortion_coeffs", camera["distortion_coeffs"])
    if camera["camera_model"] not in ("plumb_bob", "rational_polynomial", "fisheye", "equidistant"):
        raise ValueError(f"camera_model {camera['camera_model']} is not supported")
    calibration = pinhole((0, 0), as_K(camera["intrinsics"]), camera["camera_model"], D)
    if not results:
        return Stored(calibration)
    pose = as_numbers("T_lidar_camera", results["T_lidar_camera"], 7)
    return Stored(calibration, invert(from_quaternion(pose[:3], pose[3:])))


def _has(tree: Tree, key: str, inner: str) -> bool:
    return isinstance(tree.get(key), dict) and inner in tree[key]
