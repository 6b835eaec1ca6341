"""Poses beside the frames, and maps. With -s, these print the figures of docs/maps.md."""

import json

import cv2
import numpy as np
import pytest
from halls import PERSON, drive, hall, recorded
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation
from support import Recorded

from dc_ros.cli import main
from dc_ros.geometry.projection import points_of
from dc_ros.geometry.rigid import BODY_FROM_OPTICAL, apply, invert
from dc_ros.sim import patterns
from dc_ros.sim.drive import SimulatedDrive
from dc_ros.sim.scene import CYLINDER
from dc_ros.world.atlas import Atlas

pytest.importorskip("rosbags")


def read_ply(path):
    header, _, body = path.read_bytes().partition(b"end_header\n")
    return np.frombuffer(body, [("xyz", "<f8" if b"double" in header else "<f4", 3), ("rgb", "u1", 3)])


@pytest.mark.parametrize("odometry", [True, False])
def test_frames_come_with_poses_that_put_the_wall_where_it_is(tmp_path, odometry):
    simulated = drive(hall(), 2, 6, turn=0.3)
    words = [
        "run",
        recorded(simulated, odometry).save(tmp_path / "bag"),
        "--format",
        "png",
        "-o",
        str(tmp_path / "out"),
    ]
    assert main(words) == 0 == main([*words, "--force"])
    rows = np.loadtxt(tmp_path / "out" / "trajectory.txt")
    truth = [simulated.world_from_base(round(stamp * 1e9)) @ simulated.base_from_camera for stamp in rows[:, 0]]
    assert np.linalg.norm(rows[-1, 1:4] - rows[1, 1:4]) == pytest.approx(0.8, abs=0.02)
    turned = Rotation.from_quat(rows[1, 4:]).inv() * Rotation.from_quat(rows[-1, 4:])
    assert np.allclose(turned.as_matrix(), (invert(truth[1]) @ truth[-1])[:3, :3], atol=0.005)

    # As nerfstudio reads it: y up, z backward, and pixel centres at half numbers.
    transforms = json.loads((tmp_path / "out" / "transforms.json").read_text())
    last = transforms["frames"][-1]
    depth = cv2.imread(str(tmp_path / "out" / last["depth_file_path"]), -1)[50, 180] / 256
    ray = [(180.5 - transforms["cx"]) / transforms["fl_x"], (transforms["cy"] - 50.5) / transforms["fl_y"], -1]
    assert cv2.imread(str(tmp_path / "out" / last["file_path"])).shape == (transforms["h"], transforms["w"], 3)
    assert apply(np.array(last["transform_matrix"]), depth * np.array(ray))[0] == pytest.approx(15.9, abs=0.25)


def test_a_first_sweep_that_matches_nothing_does_not_end_the_trajectory(tmp_path, caplog):
    scales = iter([0.3, *[1] * 7])

    def shrink(cloud):
        cloud.data.view([("xyz", "<f4", 3), ("rest", f"V{cloud.point_step - 12}")])["xyz"] *= next(scales)

    bag = recorded(drive(hall(), 1, 8), odometry=False).edited("/points", shrink).save(tmp_path / "bag")
    assert main(["run", bag, "--format", "png", "-o", str(tmp_path / "out")]) == 0 and "no pose" in caplog.text
    rows = np.loadtxt(tmp_path / "out" / "trajectory.txt")
    assert len(rows) >= 5 and np.linalg.norm(rows[-1, 1:4] - rows[-5, 1:4]) == pytest.approx(0.4, abs=0.03)
    assert main(["run", bag, "--format", "map", "-o", str(tmp_path / "map.ply")]) == 0


def test_someone_elses_poses_are_not_replaced(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "transforms.json").write_text("{}")
    (tmp_path / "scan.ply").write_text("ply\n")
    bag = recorded(drive(hall(), frames=1)).save(tmp_path / "bag")
    assert main(["run", bag, "--format", "ply", "-o", str(tmp_path / "out"), "--force"]) == 1
    assert main(["run", bag, "--format", "map", "-o", str(tmp_path / "scan.ply"), "--force"]) == 1


def test_the_map_of_a_street_is_true_and_more_complete_than_its_sweeps(tmp_path):
    lidar = patterns.spinning(np.linspace(-15, 15, 16), 0.3)
    simulated = SimulatedDrive(seed=3, frames=30, speed=6, size=(480, 200), focal=380, pattern=lidar)
    recording = Recorded.of(simulated)
    assert main(["run", recording.save(tmp_path / "bag"), "--format", "map", "-o", str(tmp_path / "map.ply")]) == 0
    ours = read_ply(tmp_path / "map.ply")["xyz"]

    fine, surface, raw = SimulatedDrive(seed=3, frames=30, speed=6, size=(1200, 500), focal=950), [], []
    for record in list(recording.records(["/image"]))[2::9]:
        pose, rays = (
            fine.world_from_base(record.time_ns) @ fine.base_from_camera,
            points_of(np.ones((500, 1200)), fine.K),
        )
        distance = fine.world.cast(pose[:3, 3], rays @ pose[:3, :3].T).distance
        surface.append(apply(pose, (rays * distance[:, None])[distance < 12]))
    for record in recording.records(["/points"]):
        rows = simulated.sweep(record.time_ns)
        rows = rows[rows["x"] > 0]
        places = np.c_[rows["x"] + 6 * rows["time"], rows["y"], rows["z"]]
        raw.append(apply(simulated.world_from_base(record.time_ns) @ simulated.base_from_lidar, places))
    surface = np.unique(np.round(np.vstack(surface) / 0.05), axis=0)[::7] * 0.05
    complete = [
        np.mean(cKDTree(each).query(surface, distance_upper_bound=0.1)[0] < 0.1) for each in (ours, np.vstack(raw))
    ]

    # A point is within 5 cm of the truth if a ray through it, from 5 cm away on some side, meets a surface.
    sample, sides = ours[::10], np.vstack([np.eye(3), -np.eye(3)])
    true = np.any([fine.world.cast(sample + 0.05 * side, 0 * sample - side, 0.1).solid >= 0 for side in sides], axis=0)
    print(
        f"{len(ours)} points, {true.mean():.1%} within 5 cm; complete {complete[0]:.1%}, the sweeps {complete[1]:.1%}"
    )
    assert true.mean() >= 0.9 and complete[0] > complete[1]


def test_someone_who_crosses_is_not_in_the_map_and_no_odometry_is_needed(tmp_path):
    scene = hall()
    scene.at(6, -1.5).moving((0, 1.4, 0)).add(CYLINDER, (0, 0, 0.9), (0.45, 0.45, 1.8), PERSON)
    bag = recorded(drive(scene, 1, 20), odometry=False).save(tmp_path / "bag")
    assert main(["run", bag, "--format", "map", "-o", str(tmp_path / "map.ply")]) == 0
    x, y, z = read_ply(tmp_path / "map.ply")["xyz"].T  # from the LiDAR's first place, a metre above the floor
    assert (x > 15).sum() > 5000 and ((np.abs(x - 6) < 1) & (np.abs(y) < 2) & (z > -0.85)).sum() < 30


def test_a_map_without_poses_ends_with_the_reason(tmp_path, caplog):
    bag = recorded(drive(hall(furnished=False), 2, 6), odometry=False).save(tmp_path / "bag")
    assert main(["run", bag, "--format", "map", "-o", str(tmp_path / "map.ply")]) == 1 and "no pose" in caplog.text


def test_seeing_a_wall_again_weights_it_by_sigma_and_takes_no_memory():
    voxels, K, pose = Atlas(), np.array([[60.0, 0, 32], [0, 60, 24], [0, 0, 1]]), np.eye(4)
    pose[:3, 3] = 456_789, 5_432_109, 0
    sizes = []
    for index in range(20):
        depth, sigma = (np.full((48, 64), value, np.float32) for value in ((2.01, 0.01), (2.04, 0.02))[index % 2])
        voxels.add("", index / 10, depth, 0 * depth, sigma, np.zeros((48, 64, 3), np.uint8), K, pose, BODY_FROM_OPTICAL)
        sizes.append(len(voxels.cloud()[0]))
    points = voxels.cloud()[0]
    assert sizes[-1] == sizes[1] and np.median(points[:, 0]) - 456_789 == pytest.approx((4 * 2.01 + 2.04) / 5, abs=1e-3)
