"""One camera and its mounting, written as each tool writes them."""

import json

import cv2
import numpy as np
import pytest

from dc_ros.fault import FaultError
from dc_ros.rig.calibration_files import read_calibration
from dc_ros.rig.camera import read_camera
from dc_ros.rig.sensors import CameraSettings

K = np.array([[612.5, 0, 318.25], [0, 611.75, 243.5], [0, 0, 1]])
D = [-0.25, 0.125, 0.001, -0.002]
CAMERA_FROM_LIDAR = np.eye(4)
CAMERA_FROM_LIDAR[:3] = np.c_[cv2.Rodrigues(np.array([1.1, -1.3, 1.2]))[0], (0.06, -0.11, -0.27)]
BACK = np.linalg.inv(CAMERA_FROM_LIDAR)
INTRINSICS = [612.5, 611.75, 318.25, 243.5]
P = np.c_[K, np.zeros(3)]


def row(values):
    return " ".join(f"{value:e}" for value in np.ravel(values))


def listed(values):
    return np.ravel(values).tolist()


def by_opencv(suffix, **values):
    storage = cv2.FileStorage(suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    for name, value in values.items():
        if name == "fisheye_model":
            storage.writeComment("flags: +fix_skew")  # as the tutorial does
        storage.write(name, value)
    return storage.releaseAndGetString()


def quaternion(pose):
    vector = cv2.Rodrigues(pose[:3, :3])[0].ravel()
    angle = np.linalg.norm(vector)
    return [*(vector / angle * np.sin(angle / 2)), np.cos(angle / 2)]


def kalibr(name="cam0", topic="/left/image_raw", fx=612.5, lens="radtan"):
    return (
        f"{name}:\n  camera_model: pinhole\n  distortion_coeffs: {D}\n  distortion_model: {lens}\n"
        f"  intrinsics: {[fx, *INTRINSICS[1:]]}\n  resolution: [640, 480]\n  rostopic: {topic}\n"
    )


def as_parameters(text):
    return "/**:\n  ros__parameters:\n" + "".join(f"    {line}\n" for line in text.splitlines())


SAMPLE = {"image_width": 640, "image_height": 480, "camera_matrix": K, "distortion_coefficients": np.array([[*D, 0]]).T}
LIVO_CAMERA = "cam_model: Pinhole\ncam_width: 640\ncam_height: 480\nscale: 0.5\n" + "".join(
    f"cam_{name}: {value}\n"
    for name, value in zip(["fx", "fy", "cx", "cy", "d0", "d1", "d2", "d3"], INTRINSICS + D, strict=True)
)
LIVO_POSE = f"extrin_calib:\n  Rcl: {listed(CAMERA_FROM_LIDAR[:3, :3])}\n  Pcl: {listed(CAMERA_FROM_LIDAR[:3, 3])}\n"
LIVO_BLOCK = "camera:\n" + "".join(f"  {line.removeprefix('cam_')}\n" for line in LIVO_CAMERA.splitlines())
LIVO_SIZED = "%YAML:1.0\n" + LIVO_CAMERA.partition("\n")[2].replace("cam_w", "image_w").replace("cam_h", "image_h")
OLDER = dict(
    zip(["image_Width", "image_Height", "Camera_Matrix", "Distortion_Coefficients"], SAMPLE.values(), strict=True)
)
TURN = cv2.Rodrigues(np.array([0.01, -0.02, 0.005]))[0]
FIRST = CAMERA_FROM_LIDAR[:3] - np.c_[np.zeros((3, 3)), (0.06, 0, 0)]  # KITTI's camera 0, 6 cm to the right
STEREO = "".join(f"P{i}: {row(np.c_[K, K @ (0.06 * (i == 2), 0, 0)])}\n" for i in range(4))

# Name: text, and whether it has the distortion and the extrinsics.
FILES = {
    "ost.yaml": (
        "image_width: 640\nimage_height: 480\ndistortion_model: plumb_bob\n"
        + "".join(
            f"{name}:\n  data: {listed(values)}\n"
            for name, values in (
                ("camera_matrix", K),
                ("distortion_coefficients", [*D, 0]),
                ("rectification_matrix", np.eye(3)),
                ("projection_matrix", P),
            )
        ),
        True,
        False,
    ),
    "ost.txt": (
        "# oST version 5.0 parameters\n\n\n[image]\n\nwidth\n640\n\nheight\n480\n\n[narrow_stereo]\n\n"
        + "".join(
            f"{name}\n" + "".join(f"{row(line)}\n" for line in values) + "\n"
            for name, values in (
                ("camera matrix", K),
                ("distortion", [[*D, 0]]),
                ("rectification", np.eye(3)),
                ("projection", P),
            )
        ),
        True,
        False,
    ),
    "camchain.yaml": (kalibr(), True, False),
    **{f"opencv{suffix}": (by_opencv(suffix, **SAMPLE), True, False) for suffix in (".yml", ".xml", ".json")},
    "autoware.yaml": (
        by_opencv(".yml", CameraExtrinsicMat=BACK, CameraMat=K, DistCoeff=np.array([[*D, 0]]))
        + "ImageSize: [ 640, 480 ]\n",
        True,
        True,
    ),
    "camera_pinhole.yaml": (LIVO_CAMERA, True, False),
    "avia.yaml": (LIVO_POSE + LIVO_CAMERA, True, True),
    "avia_ros2.yaml": (as_parameters(LIVO_POSE + LIVO_CAMERA), True, True),
    "camera_block.yaml": (as_parameters(LIVO_BLOCK), True, False),
    "camera_dotted.yaml": (as_parameters(LIVO_CAMERA.replace("cam_", "camera.")), True, False),
    "camera_sized.yaml": (LIVO_SIZED + "cam_d4: 0.0\n", True, False),
    **{f"older{suffix}": (by_opencv(suffix, **OLDER), True, False) for suffix in (".yml", ".xml")},
    "interactive.yml": (
        by_opencv(".yml", cameraMatrix=K, dist_coeffs=np.array([[*D, 0]])) + "cameraResolution: [ 640, 480 ]\n",
        True,
        False,
    ),
    "calib.json": (
        json.dumps(
            {
                "camera": {"camera_model": "plumb_bob", "distortion_coeffs": [*D, 0], "intrinsics": INTRINSICS},
                "results": {"T_lidar_camera": listed([*BACK[:3, 3], *quaternion(BACK)])},
            },
            indent=2,
        ),
        True,
        True,
    ),
    "object.txt": (f"{STEREO}R0_rect: {row(TURN)}\nTr_velo_to_cam: {row(TURN.T @ FIRST)}\n", False, True),
    "tracking.txt": (f"{STEREO}R_rect {row(TURN)}\nTr_velo_cam {row(TURN.T @ FIRST)}\n", False, True),
    "odometry.txt": (f"{STEREO}Tr: {row(FIRST)}\n", False, True),
    "stereo.txt": (STEREO, False, False),
    "depth.txt": (" ".join(map(str, listed(K))) + " \n", False, False),
}


def read(folder, text, topic=""):
    (folder / "file").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_calibration(folder / "file", topic)


def is_the_camera(stored, distorts):
    camera = stored.calibration
    return (
        np.allclose(np.reshape(camera.P, (3, 4))[:, :3], K)
        and (not distorts or (np.allclose(camera.K, K.ravel()) and np.allclose(camera.D[:4], D, atol=2.1e-3)))
        and camera.model in ("plumb_bob", "")
        and (camera.width, camera.height) in ((640, 480), (0, 0))
        and (stored.camera_from_lidar is None or np.allclose(stored.camera_from_lidar, CAMERA_FROM_LIDAR, atol=1e-5))
    )


@pytest.mark.parametrize("name", FILES)
def test_each_tools_file_gives_the_camera_however_it_was_saved(name, tmp_path):
    text, distorts, placed = FILES[name]
    windows = text.replace("\n", "\r\n")
    saved = [text, text.rstrip(), windows.encode("utf-8-sig"), windows.encode("utf-16")]
    for content in saved + [f"# front camera\n{text}\n\n"] * name.endswith((".yaml", ".yml", ".txt")):
        stored = read(tmp_path, content)
        assert is_the_camera(stored, distorts) and (stored.camera_from_lidar is not None) == placed


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_is_refused_or_gives_the_same_camera(name, tmp_path):
    """Damage that leaves other valid numbers, as a changed digit does, is beyond any reader."""
    (text, distorts, _), rng = FILES[name], np.random.default_rng(0)
    lines = text.splitlines(keepends=True)
    damaged = [text[:at] for at in rng.integers(len(text), size=40)]
    damaged += [text[:at] + "\0~@]"[at % 4] + text[at + 1 :] for at in rng.integers(len(text), size=40)]
    damaged += ["".join(lines[:at] + lines[at + 1 :]) for at, line in enumerate(lines) if not line.startswith(" " * 6)]
    refused = 0
    for content in damaged:
        try:
            assert is_the_camera(read(tmp_path, content), distorts), content
        except ValueError as error:
            refused += 1
            assert str(tmp_path / "file") in str(error)
    assert refused > 10


def test_kalibrs_cameras_are_chosen_by_topic(tmp_path):
    text = kalibr() + kalibr("cam1", "/right/image_raw", fx=700.0, lens="equidistant")
    right = read(tmp_path, text, "/robot/right/image_raw/compressed").calibration
    assert right.K[0] == 700 and right.model == "equidistant"
    with pytest.raises(ValueError, match="/left/image_raw, /right/image_raw"):
        read(tmp_path, text, "/image")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("fx: 500\nfy: 500\n", "Kalibr's camchain, OpenCV's"),
        ("\x89PNG\r\n\x1a\n\0\0", "Kalibr's camchain, OpenCV's"),
        (kalibr().replace("pinhole", "omni"), "omni is not supported"),
        (kalibr(lens="fov"), "'fov' is not one of"),
        (LIVO_POSE, "extrinsics alone"),
        (LIVO_BLOCK.replace("Pinhole", "ATAN"), "ATAN is not"),
        (LIVO_CAMERA.replace("612.5", "612,5"), "cam_fx.*612,5"),
        (LIVO_CAMERA + "# the end" + LIVO_POSE, "newline may be missing"),
        (by_opencv(".yml", **SAMPLE) + "fisheye_model: maybe\n", "fisheye_model is 'maybe'"),
        (FILES["ost.txt"][0] * 2, "two cameras"),
        (by_opencv(".yml", **SAMPLE | {"distortion_coefficients": np.array([D])}), "fisheye_model"),
    ],
)
def test_what_cannot_be_read_says_why(text, words, tmp_path):
    with pytest.raises(ValueError, match=words):
        read(tmp_path, text)


def test_fisheyes_are_told_from_pinholes(tmp_path):
    opencv = by_opencv(".xml", **SAMPLE | {"distortion_coefficients": np.array([D]), "fisheye_model": 1})
    livo = LIVO_CAMERA.replace("Pinhole", "EquidistantCamera")
    for old, new in zip(range(4), range(1, 5), strict=True):
        livo = livo.replace(f"cam_d{old}", f"k{new}")
    for text in (opencv, livo, FILES["calib.json"][0].replace("plumb_bob", "fisheye")):
        camera = read(tmp_path, text).calibration
        assert (camera.model, list(camera.D)) == ("equidistant", D)


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
@pytest.mark.parametrize("word", ["0", "1", "false", "true"])
def test_opencv_5_names_a_fisheye_with_a_word(suffix, word, tmp_path):
    text = by_opencv(suffix, **SAMPLE | {"distortion_coefficients": np.array([D]), "fisheye_model": 777})
    camera = read(tmp_path, text.replace("777", word)).calibration
    assert (camera.model, list(camera.D)) == ("equidistant" if word in ("1", "true") else "plumb_bob", D)


def test_text_that_was_copied_from_a_web_page_is_read(tmp_path):
    text = LIVO_CAMERA + "time_offset:\n  img_time_offset: 0.04\n"
    stored = read(tmp_path, text.replace(" ", "\N{NO-BREAK SPACE}"))
    assert is_the_camera(stored, True) and stored.time_offset_s == 0.04


def test_a_fifth_coefficient_is_read(tmp_path):
    assert list(read(tmp_path, LIVO_SIZED + "cam_d4: -0.03\n").calibration.D) == [*D, -0.03]


@pytest.mark.parametrize("end", ["", "\n", "\n---\n", "\n# cam_d3: 1e-04", "\n\ufeff"])
@pytest.mark.parametrize(
    "files",
    [
        (LIVO_CAMERA, LIVO_POSE),
        (LIVO_CAMERA, f"# rig\n{LIVO_POSE}saving:\n  on: true"),
        (LIVO_SIZED, LIVO_POSE),
        (as_parameters(LIVO_CAMERA), as_parameters(LIVO_POSE)),
        (as_parameters(LIVO_BLOCK), as_parameters(LIVO_POSE)),
    ],
)
def test_fast_livos_files_may_be_joined_in_either_order(files, end, tmp_path):
    for first, second in (files, files[::-1]):
        stored = read(tmp_path, first.rstrip() + end + second)
        assert is_the_camera(stored, True) and stored.camera_from_lidar is not None


def test_fast_livos_images_come_whole_or_shrunk_by_its_scale(tmp_path):
    calibration = read(tmp_path, LIVO_CAMERA).calibration
    whole, half = (read_camera(calibration, size, "/image", CameraSettings()) for size in ((640, 480), (320, 240)))
    assert np.allclose(whole.rectify.K, K)
    assert np.allclose(half.rectify.K, [[306.25, 0, 158.875], [0, 305.875, 121.5], [0, 0, 1]])
    with pytest.raises(FaultError, match="160x120"):
        read_camera(calibration, (160, 120), "/image", CameraSettings())


def test_autowares_identity_is_no_mounting(tmp_path):
    text = by_opencv(".yml", CameraExtrinsicMat=np.eye(4), CameraMat=K, DistCoeff=np.array([[*D, 0]]))
    assert read(tmp_path, text + "ImageSize: [ 640, 480 ]\n").camera_from_lidar is None


def test_scene_flows_folders_read_like_a_raw_drive(kitti_drive, tmp_path):
    for file in kitti_drive.parent.glob("calib_*.txt"):
        (tmp_path / file.stem).mkdir()
        (tmp_path / file.stem / "000007.txt").write_bytes(file.read_bytes())
    stored = read_calibration(tmp_path / "calib_cam_to_cam" / "000007.txt")
    u, v, depth = np.reshape(stored.calibration.P, (3, 4))[:, :3] @ (stored.camera_from_lidar @ (10, 0, 0, 1))[:3]
    assert (u / depth, v / depth, depth) == pytest.approx((613.964, 175.007, 9.7301), abs=2e-3)  # by KITTI's own chain
