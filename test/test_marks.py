"""`~/marks` and `~/scan`, against scenes whose truth is known. The LiDAR has 16 rings and 1 cm of noise."""

from dataclasses import dataclass

import numpy as np
import pytest
from support import Recorded, points_in, serve, settings_with

from dc_ros.geometry.rigid import BODY_FROM_OPTICAL, apply, from_euler, invert
from dc_ros.msgs import messages
from dc_ros.recordings.replay import Replay
from dc_ros.sim import patterns
from dc_ros.sim.drive import SimulatedDrive
from dc_ros.sim.route import Route
from dc_ros.sim.scene import BOX, CHECKS, CYLINDER, Material, Scene
from dc_ros.stream.outputs import OUTPUTS, OwnFrames

TILES, RED = Material((0.3, 0.3, 0.3), (0.5, 0.5, 0.45), CHECKS, 1.0), Material((0.6, 0.1, 0.1))
WALL_X, TEN_DEGREES = 14.0, np.radians(10)


def block(scene, x, y, z, material=RED):
    """Each of x, y and z is a range."""
    scene.add(BOX, np.mean([x, y, z], axis=1), np.ptp([x, y, z], axis=1), material)
    return scene


def yard(floor_until=WALL_X, beyond_z=0.0, wall_x=WALL_X):
    scene = block(Scene(exact=True), (-12, floor_until), (-40, 40), (-9, 0), TILES)
    block(scene, (floor_until, 40), (-40, 40), (-9, beyond_z), TILES)
    for x in (-12, wall_x):
        block(scene, (x, x + 1), (-40, 40), (-9, 9), Material((0.5, 0.5, 0.3)))
    return scene


def ramp(start, length, slope, width=80.0):
    """With level ground beyond it."""
    rise = length * np.tan(slope)
    scene = yard(start, min(rise, 0))
    centre = start + length / 2 + np.sin(slope) / 2, 0, rise / 2 - np.cos(slope) / 2
    scene.add(BOX, centre, (length / np.cos(slope), width, 1), TILES, pitch=-slope)
    return block(scene, (start + length, 40), (-width / 2, width / 2), (-9, rise), TILES)


def table(scene):
    for x, y in ((4, -0.7), (4, 0.65), (4.75, -0.7), (4.75, 0.65)):
        block(scene, (x, x + 0.05), (y, y + 0.05), (0, 0.72))
    return block(scene, (4, 4.8), (-0.7, 0.7), (0.72, 0.76))


def drive(scene, speed=0.0, frames=2, lidar=(0.6, 0.0), camera=(0.5, 0.0), **options):
    """`lidar` and `camera` are a height and a pitch in degrees."""
    lidar, camera = (from_euler((0, 0, z), pitch=np.radians(pitch)) for z, pitch in (lidar, camera))
    rig = {"size": (240, 136), "focal": 150, "pattern": patterns.spinning(np.linspace(-15, 15, 16), 0.4)}
    mounts = {"base_from_lidar": lidar, "base_from_camera": camera @ BODY_FROM_OPTICAL}
    return SimulatedDrive(frames=frames, speed=speed, scene=scene, **rig | mounts | options)


def recorded(simulated, base_link=True):
    rng = np.random.default_rng(0)

    def add_noise(cloud):
        rows = cloud.data.view([("xyz", "<f4", 3), ("rest", f"V{cloud.point_step - 12}")])["xyz"]
        rows *= 1 + rng.normal(0, 0.01, (len(rows), 1)) / np.linalg.norm(rows, axis=1, keepdims=True)

    def mount_on_lidar(message):
        pose = invert(simulated.base_from_lidar) @ simulated.base_from_camera
        message.transforms = messages.transforms(0, [("lidar", "camera_optical", pose)]).transforms

    recording = Recorded.of(simulated).edited("/points", add_noise)
    return recording if base_link else recording.without("/tf").edited("/tf_static", mount_on_lidar)


@dataclass
class Frame:
    robot_x: float
    marks: np.ndarray  # in the world
    scan: messages.Message
    world_from_scan: np.ndarray

    def lane(self, half_width=0.4):
        """The marks in the robot's way, short of the far wall."""
        return self.marks[(np.abs(self.marks[:, 1]) < half_width) & (self.marks[:, 0] < WALL_X - 1)]

    @property
    def ahead_m(self):
        return self.scan.ranges[round(-self.scan.angle_min / self.scan.angle_increment)]


def frames_of(simulated, base_link=True, **settings):
    frames, own = [], OwnFrames()
    for result in Replay(recorded(simulated, base_link), settings_with(**settings), None).results():
        pose = simulated.world_from_base(result.job.image.stamp_ns)
        if news := own.news(result, ["scan"]):
            (level,) = news.transforms
        marks, scan = (OUTPUTS[name].make(result) for name in ("marks", "scan"))
        assert (level.header.frame_id, level.child_frame_id) == (marks.header.frame_id, scan.header.frame_id)
        camera = pose @ simulated.base_from_camera
        points = apply(camera, points_in(marks).reshape(-1, 3))
        frames.append(Frame(pose[0, 3], points, scan, camera @ messages.matrix_of(level.transform)))
    assert len(frames) == simulated.frames
    return frames


@pytest.mark.parametrize("base_link", [True, False])
@pytest.mark.parametrize(("lidar_deg", "camera_deg"), [(0, 0), (0, 20), (20, 0), (25, 15)])
def test_a_box_is_marked_and_the_floor_is_not_however_the_sensors_are_pitched(lidar_deg, camera_deg, base_link):
    scene = block(yard(), (3, 3.4), (-0.3, 0.3), (0, 0.4))
    frame = frames_of(drive(scene, lidar=(0.8, lidar_deg), camera=(0.7, camera_deg)), base_link)[-1]
    near = frame.marks[frame.marks[:, 0] < 10]
    assert len(near) > 10 and np.abs(near - (3.2, 0, 0.25)).max() < 0.45
    assert frame.world_from_scan[2, 2] > np.cos(np.radians(1)) and frame.ahead_m == pytest.approx(3, abs=0.1)


@pytest.mark.parametrize("base_link", [True, False])
@pytest.mark.parametrize("behind", [True, False], ids=["all around", "ahead only"])
def test_a_wall_that_fills_the_view_is_no_ground(base_link, behind):
    options = {} if behind else {"pattern": patterns.rosette(4000, (35, 20))}
    frame = frames_of(drive(yard(wall_x=1.0), **options), base_link)[-1]
    assert frame.marks[:, 2].min() < 0.38 and np.abs(frame.marks[:, 0] - 1).max() < 0.1
    assert frame.ahead_m == pytest.approx(1, abs=0.05) and not np.isposinf(frame.scan.ranges).any()


@pytest.mark.parametrize(
    ("start", "length", "degrees", "width"), [(4, 9, 10, 80), (1, 9, 10, 80), (3, 3, 10, 1.5), (2, 4, -10, 80)]
)
def test_a_ramp_is_free(start, length, degrees, width):
    for frame in frames_of(drive(ramp(start, length, np.radians(degrees), width), speed=2.0, frames=5)):
        assert not (frame.lane()[:, 0] < 8).any() and frame.ahead_m > 7


@pytest.mark.parametrize("slope", [TEN_DEGREES, -TEN_DEGREES], ids=["up", "down"])
def test_a_ramp_stays_free_while_the_robot_takes_it_on_planar_odometry(slope):
    class Climb(Route):
        def pose(self, seconds):
            x = super().pose(seconds)[0, 3]
            rear, front = np.clip(x + np.array([-0.2, 0.2]) - 2, 0, 4) * np.tan(slope)
            return from_euler((x, 0, (rear + front) / 2), pitch=-np.arctan2(front - rear, 0.4))

    for frame in frames_of(drive(ramp(2, 4, slope), frames=36, route=Climb(2.0), odometry=Route(2.0))):
        assert not len(frame.lane()), frame.robot_x


def test_a_box_on_a_ramp_is_marked():
    scene = block(ramp(2, 9, TEN_DEGREES), (4, 4.3), (-0.3, 0.3), (0, 2 * np.tan(TEN_DEGREES) + 0.35))
    lane = frames_of(drive(scene))[-1].lane()
    assert len(lane) > 5 and np.abs(lane[:, 0] - 4.15).max() < 0.3


def test_a_low_box_is_marked_all_the_way_and_while_the_robot_waits_before_it():
    scene = block(yard(), (5, 5.3), (-0.15, 0.15), (0, 0.3))
    route = Route(speed=(2, 2, 0), at_s=(0, 2.1, 2.5))
    frames = frames_of(drive(scene, frames=32, route=route), memory_seconds=0.3)
    for frame in frames[next(i for i, frame in enumerate(frames) if len(frame.lane())) :]:
        assert np.abs(frame.lane()[:, 0] - 5.15).max() < 0.3
        assert frame.ahead_m == pytest.approx(5 - frame.robot_x, abs=0.15)
    assert len(frames[4].lane()) and frames[-1].robot_x > 4.5


def test_the_floor_is_found_before_a_drop_and_a_ramp_by_a_lidar_that_only_looks_ahead():
    ahead_only = {"pattern": patterns.rosette(6000, (35, 16))}
    assert frames_of(drive(yard(3.0, -0.6), **ahead_only), False)[-1].ahead_m == pytest.approx(2.8, abs=0.35)
    assert frames_of(drive(ramp(3, 9, TEN_DEGREES), **ahead_only), False)[-1].ahead_m > 10


@pytest.mark.parametrize("depth", [0.3, 1.0])
def test_a_drop_is_marked_at_its_edge_until_the_robot_is_there(depth):
    for frame in frames_of(drive(yard(4.0, -depth), speed=1.5, frames=24)):
        assert frame.ahead_m == pytest.approx(4 - frame.robot_x, abs=0.55)
    assert frame.ahead_m == pytest.approx(4 - frame.robot_x, abs=0.2)


def test_a_pit_is_marked():
    scene = block(yard(3.0, -1.0), (4.5, 40), (-40, 40), (-1, 0), TILES)
    assert frames_of(drive(scene))[-1].ahead_m == pytest.approx(2.8, abs=0.3)


def test_a_table_top_is_marked_and_one_that_the_robot_fits_under_is_not_in_the_scan():
    simulated = drive(table(yard()), speed=2.0, frames=18)
    for frame in frames_of(simulated)[8:]:
        assert frame.ahead_m == pytest.approx(4 - frame.robot_x, abs=0.25)
    frame = frames_of(drive(table(yard()), lidar=(0.5, 0)), scan_max_height=0.6)[-1]
    assert len(frame.lane()) and frame.ahead_m > 10


@pytest.mark.parametrize(("x", "speed"), [(1.2, 0.0), (4.0, 0.0), (4.0, 1.0)])
def test_someone_who_walks_away_leaves_no_mark(x, speed):
    scene = yard()
    scene.at(x, 0).moving((0, 1.4, 0), starts_s=0.2).add(CYLINDER, (0, 0, 0.85), (0.45, 0.45, 1.7), RED)
    frames = frames_of(drive(scene, speed, frames=10))
    assert len(frames[1].lane()) > 20 and not len(frames[-1].lane()) and frames[-1].ahead_m > 10


def test_the_robots_own_deck_is_not_the_floor_and_leaves_no_trail():
    scene = block(yard(), (5, 5.4), (-0.3, 0.3), (0, 0.9))
    scene.at(0, 0).moving((2, 0, 0)).add(BOX, (0.3, 0, 0.4), (2.0, 1.0, 0.8), RED)
    frame = frames_of(drive(scene, 2.0, frames=10, lidar=(1.0, 0), camera=(1.0, 0)), base_link=False)[-1]
    x = frame.lane()[:, 0]
    on_robot, on_box = np.abs(x - frame.robot_x - 0.6) < 0.9, np.abs(x - 5.2) < 0.4
    assert on_robot.any() and on_box.any() and (on_robot | on_box).all()


def test_a_return_that_the_camera_cannot_see_is_marked():
    scene = block(block(yard(), (2, 2.1), (-1, 1), (0, 0.7)), (4, 4.3), (-0.3, 0.3), (0, 0.8))
    lane = frames_of(drive(scene, lidar=(1.0, 0), camera=(0.3, 0)))[-1].lane()
    assert (np.abs(lane[:, 0] - 4) < 0.05).sum() > 10


def test_a_mark_beyond_the_greatest_range_does_not_call_an_unseen_way_free():
    later = iter([False, True])

    def black_floor_ahead(cloud):
        rows = cloud.data.view([("xyz", "<f4", 3), ("rest", f"V{cloud.point_step - 12}")])["xyz"]
        rows[(rows[:, 2] < -0.1) & (np.abs(rows[:, 1]) < 0.2 * rows[:, 0]) & next(later)] = np.nan

    simulated = drive(block(yard(), (3.5, 4), (-0.5, 0.5), (0, 1.5)))
    result = serve(Recorded.of(simulated).edited("/points", black_floor_ahead), depth_max_range=3.0, encoder="none")[-1]
    scan = OUTPUTS["scan"].make(result)
    ahead, aside = (scan.ranges[round((angle - scan.angle_min) / scan.angle_increment)] for angle in (0, 0.5))
    assert np.isnan(ahead) and aside == np.inf


def test_the_least_height_is_a_setting():
    simulated = drive(block(yard(), (2, 2.3), (-0.3, 0.3), (0, 0.12)))
    assert [len(frames_of(simulated, marks_min_height=least)[-1].lane()) > 0 for least in (0.05, 0.15)] == [True, False]


def test_open_ground_gives_no_marks_and_a_clear_scan_and_a_frame_that_fails_gives_nothing():
    simulated = drive(block(Scene(), (-90, 90), (-90, 90), (-1, 0), TILES))
    frame = frames_of(simulated)[-1]
    assert not len(frame.marks) and np.isposinf(frame.scan.ranges).all()
    blind = recorded(simulated).edited("/points", lambda cloud: cloud.data.fill(0))
    with pytest.raises(ValueError, match="returns"):
        next(iter(Replay(blind, settings_with(), None).results()))
