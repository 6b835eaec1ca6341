"""dc-ros calibrate"""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np
import yaml

from dc_ros.calibration.placement import ROTATION, TIME, TRANSLATION
from dc_ros.cli import options as shared
from dc_ros.cli.destination import Inputs, add_force
from dc_ros.evaluation.calibrating import Calibrated, calibrate
from dc_ros.files import replacing, user_path
from dc_ros.geometry.rigid import invert
from dc_ros.recordings import pngs
from dc_ros.recordings.replay import Replay
from dc_ros.rig.sensors import extrinsics_text

HEADING = "# Written by dc-ros calibrate.\n"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", help=shared.SOURCE_HELP)
    parser.add_argument(
        "--output",
        "-o",
        type=user_path,
        required=True,
        metavar="FILE",
        help="the parameter file; a picture goes beside it",
    )
    add_force(parser)
    shared.add_rig_options(parser, model=False)


def run(options: Namespace) -> int:
    whole = shared.replay_of(options.source, options)
    settings, output, picture = whole.settings, options.output, options.output.with_name(f"{options.output.stem}.png")
    if output.suffix.lower() not in (".yaml", ".yml"):
        raise ValueError(f"{output} must end in .yaml")
    inputs = Inputs.of(options, settings, options.source)
    destination = inputs.claim(output, options.force, _earlier)
    inputs.check_picture(picture)

    # What was set stays set, so that the one file serves the node, even after --camera.
    parameters, results = shared.all_set(whole, options), {}
    for name, camera in whole.intake.cameras.items():
        own = (settings.with_only(name) if name else settings).updated(
            {"memory.seconds": 0.0, "sync.trigger": "points"}
        )
        if camera.input.topic:
            results[name] = result = calibrate(Replay(whole.recording, own, whole.topics, whole.namespace))
            parameters[f"{name or 'lidar'}.extrinsics"] = extrinsics_text(result.mount)
            parameters[f"{name or 'camera'}.time_offset"] = round(float(result.time_offset_s), 4)
            print("\n".join([f"camera {name}"] * bool(name) + _report(result)), end="\n\n")

    with replacing(destination.path) as temporary:
        content = {"/**": {"ros__parameters": parameters}}
        temporary.write_text(HEADING + yaml.safe_dump(content, sort_keys=False, width=1000))
    width = max(result.picture.shape[1] for result in results.values())
    padded = [np.pad(each.picture, ((0, 0), (0, width - each.picture.shape[1]), (0, 0))) for each in results.values()]
    pngs.write_rgb(picture, np.vstack(padded))
    print(f"Wrote {output}, and {picture} with the returns before and after. Start the node with")
    print("  " + shlex.quote(f"params_file:={output.resolve()}"))
    return 0


def _earlier(path: Path) -> list[Path]:
    if not (path.is_file() and path.read_bytes().startswith(HEADING.encode())):
        raise ValueError(f"{path} was not written by dc-ros calibrate; choose another output")
    return [path]


def _report(result: Calibrated) -> list[str]:
    found = result.found
    change, spread = found.placement.change_from(result.given or found.start), 2 * found.sigma
    rows = [
        *((f"rotation about {axis}", i, 180 / np.pi, "degrees", 2) for i, axis in enumerate("xyz", ROTATION.start)),
        *((f"translation in {axis}", i, 100, "cm", 1) for i, axis in enumerate("xyz", TRANSLATION.start)),
        ("time offset", TIME, 1000, "ms", 1),
    ]
    lines = [
        f"Change from {'the given calibration' if result.given else 'the nearest axis-aligned mounting'}, "
        f"in the camera's frame (x right, y down, z ahead), with 95 % bounds, from {found.pairs} pairs of images:"
    ]
    for name, i, unit, unit_name, digits in rows:
        value = f"{unit * change[i]:+8.{digits}f} ± {unit * spread[i]:.{digits}f} {unit_name}"
        lines.append(f"  {name:17} {value if found.free[i] else '    left alone'}")
    if not all(found.free[i] for _, i, *_ in rows):
        lines.append(
            "What is left alone agrees with the recording, or cannot be seen in it. "
            "The bounds assume that it is right.\n"
            "Turns both ways and changes of speed, among near things, show the translation and the time offset."
        )
    job, values = result.job, extrinsics_text(invert(result.mount)).split()
    words = [
        word
        for pair in zip(("--x", "--y", "--z", "--qx", "--qy", "--qz", "--qw"), values, strict=True)
        for word in pair
    ]
    frames = ["--frame-id", job.sweep.frame, "--child-frame-id", job.mount.frame]
    command = shlex.join(["ros2", "run", "tf2_ros", "static_transform_publisher", *words, *frames])
    return [*lines, "The same extrinsics for TF, in place of the camera's present transform:", f"  {command}"]
