"""Made-up frames through every stage, so that the first real one does not wait for the compiler."""

import numpy as np

from dc_ros.calibration import matching
from dc_ros.completion.completer import DepthCompleter
from dc_ros.completion.frame import Past, Previous
from dc_ros.completion.upright import complete_upright
from dc_ros.geometry.calibration import Calibration
from dc_ros.geometry.points import thinned
from dc_ros.geometry.projection import unproject
from dc_ros.geometry.remapping import remap
from dc_ros.geometry.rigid import BODY_FROM_OPTICAL, apply, rigid
from dc_ros.msgs import messages
from dc_ros.msgs.messages import Message
from dc_ros.stream.engine import Engine
from dc_ros.stream.outputs import LAYOUTS, OUTPUTS
from dc_ros.stream.pipeline import Pipeline
from dc_ros.stream.result import Result
from dc_ros.stream.settings import Settings
from dc_ros.vision import tracks
from dc_ros.vision.cues import cues_of
from dc_ros.vision.head import KINDS, Reading
from dc_ros.vision.keyframe import Exposure, Keyframe
from dc_ros.vision.outlook import Outlook
from dc_ros.vision.picture import CAMERA_UP
from dc_ros.vision.view import View
from dc_ros.world.album import Shot
from dc_ros.world.faces import Faces
from dc_ros.world.floor import fit_floor
from dc_ros.world.ground import Limits
from dc_ros.world.placed import Shape
from dc_ros.world.sighted import off_the_ground

INPUTS = {name: name for name in ("image", "camera_info", "points")}


def wall_frame(stamp_ns: int, width: int = 64, height: int = 48, points: int = 600) -> dict[str, Message]:
    """By input: a standing robot's messages, of a wall 10 m ahead that fills the view."""
    K = np.array([[0.8 * width, 0, width / 2], [0, 0.8 * width, height / 2], [0, 0, 1]])
    rings = min(int(np.sqrt(points / 2)), height)
    u, v = np.meshgrid(np.linspace(0, width - 1, points // rings), np.linspace(0, height - 1, rings))
    cloud = np.zeros(u.size, LAYOUTS["xyzirc"])
    cloud["x"], cloud["y"], cloud["z"] = apply(
        BODY_FROM_OPTICAL, unproject(u.ravel(), v.ravel(), np.full(1, 10.0), K)
    ).T
    header = messages.header(stamp_ns, "camera_optical")
    poses = (
        messages.transforms(stamp_ns + shift, [("odom", "base_footprint", np.eye(4))]) for shift in (-(10**8), 10**8)
    )
    return {
        "tf_static": messages.transforms(
            stamp_ns,
            [("base_footprint", "lidar", rigid(np.eye(3), (0, 0, 5))), ("lidar", "camera_optical", BODY_FROM_OPTICAL)],
        ),
        "tf": Message(messages.TF, transforms=[pose.transforms[0] for pose in poses]),
        "camera_info": messages.camera_info(header, Calibration.of((width, height), K)),
        "image": messages.image(header, np.full((height, width, 3), 128, np.uint8), "bgr8"),
        "points": messages.cloud(messages.header(stamp_ns, "lidar"), cloud),
    }


def warm_up(pipeline: Pipeline) -> None:
    values = {"depth.max_relative_sigma": 1, "memory.seconds": pipeline.settings.memory.seconds, "encoder": "none"}
    engine = Engine(Settings().updated(values), INPUTS)
    engine.pipeline.completer = pipeline.completer
    for index in range(2):
        for name, message in wall_frame((10 + index) * 10**8).items():
            engine.intake.add(name, message, index / 10)
        for job in engine.jobs_of(engine.intake.take(index / 10)):
            result = engine.pipeline(job)
    # The wall never leaves the LiDAR's field.
    faces = Faces(np.ones((1, 1), np.float32), 1, 1)
    faces.paint(result.depth)
    faces.fill(*result.completion)
    remap(result.projected.rgb, *np.zeros((2, 1, 1), np.float32))  # nor does its lens distort
    thinned(result.projected.points, 1)  # nor are its sweeps large
    fit_floor(result.projected.points, CAMERA_UP)  # nor is its floor unknown
    complete_upright(result.projected.clouds, result.projected.floor, result.projected.K, (1, 1))  # nor is it planar
    matching.warm_up()
    for output in OUTPUTS.values():
        output.make(result)
    _with_history(pipeline.completer, result.projected.rgb, result.projected.K)
    tracks.warm_up()
    _with_keyframe(engine.pipeline, result)


def _with_history(completer: DepthCompleter, rgb: np.ndarray, K: np.ndarray) -> None:
    """One low ring, and an older one above it."""
    sparse, width = np.zeros(rgb.shape[:2], np.float32), rgb.shape[1]
    sparse[-4] = 10
    past = Past(np.arange(width) + sparse.size - 8 * width, np.full(width, 10, np.float32), np.ones(width, np.float32))
    previous = Previous(rgb, rigid(np.eye(3), (1, 0, 0)))
    completer.complete(rgb, sparse, K, None, past, previous)


def _with_keyframe(pipeline: Pipeline, result: Result) -> None:
    """With a made-up reading, as there may be no encoder."""
    projected = result.projected
    shot, floor = Shot.of(0, projected.rgb, projected.K, projected.world_from_camera), projected.floor
    view, ones = View.of(shot.rgb, shot.K, floor.up), np.ones_like
    cues = cues_of(view.K, view.shape, floor, projected.points, projected.points)
    reading = Reading(ones(cues[:KINDS]), *ones(cues[:3]))
    keyframe = Keyframe.of(Exposure(*shot[:4], floor, projected.points, tracks.NO_TRACKS), view, cues, reading)
    pipeline.world.add_sighted(keyframe.sighted(), projected.present, Shape(Limits(1.0, 1.0), 1.0, None, 1.0))
    off_the_ground(projected.points, shot.world_from_camera, projected.present[0])
    outlook = Outlook(keyframe, shot, floor)
    outlook.amend(result.completion, 1.0, 1)
    outlook.floor_reach(np.eye(4), np.zeros(1))
