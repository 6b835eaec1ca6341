"""Past returns and parallax, as the completer gets them, against the simulator's truth."""

import numpy as np
import pytest
from test_golden import GUIDED

from dc_ros import DepthCompleter
from dc_ros.completion import features
from dc_ros.completion.frame import Frame, Past, Previous
from dc_ros.completion.inputs import Reader, all_codes, all_features, prepare
from dc_ros.geometry.projection import pixels_with_depth, project
from dc_ros.geometry.rigid import apply, from_euler, invert
from dc_ros.learning.variations import mirrored
from dc_ros.networks import weights
from dc_ros.sim import lidar
from dc_ros.sim.drive import PERIOD_NS, START_NS, SimulatedDrive
from dc_ros.sim.scene import BOX, Material, Scene
from dc_ros.world.album import Album, Shot

RINGS = lidar.rings(np.linspace(-22, 3, 12), 0.25, 40)


def frame_of(drive):
    """At time 0, with true poses and all of ten earlier sweeps: no memory has weeded them."""
    camera_from_world = invert(drive.base_from_camera)

    def sweep(age):
        pose = drive.world_from_base(START_NS - age * PERIOD_NS) @ drive.base_from_lidar
        points = lidar.scan(drive.world, pose, RINGS, seconds=-age / 10)
        return project(apply(camera_from_world @ pose, points), drive.K, drive.size[::-1])

    layers = [(pixels_with_depth(layer), layer) for layer in map(sweep, range(1, 11))]
    parts = [(where, layer.take(where), np.full(len(where), age / 10)) for age, (where, layer) in enumerate(layers, 1)]
    pixels, depth, age_s = map(np.concatenate, zip(*parts, strict=True))
    before = invert(drive.world_from_base(START_NS - PERIOD_NS) @ drive.base_from_camera) @ drive.base_from_camera
    previous = Previous(drive.render(START_NS - PERIOD_NS)[0], before)
    (rgb, truth), origin = drive.render(START_NS), (camera_from_world @ drive.base_from_lidar)[:3, 3]
    past = Past(pixels, depth, age_s.astype(np.float32))
    return Frame(rgb, sweep(0), drive.K, truth, origin, past=past, previous=previous)


def complete(completer, frame):
    return completer.complete(frame.rgb, frame.sparse, frame.K, frame.lidar_origin, frame.past, frame.previous)


def alone(frame):
    return frame._replace(past=None, previous=None)


def street(seed, speed=9):
    return frame_of(SimulatedDrive(seed, 1, speed, size=(640, 240), focal=440))


@pytest.fixture(scope="module")
def streets():
    return [street(seed) for seed in (1, 2, 3)]


def log_error(completer, frames):
    errors = []
    for frame in frames:
        rows = np.flatnonzero(frame.sparse.any(axis=1))
        field = np.s_[rows[0] + 12 : rows[-1]]
        errors.append(np.abs(np.log(frame.truth / complete(completer, frame).depth))[field][frame.truth[field] < 60])
    return np.concatenate(errors).mean()


@pytest.mark.parametrize("model", ["base", "tiny"])
def test_a_history_lowers_the_error(streets, model):
    completer = DepthCompleter(model)
    whole, single = (log_error(completer, frames) for frames in (streets, map(alone, streets)))
    print(f"{model}: mean log error {single:.4f} from a single frame, and {whole:.4f} with its history")
    assert whole < 0.95 * single


def test_a_standing_robot_that_repeats_its_sweep_gets_the_single_frame(completer):
    frame = street(1, speed=0)
    remembered, single = complete(completer, frame), complete(completer, alone(frame))
    assert np.mean(np.abs(remembered.depth / single.depth - 1) < 1e-3) > 0.98
    assert np.mean(remembered.trusted == single.trusted) > 0.98


def yard(velocity=(0, 0, 0)):
    """A board at 8 m before a wall at 20 m."""
    scene = Scene()
    scene.add(BOX, (0, 0, -0.5), (200, 200, 1), Material(texture=3))
    scene.add(BOX, (20.5, 0, 0), (1, 200, 200), Material(texture=14, grain_m=0.05, contrast=0.5))
    scene.at(8.05, 2.5).moving(velocity).add(BOX, (0, 0, 0.7), (0.1, 2, 1.4), Material(texture=16, contrast=0.5))
    return scene


# No memory has forgotten the trail of the one that leaves, so its limit only holds today's figure.
@pytest.mark.parametrize(("velocity", "most_stray"), [((8, 0, 0), 0.07), ((-6, 0, 0), 0.03), ((0, 3, 0), 0.03)])
def test_a_mover_keeps_its_body_and_little_of_its_trail_is_published(completer, velocity, most_stray):
    frame = frame_of(SimulatedDrive(frames=1, speed=5, size=(640, 240), focal=440, scene=yard(velocity)))
    depth, _, trusted = complete(completer, frame)
    board, right = np.abs(frame.truth - 8) < 1e-3, np.abs(depth / frame.truth - 1) < 0.05
    stray = trusted & ~right & (np.abs(depth / 8 - 1) > 0.05)  # the board may be a little too wide
    assert np.mean((trusted & right)[board]) > 0.7 and stray.sum() < most_stray * board.sum()


def test_the_true_side_of_an_edge_costs_less_even_with_a_poor_pose():
    frame = frame_of(SimulatedDrive(frames=1, speed=8, size=(640, 240), focal=440, scene=yard()))._replace(past=None)
    pose = from_euler((0.02, 0, 0.03), 0.002, -0.003, 0) @ frame.previous.previous_from_camera  # a cell off
    grid = prepare(
        frame._replace(previous=frame.previous._replace(previous_from_camera=pose)), Reader(history=True)
    ).grid
    near, far = (grid.reference * np.exp(grid.features[k]) for k in (features.NEAR, features.FAR))
    truth = frame.truth[2 * grid.top :: 2, ::2][: len(near)]
    costs = dict(zip(features.COMPARED, all_features(grid)[features.COSTS :], strict=False))
    either, on_board = (np.abs(near - 8) < 0.2) & (np.abs(far - 20) < 0.5) & grid.supported, truth < 10
    assert either.sum() > 300 and np.mean(((costs[features.NEAR] < costs[features.FAR]) == on_board)[either]) > 0.8


def test_the_bytes_hold_the_history_too(streets):
    plain, coded = (prepare(streets[0], Reader(history=True, coded=coded)).grid for coded in (False, True))
    assert np.abs(plain.history).max(axis=(1, 2)).min() > 0.4
    for corner, (down, right) in enumerate([(0, 0), (0, 1), (1, 0), (1, 1)]):
        decoded = (all_codes(coded, 2)[..., corner::4].transpose(2, 0, 1) - float(features.ZERO)) * features.STEP
        np.testing.assert_allclose(
            decoded, all_features(plain)[:, down::2, right::2].clip(-2, 1.98), atol=features.STEP
        )


@pytest.mark.parametrize("model", ["base", GUIDED, "morphological"])
def test_the_order_of_the_past_and_returns_that_are_none_do_not_matter(streets, model):
    completer, frame = DepthCompleter(model), streets[0]
    by_age = np.argsort(-frame.past.age_s, kind="stable")
    junk = [0, 5, 9, 9], [np.nan, 0, -1, np.inf], [0.0] * 4
    shuffled = Past(*(np.append(column[by_age], more) for column, more in zip(frame.past, junk, strict=True)))
    assert np.array_equal(complete(completer, frame).depth, complete(completer, frame._replace(past=shuffled)).depth)
    unfit = Past(frame.past.pixels, frame.past.depth * np.nan, frame.past.age_s)
    assert np.array_equal(*(complete(completer, alone(frame)._replace(past=past)).depth for past in (unfit, None)))
    empty, none = (frame._replace(past=past) for past in (Past([], [], []), None))
    assert np.array_equal(complete(completer, empty).depth, complete(completer, none).depth)


def test_a_model_without_history_gains_from_the_past_and_ignores_the_previous_image(streets):
    completer, single = DepthCompleter("morphological"), [frame._replace(past=None) for frame in streets]
    assert log_error(completer, streets) < log_error(completer, single)
    old, frame = DepthCompleter(GUIDED), streets[0]
    assert np.array_equal(complete(old, frame).depth, complete(old, frame._replace(previous=None)).depth)


def test_format_1_weights_saved_again_are_format_2_and_give_the_same(streets, tmp_path):
    weights.save(weights.load(GUIDED), tmp_path / "w")
    assert b'"dc_ros_format":"2"' in (tmp_path / "w").read_bytes()
    old, new = (complete(DepthCompleter(path, precision="fp32"), streets[0]) for path in (GUIDED, tmp_path / "w"))
    assert np.array_equal(old.depth, new.depth) and np.array_equal(old.sigma, new.sigma)


def test_a_bad_history_names_its_cause(completer, streets):
    frame, one = streets[0], np.ones(1)
    for history, cause in (
        ({"past": Past([frame.sparse.size], one, one)}, "flat indices"),
        ({"past": Past([-1], one, one)}, "flat indices"),
        ({"past": Past([0.5], one, one)}, "whole numbers"),
        ({"past": Past([1, 2], one, one)}, "one length"),
        ({"past": Past([1], one, one * np.nan)}, "ages"),
        ({"previous": Previous(frame.rgb[1:], np.eye(4))}, "previous image"),
        ({"previous": Previous(frame.rgb, 2 * np.eye(4))}, "previous_from_camera"),
    ):
        with pytest.raises(ValueError, match=cause):
            complete(completer, frame._replace(**history))


@pytest.mark.parametrize("model", ["base", "morphological"])
def test_any_size_and_any_history_give_finite_positive_depth(model):
    completer, rng = DepthCompleter(model), np.random.default_rng(0)
    for shape in [(1, 1), (1, 300), (300, 1), (2, 3), (8, 8192), *rng.integers(5, 400, (15, 2))]:
        sparse, images = np.zeros(shape, np.float32), rng.integers(0, 255, (2, *shape, 3), np.uint8)
        sparse.flat[rng.integers(sparse.size, size=5)] = 10 ** rng.uniform(-2, 3, 5)
        past = Past(rng.integers(sparse.size, size=500), 10 ** rng.uniform(-2, 3, 500), rng.uniform(-1, 9, 500))
        pose = from_euler(rng.normal(0, rng.choice([0, 1, 100]), 3), *rng.normal(0, rng.choice([0, 2]), 3))
        K = np.diag([*[rng.uniform(50, 3000)] * 2, 1])
        depth, sigma, _ = completer.complete(images[0], sparse, K, None, past, Previous(images[1], pose))
        assert np.isfinite(depth).all() and (depth > 0).all() and np.isfinite(sigma).all() and (sigma > 0).all()


def test_a_mirrored_frame_is_as_true_as_the_frame(completer, streets):
    flipped = mirrored(streets[0])
    assert np.array_equal(flipped.truth.take(flipped.past.pixels), streets[0].truth.take(streets[0].past.pixels))
    mismatch = [prepare(each, Reader(history=True)).grid.history[-1].mean() for each in (streets[0], flipped)]
    assert mismatch[1] == pytest.approx(mismatch[0], abs=0.05)


def test_the_earlier_images_are_old_enough_and_recent():
    def ages(stamps_ms):
        album, image = Album(), np.zeros((2, 2, 3), np.uint8)
        earlier = [album.add(Shot.of(ms * 10**6, image, np.eye(3), np.eye(4))) for ms in stamps_ms]
        return [[ms - shot.stamp_ns // 10**6 for shot in shots] for ms, shots in zip(stamps_ms, earlier, strict=True)]

    assert ages([0, 33, 66, 99]) == [[], [], [66], [99, 66]]
    assert ages([0, 100, 600, 700, 100]) == [[], [100], [], [100], []]
