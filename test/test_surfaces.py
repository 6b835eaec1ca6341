"""Obstacles are published whole, and what the image contradicts is not published."""

import numpy as np
import pytest
from support import Recorded, photograph, serve
from test_obstacles import CRATE, WALL_M, hall, rings

from dc_ros.geometry.projection import points_of
from dc_ros.geometry.rigid import BODY_FROM_OPTICAL, apply, from_euler
from dc_ros.geometry.visibility import without_hidden
from dc_ros.sim import patterns
from dc_ros.sim.drive import START_NS, SimulatedDrive
from dc_ros.sim.scene import BOX, STRIPES, Material, Scene


@pytest.mark.parametrize("count", [16, 32])
def test_a_crate_before_a_wall_is_trusted_nearly_whole(count):
    shares = []
    for distance in (4, 7, 12):
        scene = hall(floor=False)
        scene.add(BOX, (distance + 0.01, 0.2, 1.1), (0.02, 1.5, 1.2), CRATE)
        recording, truth = photograph(scene, rings(count))
        shares.append(np.mean(np.abs(serve(recording)[0].depth / distance - 1)[truth < WALL_M - 1] < 0.05))
    print(f"{count} rings: share of the crate that is published {np.round(shares, 2).tolist()}")
    assert np.mean(shares) >= 0.85


def test_a_mesh_fence_is_published_at_its_own_depth_and_every_visible_return_is_too():
    scene = hall()
    scene.add(BOX, (8, 0, 1), (0.02, 12, 2), CRATE, leaf_m=0.04, density=0.4)
    recording, truth = photograph(scene, rings(16))
    (result,) = serve(recording)
    projected, fence = result.projected, np.abs(truth - 8) < 0.1
    visible = without_hidden(projected.sparse, projected.K, projected.camera_from_lidar[:3, 3])
    as_measured = np.abs(result.depth[visible > 0] / visible[visible > 0] - 1) < 0.05
    on_fence = np.abs(result.depth - 8) < 0.3
    print(f"returns published {as_measured.mean():.1%}; fence published {on_fence[fence].mean():.1%}")
    assert as_measured.mean() > 0.98 and on_fence[fence].sum() > 4 * (on_fence & (visible > 0)).sum()
    assert not ((result.depth > 9) & (result.depth < 0.9 * truth)).any()


def test_a_bar_between_two_rings_is_not_published_as_the_wall_but_paint_on_the_floor_is_floor():
    scene = Scene()
    scene.add(BOX, (9.5, 0, 0), (1, 100, 60), Material((0.5, 0.5, 0.45), contrast=0.05))
    scene.add(BOX, (0, 0, -0.5), (100, 100, 1), Material((0.1, 0.1, 0.1), (0.8, 0.8, 0.8), STRIPES, 0.8), np.pi / 2)
    scene.add(BOX, (4, 0, 1.24), (0.05, 3, 0.08), Material((0.05, 0.05, 0.5)))
    recording, truth = photograph(scene, rings(16))
    (result,) = serve(recording)
    bar, floor = (truth < 4.1) & (np.indices(truth.shape)[0] < 170), np.s_[270:335, 100:540]
    assert bar.sum() > 4000 and not (np.abs(result.projected.sparse - 4) < 0.1)[:170].any()
    assert np.mean(result.depth[bar] > 5) < 0.1
    assert np.mean(np.abs(result.depth / truth - 1)[floor] < 0.03) > 0.95


def test_one_sweep_of_a_rosette_gives_the_floor_between_its_petals_but_not_a_black_box(completer):
    scene = hall()
    drive = SimulatedDrive(
        frames=1, speed=0, scene=scene, pattern=patterns.rosette(10_000, lines=1), size=(640, 360), focal=420
    )
    (result,) = serve(drive)
    rgb, truth = drive.render(START_NS)
    floor = np.s_[200:320, 200:440]
    assert np.mean(np.abs(result.depth / truth - 1)[floor] < 0.03) > 0.8  # the petals' gaps hold paint too

    sparse, box = result.projected.sparse.copy(), np.s_[220:300, 270:370]
    rgb[box], sparse[box] = 25, 0
    assert not completer.complete(rgb, sparse, drive.K).trusted[250:270, 300:340].any()


def test_driving_up_to_a_pit_shows_it_where_one_sweep_spans_it():
    scene = Scene()
    for x, length in ((-5, 20), (26.5, 40)):
        scene.add(BOX, (x, 0, -0.5), (length, 100, 1), Material())
    scene.add(BOX, (12.5, 0, 0), (1, 100, 60), CRATE)
    for y in (-3, 4):  # something to track the motion by
        scene.add(BOX, (9, y, 1), (1, 1, 2), CRATE)
    rig = {
        "base_from_lidar": from_euler((-1.5, 0, 0.6)),
        "base_from_camera": from_euler((-1.5, 0, 0.5)) @ BODY_FROM_OPTICAL,
        "elevations_deg": rings(16),
    }
    drive = SimulatedDrive(frames=11, speed=1.5, scene=scene, size=(480, 200), focal=400, **rig)
    recording, spanning = Recorded.of(drive), []
    for seconds in (0, 2):
        result = serve(recording, memory_seconds=seconds)[-1]
        pose = drive.world_from_base(result.job.image.stamp_ns) @ drive.base_from_camera
        x, _, z = apply(pose, points_of(result.depth, drive.K)).T
        spanning.append(int(((x > 5.15) & (x < 6.35) & (np.abs(z) < 0.06)).sum()))
    print(f"pixels published as floor over the pit: {spanning[0]} from one sweep, {spanning[1]} with the memory")
    assert spanning[1] < 0.1 * spanning[0]
