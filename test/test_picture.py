"""The dense picture, above and below the LiDAR's field, against the simulator's truth."""

import numpy as np
import pytest
from support import photograph, serve
from test_history import complete, frame_of

from dc_ros import dense_picture
from dc_ros.completion.frame import Previous
from dc_ros.sim.drive import SimulatedDrive
from dc_ros.sim.scene import BOX, Material, Scene
from dc_ros.stream.outputs import OUTPUTS

BRICK = Material((0.45, 0.2, 0.12), texture=30, grain_m=0.03)


def test_the_ground_reaches_the_robot_walls_go_up_and_the_sky_is_infinite():
    scene = Scene()
    scene.add(BOX, (0, 0, -0.5), (200, 200, 1), Material((0.2, 0.2, 0.2)))
    scene.add(BOX, (25.5, 0, 2.5), (1, 100, 5), BRICK)
    scene.add(BOX, (10.1, 2, 1.4), (0.2, 1.5, 2.8), Material((0.05, 0.25, 0.05)))
    recording, truth = photograph(scene, np.linspace(-8, 2, 8))
    (result,) = serve(recording)
    dense = OUTPUTS["dense/image_rect"].make(result).data.view("<f4").reshape(truth.shape)
    guessed, sky, right = ~result.completion.trusted, np.isinf(truth), np.abs(truth.clip(max=1e3) / dense - 1) < 0.05
    for surface in (truth < 6, np.abs(truth - 10) < 1e-3, np.abs(truth - 25) < 1e-3):
        assert (surface & guessed).sum() > 3000 and right[surface & guessed].mean() > 0.9
    assert np.isinf(dense[sky]).mean() > 0.97 and np.isinf(dense[~sky]).mean() < 0.002
    assert np.array_equal(dense[~guessed], result.completion.depth[~guessed])
    assert np.isfinite(result.completion.depth).all()


def test_a_white_room_has_no_sky():
    scene = Scene()
    scene.add(BOX, (0, 0, -0.5), (200, 200, 1), Material((0.2, 0.2, 0.2)))
    scene.add(BOX, (6, 0, 0), (0.1, 100, 100), Material((0.8, 0.8, 0.85), contrast=0))
    scene.add(BOX, (5.5, 0, 0.7), (0.5, 100, 1.4), BRICK)
    assert np.isfinite(serve(photograph(scene, np.linspace(-8, 2, 8))[0])[0].dense()).all()


def test_parallax_finds_what_is_above_every_beam(completer):
    scene = Scene()
    scene.add(BOX, (0, 0, -0.5), (200, 200, 1), Material())
    scene.add(BOX, (20.5, 0, 0), (1, 100, 100), BRICK)
    scene.add(BOX, (13.05, -5, 3.6), (0.1, 3, 1.4), Material(texture=16, contrast=0.5))  # a hanging sign
    frame = frame_of(SimulatedDrive(frames=1, speed=8, size=(640, 240), focal=440, scene=scene))._replace(past=None)
    given, sign = (frame.rgb, frame.sparse, frame.K, complete(completer, frame)), np.abs(frame.truth - 13) < 1e-3
    sign[100:] = False
    assert np.mean(np.abs(dense_picture(*given, frame.previous)[sign] / 13 - 1) < 0.1) > 0.7
    assert np.median(dense_picture(*given)[sign]) == pytest.approx(20, rel=0.1)


def test_any_size_gives_positive_depth(completer):
    rng = np.random.default_rng(0)
    for shape in [(1, 1), (1, 300), (300, 1), (2, 3), (8, 8192), *rng.integers(5, 400, (15, 2))]:
        sparse, rgb = np.zeros(shape, np.float32), rng.integers(200, 205, (*shape, 3), np.uint8)
        sparse[rng.integers(shape[0], size=3)] = 10 ** rng.uniform(-1, 2.5)
        K = np.diag([*[rng.uniform(50, 3000)] * 2, 1])
        dense = dense_picture(rgb, sparse, K, completer.complete(rgb, sparse, K), Previous(rgb, np.eye(4)))
        assert dense.shape == tuple(shape) and dense.dtype == np.float32 and (dense > 0).all()
    with pytest.raises(ValueError, match="one size"):
        dense_picture(rgb, sparse[1:], K, completer.complete(rgb, sparse, K))
