"""Tracked points, on textured boards whose depth is known."""

from typing import NamedTuple

import cv2
import numpy as np
import pytest

from dc_ros.geometry.rigid import apply, from_rotation_vector, invert, rigid
from dc_ros.vision import patches, tracks, triangulation
from dc_ros.vision.tracks import Tracks
from dc_ros.world.album import Shot

SIZE, TEXELS = (320, 200), 600
K = np.array([[240, 0, 159.5], [0, 240, 99.5], [0, 0, 1]])
FORWARD, SIDEWAYS = (0, 0, 0.06), (0.04, 0, 0)


class Board(NamedTuple):
    """A square that faces the first camera."""

    centre: tuple
    side: float
    step: tuple = (0, 0, 0)  # for each frame


WALL, BOX = Board((0, 0, 4), 9), Board((0.55, 0.1, 2.2), 0.8)


def texture(blur):
    noise = cv2.GaussianBlur(np.random.default_rng(1).normal(size=(TEXELS, TEXELS)), (0, 0), blur)
    return np.clip(128 + 40 * noise / noise.std(), 0, 255).astype(np.uint8)


FINE, COARSE = texture(1.8), texture(12)


def view(pose, frame=0, boards=(WALL, BOX)):
    """The image, and its true depth. The boards are drawn in order."""
    grey, depth = np.zeros(SIZE[::-1], np.uint8), np.zeros(SIZE[::-1])
    v, u = np.indices(depth.shape)
    for board in boards:
        corner = np.add(board.centre, np.multiply(board.step, frame)) - (board.side / 2, board.side / 2, 0)
        texel = board.side / TEXELS
        onto = K @ invert(pose)[:3] @ np.array([[texel, 0, 0, 0], [0, texel, 0, 0], [*corner, 1]]).T
        covered = cv2.warpPerspective(np.ones_like(FINE), onto, SIZE, flags=cv2.INTER_NEAREST) > 0
        look = FINE if board.side > 3 else COARSE
        grey[covered] = cv2.warpPerspective(look, onto, SIZE, borderMode=cv2.BORDER_REPLICATE)[covered]
        per_u, per_v, constant = np.linalg.inv(onto)[2]
        depth[covered] = 1 / (per_u * u + per_v * v + constant)[covered]
    noisy = grey[..., None] + np.random.default_rng(frame).normal(0, 2, (*grey.shape, 1))
    return np.clip(noisy, 0, 255).astype(np.uint8).repeat(3, axis=2), depth


def line(step, count=10):
    return [rigid(np.eye(3), np.multiply(step, i)) for i in range(count)]


def drive(follower, poses, boards=(WALL, BOX), first=0, stated=None, spoil=lambda rgb, i: rgb, period_ns=10**8):
    """What the last frame gives, and its true depth."""
    for i, pose in enumerate(poses, first):
        rgb, depth = view(pose, i, boards)
        tracked = follower.follow(Shot.of(i * period_ns, spoil(rgb, i), K, stated[i] if stated else pose))
    return tracked, depth


def errors(tracked, depth):
    """Relative, against the best of the pixels around, as a point on an outline belongs to either side."""
    pixels = tracked.points @ K.T
    u, v = np.rint(pixels[:, :2] / pixels[:, 2:]).astype(int).T
    u, v, padded = u.clip(0, SIZE[0] - 1), v.clip(0, SIZE[1] - 1), np.pad(depth, 2, mode="edge")
    return np.min([np.abs(tracked.points[:, 2] / padded[v + y, u + x] - 1) for y, x in np.ndindex(5, 5)], axis=0)


def assert_right(tracked, depth, least=100):
    off = errors(tracked, depth)
    assert len(off) >= least
    assert np.median(off) < 0.015 and np.mean(off > 0.1) < 0.02 and np.mean(off < 2 * tracked.sigma) > 0.9


@pytest.mark.parametrize("step", [FORWARD, SIDEWAYS, (0, 0, -0.06)])
def test_points_lie_on_the_surfaces(step):
    tracked, depth = drive(Tracks(), line(step))
    assert_right(tracked, depth)
    assert np.sum(tracked.points[:, 2] < depth.min() + 0.1) >= 10  # on the box
    assert tracked.points.dtype == tracked.sigma.dtype == np.float32 and tracked.sigma.max() <= 0.05


def test_sway_that_the_poses_lack_is_found():
    stated, random = line(FORWARD), np.random.default_rng(0)
    assert_right(
        *drive(Tracks(), [p @ from_rotation_vector(random.normal(0, 0.004, 3)) for p in stated], stated=stated)
    )


def test_exposure_may_change():
    assert_right(*drive(Tracks(), line(FORWARD), spoil=lambda rgb, i: (rgb * (1 - 0.04 * i)).astype(np.uint8)))


def test_a_fast_camera_has_points_in_every_frame():
    follower, poses = Tracks(), line((0.015, 0, 0.01), 20)
    drive(follower, poses[:17], period_ns=33_333_333)
    for i in (17, 18, 19):
        assert_right(*drive(follower, [poses[i]], first=i, period_ns=33_333_333))


def test_a_large_image_gives_points_in_the_same_frame():
    follower, large_K = Tracks(), np.array([[1200, 0, 799.5], [0, 1200, 499.5], [0, 0, 1]])
    for i, pose in enumerate(line(SIDEWAYS, 8)):
        rgb, depth = view(pose, i)
        tracked = follower.follow(Shot.of(i * 10**8, cv2.resize(rgb, (1600, 1000)), large_K, pose))
    assert_right(tracked, depth, least=50)


@pytest.mark.parametrize("step", [(-0.05, 0, 0), (0, -0.02, 0), (0, 0, 0.1)], ids=["across", "up", "away"])
def test_what_moves_gives_no_points(step):
    tracked, depth = drive(Tracks(), line(FORWARD), (WALL, BOX._replace(step=step)))
    assert_right(tracked, depth, least=80)
    assert np.sum(tracked.points[:, 2] < 0.9 * depth.max()) <= 1


def test_points_stay_while_the_robot_stands_and_leave_with_their_thing():
    follower, poses = Tracks(), line(SIDEWAYS)
    before, _ = drive(follower, poses)
    after, depth = drive(follower, poses[-1:] * 20, first=10)
    assert_right(after, depth, least=0.9 * len(before.sigma))
    assert np.sum(after.points[:, 2] < 3) >= 10
    assert np.sum(drive(follower, poses[-1:], (WALL,), first=30)[0].points[:, 2] < 3) == 0


@pytest.mark.parametrize("turn", [0, 0.03])
def test_standing_or_turning_on_the_spot_measures_nothing(turn):
    poses, random = [from_rotation_vector((0, turn * i, 0)) for i in range(10)], np.random.default_rng(0)
    stated = [pose @ rigid(np.eye(3), random.normal(0, 0.002, 3)) for pose in poses]
    assert not len(drive(Tracks(), poses, (WALL, BOX._replace(step=(-0.03, 0, 0))), stated=stated)[0].points)


@pytest.mark.parametrize("smear", [(9, 1), (1, 9)])
def test_a_blurred_image_only_carries_the_points_along(smear):
    follower, poses = Tracks(), line(SIDEWAYS, 12)
    before, _ = drive(follower, poses[:10])
    carried, _ = drive(follower, poses[10:11], first=10, spoil=lambda rgb, i: cv2.blur(rgb, smear))
    np.testing.assert_allclose(carried.points, apply(invert(poses[10]) @ poses[9], before.points), atol=1e-3)
    assert_right(*drive(follower, poses[11:], first=11), least=0.8 * len(before.sigma))


def test_a_camera_that_goes_black_soon_has_no_points():
    follower, poses = Tracks(), line(SIDEWAYS, 11)
    assert len(drive(follower, poses[:8])[0].points)
    assert not len(drive(follower, poses[8:], first=8, spoil=lambda rgb, i: 0 * rgb)[0].points)


@pytest.mark.parametrize("change", ["gap", "back", "size", "K"])
def test_a_break_starts_it_again(change):
    follower, poses = Tracks(), line(SIDEWAYS, 8)
    first, _ = drive(follower, poses)
    rgb, stamp_ns = view(poses[-1])[0], {"gap": 20, "back": 6}.get(change, 8) * 10**8
    shot = Shot.of(stamp_ns, rgb[:-2] if change == "size" else rgb, K + (change == "K") * np.diag([1, 1, 0]), poses[-1])
    assert len(first.points) and not len(follower.follow(shot).points)
    again, _ = drive(follower, poses)
    assert np.array_equal(first.points, again.points) and np.array_equal(first.sigma, again.sigma)


@pytest.mark.parametrize("shape", [(1, 1), (2, 3000), (31, 31), (32, 32), (33, 47), (200, 320)])
@pytest.mark.parametrize("levels", [1, 256], ids=["black", "noise"])
def test_images_that_show_nothing_give_nothing(shape, levels):
    follower, random = Tracks(), np.random.default_rng(0)
    for i, pose in enumerate(line(FORWARD, 6)):
        tracked = follower.follow(Shot.of(i * 10**8, random.integers(0, levels, (*shape, 3), np.uint8), K, pose))
        assert tracked.points.shape == (0, 3) and tracked.sigma.shape == (0,)


def test_a_pose_that_jumps_leaves_no_false_points():
    poses = line(FORWARD, 16)
    stated = poses[:6] + [from_rotation_vector((0, 2, 0), (3, 0, 1)) @ pose for pose in poses[6:]]
    follower = Tracks()
    assert not len(drive(follower, poses[:7], stated=stated)[0].points)
    assert_right(*drive(follower, poses[7:], first=7, stated=stated))


def test_the_warm_up_compiles_every_kernel_in_its_only_form():
    tracks.warm_up()
    kernels = [patches.match, patches.renew, triangulation.locate, triangulation._absorb, tracks._of_nearest]
    assert all(kernel.signatures for kernel in kernels)
    drive(Tracks(), line(FORWARD, 5))
    assert all(len(kernel.signatures) == 1 for kernel in kernels)
