"""Each reader on a small tree in its data set's published layout."""

import json

import cv2
import numpy as np
import pytest

from dc_ros.cli import main
from dc_ros.datasets.dataset import open_dataset
from dc_ros.evaluation.metrics import errors

BGR = np.full((48, 64, 3), (10, 20, 30), np.uint8)
K_TEXT = "70 0 32\n0 71 24\n0 0 1\n"


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content) if isinstance(content, str) else cv2.imwrite(str(path), content)


def depth_png(value, every=1):
    png = np.zeros((48, 64), np.uint16)
    png[::every, ::every] = value
    return png


def check(frame, sparse_m, truth_m):
    assert tuple(frame.rgb[0, 0]) == (30, 20, 10) and frame.K.tolist() == [[70, 0, 32], [0, 71, 24], [0, 0, 1]]
    assert set(frame.sparse.flat) == {0, sparse_m} and frame.truth.max() == truth_m


def test_metrics_by_hand():
    found = errors(np.array([2.0, 5.0, 9.0, 9.0]), np.array([1.0, 5.0, 0.0, np.inf]))
    expected = [1000 / 2**0.5, 500, 500 / 2**0.5, 250, 0.5, 0.5, 0.5, 0.5]
    assert list(found.values()) == pytest.approx(expected)


def test_kitti_selections_and_a_submission(tmp_path, capsys):
    val, test = (
        tmp_path / "depth_selection" / name for name in ("val_selection_cropped", "test_depth_completion_anonymous")
    )
    name = "2011_09_26_drive_0002_sync_{}_0000000005_image_02"
    for kind, content in (("image", BGR), ("velodyne_raw", depth_png(2560, 4)), ("groundtruth_depth", depth_png(2816))):
        put(val / kind / f"{name.format(kind)}.png", content)
    put(val / "intrinsics" / f"{name.format('image')}.txt", K_TEXT.replace("\n", " "))
    for path, content in (
        ("image/{}.png", BGR),
        ("velodyne_raw/{}.png", depth_png(2560, 4)),
        ("intrinsics/{}.txt", K_TEXT),
    ):
        put(test / path.format("0000000000"), content)
    check(open_dataset(tmp_path, "val").frame(0), 10, 11)
    assert main(["eval", str(val), "--json", "--model", "morphological"]) == 0
    assert json.loads(capsys.readouterr().out)["rmse_mm"] == pytest.approx(1000, abs=0.1)
    assert main(["eval", str(tmp_path), "--split", "test", "--predictions", str(tmp_path / "out")]) == 0
    submitted = cv2.imread(str(tmp_path / "out" / "0000000000.png"), cv2.IMREAD_UNCHANGED)
    assert submitted.dtype == np.uint16 and np.allclose(submitted, 2560, rtol=0.05)


@pytest.mark.parametrize("archives", [("", ""), ("data_depth_annotated", "data_depth_velodyne")])
def test_kitti_train_with_images_from_raw(tmp_path, archives):
    drive = "2011_09_26_drive_0001_sync"
    for archive, kind, png in zip(
        archives, ("groundtruth", "velodyne_raw"), (depth_png(2816), depth_png(2560, 4)), strict=True
    ):
        put(tmp_path / archive / "train" / drive / "proj_depth" / kind / "image_03" / "0000000005.png", png)
    put(tmp_path / "raw" / "2011_09_26" / drive / "image_03" / "data" / "0000000005.png", BGR)
    lines = f"S_rect_03: 64 48\nD_03: {'0 ' * 5}\nK_03: {'0 ' * 9}\nR_rect_03: {'0 ' * 9}\n"
    lines += "P_rect_03: 70 0 32 -33 0 71 24 0 0 0 1 0"
    put(tmp_path / "raw" / "2011_09_26" / "calib_cam_to_cam.txt", lines)
    check(open_dataset(tmp_path, "train").frame(0), 10, 11)
    assert open_dataset(tmp_path, "val") is None


def test_void(tmp_path):
    truth = depth_png(768)
    truth[0, 0] = 6 * 256  # past the scored range
    for kind, content in (("image", BGR), ("sparse_depth", depth_png(512, 8)), ("ground_truth", truth)):
        put(tmp_path / "data" / "desk0" / kind / "1552097950.2672.png", content)
    put(tmp_path / "data" / "desk0" / "K.txt", K_TEXT)
    put(tmp_path / "test_image.txt", "void_1500/data/desk0/image/1552097950.2672.png\r\n\r\n")
    check(open_dataset(tmp_path, "val").frame(0), 2, 3)


@pytest.mark.parametrize("samples", [200, 500])
def test_nyu_in_both_forms(tmp_path, samples):
    h5py, scipy_io = pytest.importorskip("h5py"), pytest.importorskip("scipy.io")
    rgb, depth = np.zeros((480, 640, 3), np.uint8), np.ones((480, 640), np.float32)
    rgb[12:14, 16:18], depth[12:14, 16:18] = (9, 8, 7), 4  # the crop's first pixel
    (tmp_path / "frames" / "val" / "official").mkdir(parents=True)
    with h5py.File(tmp_path / "frames" / "val" / "official" / "00001.h5", "w") as file:
        file["rgb"], file["depth"] = rgb.transpose(2, 0, 1), depth
    with h5py.File(tmp_path / "nyu_depth_v2_labeled.mat", "w") as file:
        file["images"], file["depths"] = np.stack([0 * rgb, rgb], -1).T, np.stack([9 * depth, depth], -1).T
    scipy_io.savemat(tmp_path / "splits.mat", {"trainNdxs": [[1]], "testNdxs": [[2]]})
    for path in (tmp_path, tmp_path / "frames"):
        frame = open_dataset(path, "val", samples).frame(0)
        assert (
            frame.truth.shape == (228, 304)
            and frame.truth[0, :2].tolist() == [4, 1]
            and tuple(frame.rgb[0, 0]) == (9, 8, 7)
        )
        assert np.count_nonzero(frame.sparse) == samples and frame.K[0, 2] == pytest.approx(154.54, abs=0.01)


def test_a_plain_folder_is_read_and_trained_on(tmp_path):
    for path, content in (("image/a.png", BGR), ("depth/a.png", depth_png(1500)), ("intrinsics.txt", K_TEXT)):
        put(tmp_path / path, content)
    check(open_dataset(tmp_path, "val").frame(0), 1.5, 1.5)
    pytest.importorskip("tensorboard")
    assert main(["train", "--family", "RDM", "--data", str(tmp_path), "--steps", "2", "-o", str(tmp_path / "w")]) == 0
