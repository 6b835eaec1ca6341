"""dc-ros check"""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from dc_ros.calibration.verdict import Verdict
from dc_ros.cli import options as shared
from dc_ros.cli.destination import Inputs
from dc_ros.evaluation.checkup import examine
from dc_ros.files import user_path
from dc_ros.recordings import pngs

ENDINGS = {
    Verdict.RIGHT: "No problem found. Start the node with:",
    Verdict.WRONG: "Once that is fixed, start the node with:",
    Verdict.UNVERIFIED: "The node will run, on a calibration that is not verified. Start it with:",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", help=shared.SOURCE_HELP)
    parser.add_argument("--output", "-o", type=user_path, default=Path("overlay.png"), help="the overlay (overlay.png)")
    shared.add_rig_options(parser)


def run(options: Namespace) -> int:
    replay = shared.replay_of(options.source, options)
    Inputs.of(options, replay.settings, options.source).check_picture(options.output)
    found = examine(replay)
    if found.overlay is not None:
        pngs.write_rgb(options.output, found.overlay)
        found.facts["overlay"] = str(options.output)
    for name, fact in found.facts.items():
        print(f"{name:15} {fact}")
    print()
    for label, lines in (("note", found.notes), ("PROBLEM", found.problems), ("NOT VERIFIED", found.doubts)):
        for line in lines:
            print(f"{label}: {line}")
    arguments = {
        **{name: topic for name, topic in replay.topics.items() if "/" not in name},
        "remap": " ".join(f"{name}:={topic}" for name, topic in replay.topics.items() if "/" in name and topic),
        "namespace": replay.namespace.lstrip("/"),
        **{role: name for name, role in replay.transform_topics.items() if name != f"{replay.namespace}/{role}"},
        "params_file": options.params_file and options.params_file.resolve(),
        "model": options.model,
    }
    words = [f"{name}:={value}" for name, value in arguments.items() if value]
    print(ENDINGS[found.verdict])
    print("  " + shlex.join(["ros2", "launch", "dc_ros", "completion.launch.py", *words]))
    return found.verdict.value
