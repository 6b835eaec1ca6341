"""A hall, and a small robot that drives through it."""

import numpy as np
from support import Recorded

from dc_ros.geometry.rigid import BODY_FROM_OPTICAL, from_euler
from dc_ros.msgs import messages
from dc_ros.sim import patterns
from dc_ros.sim.drive import SimulatedDrive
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
