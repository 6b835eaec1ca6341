"""The dense picture, above and below the LiDAR's field, against the simulator's truth."""

import numpy as np
import pytest
from support import photograph, serve, settings_with

from dc_ros import dense_picture
from dc_ros.recordings.replay import Replay
from dc_ros.sim.drive import SimulatedDrive
from dc_ros.sim.scene import BOX, Material, Scene
from dc_ros.stream.outputs import OUTPUTS

BRICK = Material((0.45, 0.2, 0.12), texture=30, grain_m=0.03)


def test_the_ground_reaches_the_robot_walls_go_up_and_the_sky_is_infinite(encoder):
    scene = Scene()
    scene.add(BOX, (0, 0, -0.5), (200, 200, 1), Material((0.2, 0.2, 0.2)))
    scene.add(BOX, (25.5, 0, 2.5), (1, 100, 5), BRICK)
    scene.add(BOX, (10.1, 2, 1.4), (0.2, 1.5, 2.8), Material((0.05, 0.25, 0.05)))
    recording, truth = photograph(scene, np.linspace(-8, 2, 8))
    (result,) = serve(recording)
    dense = OUTPUTS["dense/image_rect"].make(result).data.view("<f4").reshape(truth.shape)
    guessed, sky, right = (
        ~serve(recording, encoder="none")[0].completion.trusted,
        np.isinf(truth),
        np.abs(truth.clip(max=1e3) / dense - 1) < 0.05,
    )
    for surface in (truth < 6, np.abs(truth - 10) < 1e-3, np.abs(truth - 25) < 1e-3):
        assert (surface & guessed).sum() > 3000 and right[surface & guessed].mean() > 0.9
    assert np.isinf(dense[sky]).mean() > 0.97 and np.isinf(dense[~sky]).mean() < 0.002
    assert np.array_equal(dense[result.depth > 0], result.depth[result.depth > 0])
    assert np.isfinite(result.completion.depth).all()


def test_a_white_room_has_no_sky():
    scene = Scene()
    scene.add(BOX, (0, 0, -0.5), (200, 200, 1), Material((0.2, 0.2, 0.2)))
    scene.add(BOX, (6, 0, 0), (0.1, 100, 100), Material((0.8, 0.8, 0.85), contrast=0))
    scene.add(BOX, (5.5, 0, 0.7), (0.5, 100, 1.4), BRICK)
    assert np.isfinite(serve(photograph(scene, np.linspace(-8, 2, 8))[0])[0].dense()).all()


def test_tracked_points_find_what_is_above_every_beam():
    scene = Scene()
    scene.add(BOX, (0, 0, -0.5), (200, 200, 1), Material())
    scene.add(BOX, (24.5, 0, 0), (1, 100, 100), BRICK._replace(contrast=0.6, grain_m=0.05))
    scene.add(BOX, (17.05, -5, 4.2), (0.1, 3, 1.8), Material(texture=16, contrast=0.5))  # a hanging sign
    simulated = SimulatedDrive(
        frames=7, speed=8, size=(640, 240), focal=440, scene=scene, elevations_deg=np.linspace(-20, 2, 16)
    )
    for result in Replay(simulated, settings_with(encoder="none")).results():
        dense = result.dense()
    truth = simulated.render(result.job.image.stamp_ns)[1]
    sign = (truth < 14) & (np.indices(truth.shape)[0] < 70)
    assert sign.sum() > 2000 and np.median(result.completion.depth[sign] / truth[sign]) > 1.3
    assert np.mean(np.abs(dense / truth - 1)[sign] < 0.1) > 0.7


def test_any_size_gives_positive_depth(completer):
    rng = np.random.default_rng(0)
    for shape in [(1, 1), (1, 300), (300, 1), (2, 3), (8, 8192), *rng.integers(5, 400, (15, 2))]:
        sparse, rgb = np.zeros(shape, np.float32), rng.integers(200, 205, (*shape, 3), np.uint8)
        sparse[rng.integers(shape[0], size=3)] = 10 ** rng.uniform(-1, 2.5)
        K = np.diag([*[rng.uniform(50, 3000)] * 2, 1])
        dense = dense_picture(rgb, sparse, K, completer.complete(rgb, sparse, K))
        assert dense.shape == tuple(shape) and dense.dtype == np.float32 and (dense > 0).all()
    with pytest.raises(ValueError, match="one size"):
        dense_picture(rgb, sparse[1:], K, completer.complete(rgb, sparse, K))
