"""A hall, and a small robot that drives through it."""

import numpy as np
from support import Recorded

from dc_ros.geometry.rigid import BODY_FROM_OPTICAL, from_euler
from dc_ros.msgs import messages
from dc_ros.sim import patterns
from dc_ros.sim.drive import POINT, SimulatedDrive
from dc_ros.sim.scene import BOX, CHECKS, Material, Scene

PERSON, TILES = Material((0.6, 0.1, 0.1)), Material((0.3, 0.3, 0.3), (0.5, 0.5, 0.45), CHECKS, 1.0)


def hall(furnished=True):
    """Unfurnished, it is a corridor without an end."""
    scene = Scene()
    scene.add(BOX, (0, 0, -0.5), (900, 900, 1), TILES)
    for side in (-1, 1):
        scene.add(BOX, (0, side * (7 if furnished else 2), 3), (900, 0.2, 6), TILES._replace(colour=(0.3, 0.4, 0.5)))
        if furnished:
            scene.add(BOX, (side * 16, 0, 3), (0.2, 20, 6), Material((0.5, 0.5, 0.3)))
            for x in range(-12, 14, 5):
                scene.add(BOX, (x + side, side * 5, 1), (0.8, 1.2, 2), Material((0.2, 0.4, 0.2)))
    return scene


def drive(scene, speed=0.0, frames=12, **options):
    rig = {
        "size": (320, 180),
        "focal": 220,
        "pattern": patterns.spinning(np.linspace(-15, 15, 16), 0.4),
        "base_from_lidar": from_euler((0, 0, 1.0)),
        "base_from_camera": from_euler((0, 0, 0.8)) @ BODY_FROM_OPTICAL,
    }
    return SimulatedDrive(frames=frames, speed=speed, scene=scene, **rig | options)


def recorded(simulated, odometry=True, images_from=0):
    """Rendering is most of a test's time, so early images may be left out."""
    topics = [name for name in simulated.topics if name != "/image" and (odometry or name != "/tf")]
    records = list(simulated.records(topics))
    for record in [record for record in records if record.topic == "/camera_info"][images_from:]:
        image = messages.image(record.message.header, simulated.render(record.time_ns)[0], "rgb8")
        records.append(record._replace(topic="/image", message=image))
    return Recorded(records)


def room():
    """Eight metres by six, with the origin 2 m from its back, and furniture that reaches the floor."""
    scene, wall = Scene(), Material((0.5, 0.5, 0.3))
    scene.add(BOX, (0, 0, -0.5), (900, 900, 1), TILES)
    for side in (-1, 1):
        scene.add(BOX, (2, side * 3.1, 3), (9, 0.2, 6), wall)
        scene.add(BOX, (2 + side * 4.1, 0, 3), (0.2, 7, 6), wall)
    for x, y, yaw in ((3, 1.2, 0.3), (4, -2, 0), (-1, -2, 0.8)):
        scene.add(BOX, (x, y, 0.5), (0.6, 0.8, 1), Material((0.2, 0.4, 0.2)), yaw)
    return scene


def rover(scene, roll=0.0, pitch=0.0, **options):
    """With a planar LiDAR of 360 beams. `roll` is that of the LiDAR, and `pitch` the camera's."""
    rig = {
        "size": (160, 100),
        "focal": 100,
        "pattern": patterns.spinning(np.zeros(1), 1.0),
        "base_from_lidar": from_euler((-0.04, 0, 0.19), roll, 0, np.pi / 2),
        "base_from_camera": from_euler((0.05, 0, 0.3), 0, pitch) @ BODY_FROM_OPTICAL,
    }
    return drive(scene, **rig | options)


def scanned(simulated, odometry=True, images_from=0, reach_m=12.0):
    """A rover's recording, with noisy LaserScans on /scan."""
    recording, rng, scans = recorded(simulated, odometry, images_from), np.random.default_rng(0), []
    azimuth, times_s = simulated.beams.azimuth, simulated.times_s
    for record in recording.records(["/points"]):
        rows = np.frombuffer(record.message.data, POINT)
        ranges = np.hypot(rows["x"], rows["y"]) + rng.normal(0, 0.01, len(rows))
        ranges = np.where(ranges < reach_m, ranges, np.inf).astype(np.float32)
        header = messages.header(record.time_ns + round(times_s[0] * 1e9), "lidar")
        scan = messages.laser_scan(header, azimuth[0], azimuth[1] - azimuth[0], ranges, reach_m)
        scan.time_increment = times_s[1] - times_s[0]
        scans.append(record._replace(topic="/scan", message=scan))
    return Recorded(recording.without("/points").all + scans)
