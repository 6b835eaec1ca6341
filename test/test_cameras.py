"""Geometry is right by default or refused."""

import cv2
import numpy as np
import pytest
import yaml
from support import Recorded, points_in, serve, still

from dc_ros.geometry.calibration import Calibration, flat
from dc_ros.geometry.rigid import BODY_FROM_OPTICAL, apply, from_rotation_vector
from dc_ros.msgs import messages
from dc_ros.recordings.kitti_raw import KittiDrive
from dc_ros.stream.outputs import OUTPUTS, invented_frames

K = np.array([[400.0, 0, 322], [0, 405, 236], [0, 0, 1]])
PINHOLE = Calibration.of((640, 480), K)
SPOT = np.array([[2.2, -1.3, 5.0]])  # in the camera's frame
LENSES = {
    "plumb_bob": (-0.25, 0.06, 0.001, -0.002, 0),
    "rational_polynomial": (0.5, 0.1, 0, 0, 0.01, 0.8, 0.2, 0.02),
    "equidistant": (0, 0, 0, 0),
}


def spot_at(pixel, size=(640, 480)):
    v, u = np.indices(size[::-1])
    return np.repeat(
        (255 * np.exp(-((u - pixel[0]) ** 2 + (v - pixel[1]) ** 2) / 18)).astype(np.uint8)[..., None], 3, 2
    )


def pixel_of(point, K=K):
    return (K @ point[0])[:2] / point[0, 2]


def miss(rgb, calibration, topic="/image_raw", **settings):
    """Pixels between the bright spot and the return from it, as the outputs have them."""
    (view,) = serve(still(rgb, calibration, apply(BODY_FROM_OPTICAL, SPOT), topic=topic), "project", **settings)
    moments = cv2.moments(view.rgb[..., 0])
    ((v, u),) = np.argwhere(view.sparse)
    return max(abs(moments["m10"] / moments["m00"] - u), abs(moments["m01"] / moments["m00"] - v))


@pytest.mark.parametrize("model", LENSES)
@pytest.mark.parametrize("scale", [1.0, 0.5])
def test_a_raw_image_is_rectified_and_a_rect_one_is_not(model, scale):
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    distorted = project(SPOT[None], np.zeros(3), np.zeros(3), K, np.array(LENSES[model], float))[0].ravel()
    P = K @ np.diag([0.9, 0.9, 1])
    calibration = Calibration.of((640, 480), K, model, LENSES[model])._replace(P=flat(np.c_[P, np.zeros(3)]))
    assert np.abs(distorted - pixel_of(SPOT)).max() > 5
    assert miss(spot_at(distorted), calibration, camera_scale=scale) < 0.7
    assert miss(spot_at(distorted), calibration, "/direction/image_raw", camera_scale=scale) < 0.7
    assert miss(spot_at(pixel_of(SPOT, P)), calibration, "/image_rect_color", camera_scale=scale) < 0.7
    assert miss(spot_at(pixel_of(SPOT, P)), calibration, camera_image="rectified") < 0.7


def test_binning_and_roi():
    pixel = (pixel_of(SPOT) - (200, 40) + 0.5) / 2 - 0.5
    assert miss(spot_at(pixel, (201, 151)), PINHOLE._replace(binning=(2, 2), roi=(200, 40, 402, 302))) < 0.6


@pytest.mark.parametrize(
    ("topic", "rectified"),
    [
        *[(name, True) for name in ("/image_undistorted", "/undistort/image", "/imageUndist", "/cam/dewarped")],
        *[(name, True) for name in ("/image_rect_raw", "/canon_rect/image")],
        *[(name, False) for name in ("/image_distorted", "/unrectified", "/non_rectified/image", "/rectangle/image")],
    ],
)
def test_the_topics_name_tells_a_rectified_image(topic, rectified):
    D = LENSES["plumb_bob"]
    distorted = cv2.projectPoints(SPOT[None], np.zeros(3), np.zeros(3), K, np.array(D, float))[0].ravel()
    assert miss(spot_at(pixel_of(SPOT) if rectified else distorted), PINHOLE._replace(D=D), topic) < 0.7


FISHEYE = (0.17, -0.03, 0.004, -0.007)


def through_fisheye():
    return spot_at(cv2.fisheye.projectPoints(SPOT[None], np.zeros(3), np.zeros(3), K, np.array(FISHEYE))[0].ravel())


def test_a_lens_that_can_mean_one_thing_is_served_and_any_other_refused():
    for model, D in (("pinhole", (0,) * 5), ("none", ()), ("rational_polynomial", ()), ("Plumb Bob", (0,) * 6)):
        assert miss(spot_at(pixel_of(SPOT)), PINHOLE._replace(model=model, D=D)) < 0.7
    for model, D in (("equidistant", (*FISHEYE, 0)), ("fisheye", FISHEYE), ("Kannala-Brandt", (*FISHEYE, 0, 0, 0, 0))):
        assert miss(through_fisheye(), PINHOLE._replace(model=model, D=D)) < 0.7
    for model, D in (("equidistant", (*FISHEYE, 0.1)), ("pinhole", FISHEYE), ("", FISHEYE), ("omni", (0,) * 4)):
        with pytest.raises(ValueError, match="distortion model"):
            miss(through_fisheye(), PINHOLE._replace(model=model, D=D))


def camera_yaml(folder, D=(0,) * 5, **more):
    parts = {"camera_matrix": PINHOLE.K, "rectification_matrix": PINHOLE.R, "projection_matrix": PINHOLE.P}
    content = {key: {"data": list(values)} for key, values in (parts | {"distortion_coefficients": D}).items()}
    (folder / "ost.yaml").write_text(yaml.safe_dump(content | {"image_width": 640, "image_height": 480} | more))
    return str(folder / "ost.yaml")


def test_a_yaml_may_name_its_lens_in_camera_model(tmp_path):
    for names in ({"camera_model": "fisheye"}, {"camera_model": "pinhole", "distortion_model": "equidistant"}):
        assert miss(through_fisheye(), PINHOLE, camera_calibration=camera_yaml(tmp_path, FISHEYE, **names)) < 0.7
    for names in ({}, {"camera_model": "omni"}, {"camera_model": "fisheye", "distortion_model": "plumb_bob"}):
        with pytest.raises(ValueError, match=r"distortion.model"):
            miss(through_fisheye(), PINHOLE, camera_calibration=camera_yaml(tmp_path, FISHEYE, **names))


def test_a_yaml_may_hold_binning_and_roi(tmp_path):
    image = spot_at((pixel_of(SPOT) - (200, 40) + 0.5) / (2, 1) - 0.5, (201, 302))
    roi = {"x_offset": 200, "y_offset": 40, "width": 402, "height": 302, "do_rectify": False}
    assert miss(image, PINHOLE, camera_calibration=camera_yaml(tmp_path, binning_x=2, binning_y=0, roi=roi)) < 0.6
    for wrong, cause in (({"binning_x": 1.5}, "binning_x is 1.5"), ({"roi": {"width": 402}}, "x_offset")):
        with pytest.raises(ValueError, match=cause):
            miss(image, PINHOLE, camera_calibration=camera_yaml(tmp_path, **wrong))


def test_extrinsics_belong_to_the_stereo_image_that_is_given():
    turn = from_rotation_vector((0.02, -0.03, 0.01))
    left = PINHOLE._replace(R=flat(turn[:3, :3]))
    assert miss(spot_at(pixel_of(SPOT)), left, "/image_rect") < 0.7
    assert miss(spot_at(pixel_of(SPOT)), left, "/image_raw") < 0.7
    right = left._replace(P=flat(np.c_[K, (-400 * 0.3, 0, 0)]))
    raw_pixel = pixel_of(apply(turn.T, SPOT - (0.3, 0, 0)))
    assert miss(spot_at(raw_pixel), right, "/image_raw", camera_baseline="projection") < 0.7


def test_a_consumer_that_ignores_tx_puts_a_second_cameras_depth_in_its_place():
    x, y = (grid.ravel() for grid in np.meshgrid(np.linspace(-3, 3, 200), np.linspace(-2, 2, 30)))
    wall = apply(BODY_FROM_OPTICAL, np.c_[x, y, 5 + x / 2])  # slanted, so that a shift along x leaves it
    right = PINHOLE._replace(P=flat(np.c_[K, (-400 * 0.3, 0, 0)]))
    (result,) = serve(still(spot_at((9, 9)), right, wall, topic="/image_rect"), camera_baseline="projection")
    depth, info, cloud = (OUTPUTS[name].make(result) for name in ("depth/image_rect", "depth/camera_info", "points"))
    (edge,) = invented_frames(result).transforms
    assert not info.p[3::4].any() and edge.header.frame_id == cloud.header.frame_id == "camera"
    assert depth.header.frame_id == info.header.frame_id == edge.child_frame_id != "camera"
    z = depth.data.view("<f4").reshape(480, 640)
    v, u = np.nonzero(z > 0)
    own = np.c_[(u - info.p[2]) / info.p[0], (v - info.p[6]) / info.p[5], np.ones(len(u))] * z[v, u, None]
    for points in (apply(messages.matrix_of(edge.transform), own), points_in(cloud)):
        assert np.median(np.abs(points[:, 2] - 5 - points[:, 0] / 2)) < 0.02


def test_a_baseline_is_refused_until_a_setting_places_it():
    right = PINHOLE._replace(P=flat(np.c_[K, (-400 * 0.3, 0, 0)]))
    with pytest.raises(ValueError, match=r"camera\.baseline"):
        miss(spot_at((9, 9)), right, "/image_rect")
    assert miss(spot_at(pixel_of(SPOT)), right, "/image_rect", camera_baseline="tf") < 0.6
    assert miss(spot_at(pixel_of(SPOT - (0.3, 0, 0))), right, "/image_rect", camera_baseline="projection") < 0.6


def test_p_alone_will_do_and_nothing_or_a_wrong_size_will_not():
    image = spot_at(pixel_of(SPOT))
    assert miss(image, PINHOLE._replace(K=(0.0,) * 9, R=(0.0,) * 9, D=(), model="", width=0, height=0)) < 0.6
    with pytest.raises(ValueError, match="uncalibrated"):
        miss(image, PINHOLE._replace(K=(0.0,) * 9, P=(0.0,) * 12))
    with pytest.raises(ValueError, match=r"640x480.*1280x960"):
        miss(image, PINHOLE._replace(width=1280, height=960))


def test_one_frame_for_both_or_a_body_frame_is_refused(street):
    shared = street.edited("/image", lambda image: setattr(image.header, "frame_id", "lidar"))
    body = street.edited("/image", lambda image: setattr(image.header, "frame_id", "base_link"))
    with pytest.raises(ValueError, match=r"both in frame 'lidar'.*lidar\.extrinsics"):
        serve(shared)
    with pytest.raises(ValueError, match=r"optical.*camera\.frame"):
        serve(body)
    expected = serve(street, "project")[3].sparse
    assert np.array_equal(serve(body, "project", camera_frame="camera_optical")[3].sparse, expected)
    given = serve(shared, "project", lidar_extrinsics="0 -0.2 -0.25 0.5 -0.5 0.5 0.5")[3]
    assert np.allclose(given.sparse, expected, atol=1e-4) and given.job.mount.frame != "lidar"


def test_camera_info_may_come_once_and_change(street):
    once = Recorded([*street.without("/camera_info").all, next(street.records(["/camera_info"]))])
    assert len(serve(once, "project")) == 10
    half = messages.stamp_ns(street.first("/image")) + 5 * 10**8

    def zoom(info):
        if messages.stamp_ns(info) >= half:
            info.k[0] = info.p[0] = 500

    assert [view.K[0, 0] for view in serve(street.edited("/camera_info", zoom), "project")] == [380] * 5 + [500] * 5


def test_the_published_camera_info_is_rebuilt(street):
    def distort(info):
        info.d[0] = -0.05

    info = OUTPUTS["depth/camera_info"].make(serve(street.edited("/camera_info", distort), camera_scale=0.5)[0])
    assert (info.width, info.height, info.header.frame_id) == (240, 100, "camera_optical")
    assert info.k.tolist() == [190, 0, 119.5, 0, 190, 39.75, 0, 0, 1] and not info.d.any()
    assert np.array_equal(info.p.reshape(3, 4), np.c_[info.k.reshape(3, 3), np.zeros(3)])


def test_a_camera_yaml_as_people_save_it(tmp_path):
    parts = {"camera_matrix": PINHOLE.K, "rectification_matrix": PINHOLE.R, "projection_matrix": PINHOLE.P}
    text = yaml.safe_dump({key: {"data": [int(x) for x in values]} for key, values in parts.items()})
    text += "\n# lens\ndistortion_coefficients:\n  data: [1e-9, 0, 0, 0, 0]\nimage_width: 640\nimage_height: 480\n"
    (tmp_path / "camera.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    wrong = PINHOLE._replace(width=1)
    assert miss(spot_at(pixel_of(SPOT)), wrong, camera_calibration=str(tmp_path / "camera.yaml")) < 0.6


def ahead_ten_metres(cloud):
    cloud.data, cloud.width = np.float32([10, 0, 0, 0]).view(np.uint8), 1


def test_kittis_golden_point(kitti_drive):
    drive = Recorded.of(KittiDrive(kitti_drive)).without("/tf").edited("/kitti/velo/pointcloud", ahead_ten_metres)
    bare = drive.without("/tf_static", "/kitti/camera_color_left/camera_info")
    for view in (serve(drive, "project")[0], serve(bare, "project", camera_calibration=str(kitti_drive.parent))[0]):
        assert np.argwhere(view.sparse).tolist() == [[175, 614]]
        assert view.sparse[175, 614] == pytest.approx(9.7301, abs=1e-3)
        assert pixel_of(view.points, view.K) == pytest.approx((613.964, 175.007), abs=0.01)


def test_kittis_right_camera_matches_its_own_chain(kitti_drive, tmp_path):
    drive = tmp_path / "drive"
    drive.mkdir()
    for file in kitti_drive.parent.glob("calib*"):
        (tmp_path / file.name).symlink_to(file)
    (drive / "image_03").symlink_to(kitti_drive / "image_02")
    (drive / "velodyne_points").symlink_to(kitti_drive / "velodyne_points")
    view = serve(Recorded.of(KittiDrive(drive)).edited("/kitti/velo/pointcloud", ahead_ten_metres), "project")[0]
    lines = [
        line.split(":") for name in ("cam_to_cam", "velo_to_cam") for line in (tmp_path / f"calib_{name}.txt").open()
    ]
    c = {key: np.array(values.split(), float) for key, values, *time in lines if not time}
    u, v, z = c["P_rect_03"].reshape(3, 4) @ np.r_[c["R_rect_00"].reshape(3, 3) @ (10 * c["R"][::3] + c["T"]), 1]
    assert pixel_of(view.points, view.K) == pytest.approx((u / z, v / z), abs=0.01)
    assert messages.frame_name(view.job.mount.frame) == "camera_color_right"


@pytest.mark.parametrize("scale", [0.33, 0.375, 0.51, 0.999])
def test_a_scaled_image_has_even_sides_and_stays_registered(scale):
    (view,) = serve(
        still(spot_at(pixel_of(SPOT)), PINHOLE, apply(BODY_FROM_OPTICAL, SPOT)), "project", camera_scale=scale
    )
    size = np.array(view.rgb.shape[:2])
    assert not (size % 2).any() and np.abs(size - scale * np.array([480, 640])).max() <= 1
    assert miss(spot_at(pixel_of(SPOT)), PINHOLE, camera_scale=scale) < 0.7
