import cv2
import numpy as np
import pytest
from scipy.linalg import expm
from scipy.spatial.transform import Rotation, Slerp

from dc_ros.geometry import motion, rigid
from dc_ros.geometry.lens import Lens, Rectifier
from dc_ros.geometry.projection import points_of, project
from dc_ros.geometry.rings import find_rings
from dc_ros.geometry.tree import NotConnectedError, NotCoveredError, TransformTree
from dc_ros.geometry.visibility import without_hidden
from dc_ros.sim import lidar

K = np.array([[500.0, 0, 320], [0, 500, 240], [0, 0, 1]])


def random_pose(rng):
    return rigid.rigid(Rotation.from_quat(rng.normal(size=4)).as_matrix(), rng.normal(size=3))


def test_rotations_agree_with_scipy():
    rng = np.random.default_rng(0)
    half_turns = [rigid.rigid(Rotation.from_rotvec(np.pi * axis).as_matrix()) for axis in np.eye(3)]
    for pose in [*half_turns, np.eye(4), *(random_pose(rng) for _ in range(100))]:
        other, share, angles = random_pose(rng), rng.random(), rng.uniform(-3, 3, 3)
        assert np.allclose(Rotation.from_quat(rigid.to_quaternion(pose)).as_matrix(), pose[:3, :3])
        assert np.allclose(rigid.from_quaternion(pose[:3, 3], Rotation.from_matrix(pose[:3, :3]).as_quat()), pose)
        assert np.allclose(rigid.from_euler((0, 0, 0), *angles)[:3, :3], Rotation.from_euler("xyz", angles).as_matrix())
        between = Slerp([0, 1], Rotation.from_matrix([pose[:3, :3], other[:3, :3]]))(share)
        assert np.allclose(rigid.interpolate(pose, other, share)[:3, :3], between.as_matrix())
        assert np.allclose(rigid.invert(pose), np.linalg.inv(pose))


def test_projection_rounds_and_keeps_the_nearest():
    points = np.random.default_rng(1).uniform((-8, -6, -10), (8, 6, 10), (20_000, 3)).astype(np.float32)
    expected = np.zeros((48, 64), np.float32)
    ahead = points[points[:, 2] > 0.01].astype(np.float64)
    small = np.diag([0.1, 0.1, 1]) @ K
    pixels = np.rint(cv2.projectPoints(ahead, np.zeros(3), np.zeros(3), small, None)[0].reshape(-1, 2)).astype(int)
    for z, (u, v) in sorted(zip(ahead[:, 2], pixels.tolist(), strict=True), reverse=True):
        if 0 <= u < 64 and 0 <= v < 48:
            expected[v, u] = z
    points = np.vstack([points, np.full((1, 3), np.nan), np.full((1, 3), np.inf), [[0, 0, np.inf]]])
    assert np.array_equal(project(points, small, (48, 64)), expected)
    assert np.array_equal(project(points_of(expected, small), small, (48, 64)), expected)


def test_motion_is_the_exponential_of_the_twist():
    rng = np.random.default_rng(2)
    for _ in range(20):
        twist, points = rng.normal(0, [10] * 3 + [0.7] * 3), rng.normal(0, 20, (5, 3))
        matrix = np.zeros((4, 4))
        matrix[:3, :3], matrix[:3, 3] = np.cross(np.eye(3), twist[3:]), twist[:3]
        start, seconds = random_pose(rng), rng.uniform(-0.1, 0.1, 5)
        assert np.allclose(motion.twist_between(start, start @ expm(0.05 * matrix), 0.05), twist, atol=1e-3)
        expected = [rigid.apply(start @ expm(t * matrix), p) for t, p in zip(seconds, points, strict=True)]
        assert np.allclose(motion.to_camera(points, start, twist, seconds), expected, atol=5e-3)


def test_tree_chains_interpolates_and_never_extrapolates():
    tree = TransformTree()
    tree.add("base", "lidar", rigid.from_euler((1, 0, 0)))
    tree.add("odom", "base", rigid.from_euler((4, 0, 0), yaw=np.pi), 200)
    tree.add("odom", "base", np.eye(4), 100)  # late
    assert np.allclose(np.abs(tree.lookup("odom", "lidar", 150)[:3, 3]), (2, 1, 0))
    with pytest.raises(NotCoveredError, match="'odom' to 'base'"):
        tree.lookup("odom", "lidar", 201)
    with pytest.raises(NotConnectedError, match="'lidar' to 'camera'"):
        tree.lookup("camera", "lidar", 150)


def test_a_jump_back_forgets_poses_and_keeps_mounts():
    tree = TransformTree()
    tree.add("base", "lidar", rigid.from_euler((1, 0, 0)))
    for stamp in (5 * 10**9, 6 * 10**9, 10**9, 11 * 10**8):
        tree.add("odom", "base", np.eye(4), stamp)
    assert tree.lookup("odom", "lidar", 10**9)[0, 3] == tree.lookup("odom", "lidar", 6 * 10**9)[0, 3] == 1
    tree.add("odom", "base", np.eye(4), 2 * 10**9)
    with pytest.raises(NotCoveredError):
        tree.lookup("odom", "lidar", 5 * 10**9)


@pytest.mark.parametrize("seed", range(20))
def test_one_stray_sample_neither_discards_nor_bends_the_history(seed):
    rng, tree, start = np.random.default_rng(seed), TransformTree(), 100 * 10**9
    when, stray_ns = rng.integers(20, 50), int(rng.choice([1, start - 3 * 10**9, start + 10**7, start + 10**11]))
    for step in range(50):
        tree.add("odom", "base", rigid.from_euler((step**2 / 1000, 0, 0)), start + step * 2 * 10**7)
        if step == when:
            tree.add("odom", "base", rigid.from_euler((50, 0, 0)), stray_ns)
            with pytest.raises(ValueError, match="no stamp"):
                tree.add("odom", "base", np.eye(4), 0)
        for back in (0.5, 7.5) if step > 7 else ():
            pose = tree.lookup("odom", "base", start + int((step - back) * 2 * 10**7))
            assert pose[0, 3] == pytest.approx((step - back) ** 2 / 1000, abs=1e-3)


@pytest.mark.parametrize("rate_hz", [10, 50, 200])
def test_a_jump_is_told_from_hard_driving_with_jittered_stamps(rate_hz):
    rng = np.random.default_rng(rate_hz)
    for jump in (np.eye(4), rigid.from_euler((0, 0.7, 0)), rigid.from_euler((0, 0, 0), yaw=np.pi)):
        tree = TransformTree()
        for t in np.arange(1, 3, 1 / rate_hz):
            pose = rigid.from_euler((4 * t**2 + rng.normal(0, 0.003), 0, 0), yaw=np.sin(2 * t))
            tree.add("odom", "base", pose @ jump if t > 2.001 else pose, int((t + rng.normal(0, 0.001)) * 1e9))
        found = tree.jump_within("odom", "base", 11 * 10**8, 28 * 10**8)
        assert found is None if np.array_equal(jump, np.eye(4)) else abs(found - 2e9) < 5e6


def test_moving_frames_that_fall_silent_are_forgotten():
    tree = TransformTree()
    tree.add("base", "lidar", np.eye(4))
    for second in range(1, 100):
        tree.add("lidar", f"track{second}", np.eye(4), second * 10**9, second)
        tree.forget_silent(second)
    assert tree.ancestors("track80") == ["track80"] and tree.ancestors("track95") == ["track95", "lidar", "base"]


def test_a_cycle_in_tf_does_not_hang():
    tree = TransformTree()
    tree.add("a", "b", np.eye(4))
    tree.add("b", "a", np.eye(4))
    with pytest.raises(NotConnectedError):
        tree.lookup("a", "c", 0)


def test_past_the_fold_of_a_polynomial_nothing_is_seen():
    # r (1 - 0.3 r^2) turns back at r = 1 / sqrt(0.9), which is 105 pixels at this focal length.
    wide = np.array([[100.0, 0, 320], [0, 100, 240], [0, 0, 1]])
    seen = Rectifier(Lens(wide, "plumb_bob", (-0.3, 0, 0, 0, 0)), (640, 480), wide, np.eye(3)).seen
    assert seen[240, 320 + 103] and not seen[240, 320 + 108 :].any()


def test_returns_behind_a_box_go_and_grazing_ground_stays():
    rays = rigid.apply(
        rigid.invert(rigid.BODY_FROM_OPTICAL), lidar.rings(np.linspace(-20, 10, 48), 0.2, 30).directions()
    )
    origin = np.array([0.3, -0.6, 0])
    on_box = origin + rays * (5 / rays[:, 2:])
    hit = (np.abs(on_box[:, :2]) < 0.5).all(axis=1, keepdims=True)
    sparse = project(np.where(hit, on_box, origin + rays * (20 / rays[:, 2:])), K, (480, 640))
    inside = np.s_[240 - 42 : 240 + 42, 320 - 45 : 320 + 45]  # the box spans 50 pixels each way
    visible = without_hidden(sparse, K, origin)
    assert (sparse[inside] > 10).sum() > 150 and (visible[inside] > 10).sum() == 0
    visible[240 - 52 : 240 + 53, 320 - 52 : 320 + 53] = sparse[240 - 52 : 240 + 53, 320 - 52 : 320 + 53]
    assert np.array_equal(visible, sparse)

    down = rays[rays[:, 1] > 0.01]
    ground = project(origin + down * (1.1 / down[:, 1:2]), K, (480, 640))
    assert np.array_equal(without_hidden(ground, K, origin), ground)


def test_rings_are_found_in_a_shuffled_cloud_and_not_in_a_rosette():
    rng = np.random.default_rng(3)
    beams = lidar.rings(np.linspace(15, -15, 16), 0.4)
    order = rng.permutation(len(beams.ring))
    points = (beams.directions() * rng.uniform(2, 30, (len(order), 1)))[order]
    assert np.array_equal(find_rings(points), beams.ring[order])
    assert find_rings(10 * lidar.rosette(rng, 20_000, 35, 1.0).directions()) is None


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (2, 2), (37, 101)])
def test_remapping_is_bilinear_and_black_where_unseen(shape):
    from scipy.ndimage import map_coordinates

    from dc_ros.geometry.remapping import remap

    rng = np.random.default_rng(0)
    rgb = rng.integers(0, 256, (*shape, 3), np.uint8)[:, ::-1]
    v, u = (rng.uniform(-0.5, side - 0.5, (20, 150)).astype(np.float32) for side in shape)
    u[3], u[0, 0], v[0, 0] = -9, shape[1] - 1, shape[0] - 1
    expected = np.dstack([map_coordinates(rgb[..., c], (v, u), float, order=1, mode="nearest") for c in range(3)])
    expected[3] = 0
    assert np.abs(remap(rgb, u, v, threads=2) - expected).max() < 0.51
