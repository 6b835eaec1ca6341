"""dc-ros kitti2bag"""

from argparse import ArgumentParser, Namespace

from tqdm import tqdm

from dc_ros.cli.destination import Inputs, add_force
from dc_ros.files import user_path
from dc_ros.recordings import earlier
from dc_ros.recordings.recording import open_recording


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("drive", help="a KITTI raw drive, such as 2011_09_26/2011_09_26_drive_0013_sync")
    parser.add_argument("output", type=user_path, help="the bag's folder")
    parser.add_argument("--mcap", action="store_true", help="store as MCAP instead of SQLite")
    add_force(parser)


def run(options: Namespace) -> None:
    from dc_ros.recordings.bags import BagWriter

    destination = Inputs(options.drive).claim(options.output, options.force, earlier.converted_bag)
    drive = open_recording(options.drive)
    total = sum(topic.messages for topic in drive.topics.values())
    with tqdm(drive.records(drive.topics), total=total, unit="message", mininterval=1) as bar:
        count = destination.fill(lambda path: BagWriter(path, options.mcap), bar, f"of {total} messages")
    print(f"wrote {count} messages to {options.output}")
