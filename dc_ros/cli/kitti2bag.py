"""dc-ros kitti2bag"""

from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

from tqdm import tqdm

from dc_ros.cli.options import add_force, check_output, clear_bag, uninterrupted
from dc_ros.data.recording import open_recording


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("drive", help="a KITTI raw drive, such as 2011_09_26/2011_09_26_drive_0013_sync")
    parser.add_argument("output", type=Path, help="the bag's folder")
    parser.add_argument("--mcap", action="store_true", help="store as MCAP instead of SQLite")
    add_force(parser)


def run(options: Namespace) -> None:
    from dc_ros.data.bags import BagWriter

    check_output(options.output, options.force, options.drive)
    drive = open_recording(options.drive)
    clear_bag(options.output)
    total = sum(topic.messages for topic in drive.topics.values())
    with closing(BagWriter(options.output, options.mcap)) as bag:
        for record in tqdm(drive.records(drive.topics), total=total, unit="message", mininterval=1):
            with uninterrupted():
                bag.write(record)
    print(f"wrote {total} messages to {options.output}")
