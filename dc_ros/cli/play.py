"""dc-ros play"""

import os
from argparse import ArgumentParser, Namespace

from dc_ros.cli.options import SOURCE_HELP, positive
from dc_ros.recordings.recording import open_recording
from dc_ros.ros.dds_profile import profile_variables
from dc_ros.ros.main import stop_on_signals


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", help=SOURCE_HELP)
    parser.add_argument("--rate", type=positive(float), default=1.0, help="speed, where 1 is as recorded")
    parser.add_argument("--loop", action="store_true", help="play again and again")
    parser.add_argument("--laps", type=positive(int), help="play this many times")
    parser.add_argument("--clock", action="store_true", help="publish /clock")
    parser.add_argument("--wait", type=float, default=90, metavar="SECONDS", help="longest wait for subscribers (90)")


def run(options: Namespace) -> None:
    stopping = stop_on_signals()
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    from dc_ros.ros.player import Player

    recording = open_recording(options.source)
    os.environ.update(profile_variables(os.environ))
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = rclpy.create_node("dc_ros_player")
        player = Player(node, recording, clock=options.clock)
        node.get_logger().info(f"waiting up to {options.wait:g} s for subscribers to the image and the cloud")
        player.wait_until_heard(options.wait, stopping)
        node.get_logger().info(f"playing {options.source}")
        player.play(options.rate, options.laps or (None if options.loop else 1), stopping)
        if not stopping.is_set():
            player.flush()
        node.destroy_node()
    finally:
        rclpy.shutdown()
