"""Nothing invented, nothing real dropped. With -s, these print the figures of docs/model.md."""

import itertools

import numpy as np
import pytest
from support import CAMERA_FROM_LIDAR, in_world, obstacles, photograph, points_in, serve, still, xyz_cloud

from dc_ros.geometry.rigid import from_euler
from dc_ros.msgs import messages
from dc_ros.msgs.clouds import decode_points
from dc_ros.sim.scene import BOX, CYLINDER, ROAD, Material, Scene
from dc_ros.stream.outputs import OUTPUTS

WALL_M = 25
CRATE = Material((0.5, 0.25, 0.1), contrast=0.15)
FLOOR = Material((0.25, 0.25, 0.25), (0.8, 0.8, 0.2), ROAD, 1.0)


def rings(count):
    return np.linspace(-15, 15, count)


def hall(floor=True):
    scene = Scene()
    scene.add(BOX, (WALL_M + 0.5, 0, 0), (1, 100, 60), Material((0.4, 0.45, 0.55), contrast=0.15))
    if floor:
        scene.add(BOX, (0, 0, -0.5), (100, 100, 1), FLOOR)
    return scene


def test_a_box_before_a_wall_has_no_veil():
    hanging, found = [], []
    offsets = [(0, 0, 0.1), (-0.3, 0, 0.4), (0, 0.5, 0), (0.3, -0.6, 0.7)]
    for distance, count, offset in itertools.product((4, 7, 12), (16, 32, 64), offsets):
        scene = hall(floor=False)
        scene.add(BOX, (distance + 0.01, 0.2, 1.1), (0.02, 1.5, 1.2), CRATE)
        recording, truth = photograph(scene, rings(count), offset)
        (result,) = serve(recording)
        hanging.append(int(((result.depth > 1.1 * distance) & (result.depth < 0.9 * WALL_M)).sum()))
        found.append(np.mean(np.abs(result.completion.depth / distance - 1)[truth < WALL_M - 1] < 0.05))
    print(f"hanging pixels {hanging}\nshare of the box found {np.round(found, 2).tolist()}")
    assert max(hanging) <= 5 and min(found) >= 0.85


@pytest.mark.parametrize("count", [16, 64])
@pytest.mark.parametrize("distance", [3, 8, 14])
def test_a_thin_pole_stays(count, distance):
    scene = hall()
    scene.add(CYLINDER, (distance, 0.4, 1), (0.1, 0.1, 2), Material((0.4, 0.45, 0.5)))
    points = in_world(obstacles(serve(photograph(scene, rings(count))[0])[0]))
    on_pole = (np.hypot(points[:, 0] - distance, points[:, 1] - 0.4) < 0.15) & (points[:, 2] > 0.15)
    assert on_pole.sum() >= 3


@pytest.mark.parametrize("height", [0.4, 1.0, 1.7])
def test_shadows_and_paint_raise_nothing_from_a_floor(height):
    scene = hall()
    for x in (1, 3.5, 6):  # out of sight, for their shadows
        scene.add(BOX, (x, 6.5, 7), (1.1, 2.5, 0.1), CRATE, yaw=x)
    points = in_world(obstacles(serve(photograph(scene, rings(16), height=height)[0])[0]), height)
    near = points[np.hypot(points[:, 0], points[:, 1]) < 10]
    print(f"camera at {height} m: {len(near)} points, the highest at {100 * near[:, 2].max():.1f} cm")
    assert len(near) > 300 and near[:, 2].max() < 0.05


def test_rays_clear_the_cells_of_an_obstacle_that_has_left():
    def cells(points):
        return set(map(tuple, np.floor(points[:, :2] / 0.05).astype(int).tolist()))

    scene = hall()
    scene.add(BOX, (4, 0.5, 0.6), (0.6, 0.6, 1.2), CRATE)
    before, after = (in_world(obstacles(serve(photograph(s, rings(32))[0])[0])) for s in (scene, hall()))
    marked = cells(before[(before[:, 2] > 0.15) & (before[:, 0] < 10)])
    wall = after[(after[:, 2] > 0.15) & (after[:, 2] < 2)]  # without the floor's help, and far past obstacles.range
    assert len(marked) > 8 and wall[:, 0].min() > 15
    assert marked <= cells((wall[:, None] * np.linspace(0, 0.25, 400)[:, None]).reshape(-1, 3))


def test_zeros_and_returns_behind_the_camera_are_no_obstacle():
    recording, _ = photograph(hall(floor=False), rings(32), (0.5, 0, 0))
    points = decode_points(recording.first("/points"))
    points[np.random.default_rng(0).random(len(points)) < 0.3] = 0
    cloud = xyz_cloud(np.vstack([points, -0.1 * points]))
    (result,) = serve(recording.edited("/points", lambda message: vars(message).update(vars(cloud))))
    assert obstacles(result)[:, 2].min() > 0.95 * WALL_M


def test_returns_beyond_the_lenss_field_are_no_obstacle():
    recording, _ = photograph(hall(floor=False), rings(32))
    calibration = messages.calibration_of(recording.first("/camera_info"))._replace(D=(-0.37, 0, 0, 0, 0))
    aside = np.c_[np.ones(200), np.linspace(1.3, 1.9, 200), np.zeros(200)]  # this lens folds them into the image
    points = np.vstack([decode_points(recording.first("/points")), aside])
    (result,) = serve(
        still(np.zeros((360, 640, 3), np.uint8), calibration, points, CAMERA_FROM_LIDAR @ from_euler((0, 0, 0.1)))
    )
    assert obstacles(result)[:, 2].min() > 0.9 * WALL_M


def test_thinning_keeps_a_point_in_every_voxel(street):
    result = serve(street, obstacles_voxel=0.25)[0]
    full, thin = points_in(OUTPUTS["points"].make(result)), obstacles(result)
    voxels = [set(map(tuple, np.floor(p[p[:, 2] < 15] / 0.25).tolist())) for p in (full, thin)]
    assert len(full) == np.isfinite(result.depth).sum() > 5 * len(thin)
    assert len(voxels[0] - voxels[1]) < 0.02 * len(voxels[0])  # rounding at a voxel's face


def test_millimetres_and_autowares_layout(street):
    result = serve(street, depth_encoding="16UC1", points_layout="xyzirc")[0]
    result.depth[0, :4] = 1.2344, 65.535, 65.54, np.nan
    assert OUTPUTS["depth/image_rect"].make(result).data.view("<u2")[:4].tolist() == [1234, 65535, 0, 0]
    cloud = OUTPUTS["obstacles"].make(result)
    assert [(f.name, f.offset, f.datatype) for f in cloud.fields[3:]] == [
        ("intensity", 12, 2),
        ("return_type", 13, 2),
        ("channel", 14, 4),
    ]
    assert cloud.point_step == 16


def test_points_carry_their_pixels_colour(street):
    result = serve(street)[0]
    packed = OUTPUTS["points"].make(result).data.view("<u4")[3::4]
    assert np.array_equal(
        np.c_[packed >> 16, packed >> 8 & 255, packed & 255], result.projected.rgb[np.isfinite(result.depth)]
    )


def test_nothing_in_range_is_a_fault_and_not_an_empty_cloud(street):
    with pytest.raises(ValueError, match=r"depth\.max_range"):
        serve(street, depth_max_range=0.5)
