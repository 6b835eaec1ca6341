"""Trains the encoder's head in the simulator. It needs `dc-ros prepare` and Debian's sweethome3d-furniture."""

import os
from argparse import ArgumentParser
from pathlib import Path

import torch

from dc_ros.learning.head_network import HeadNetwork, export
from dc_ros.learning.head_training import train
from dc_ros.sim import furniture
from dc_ros.vision.encoder import default_folder


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--output", type=Path, default=Path("runs/head"), help="a folder, which gets head.onnx")
    parser.add_argument("--start", type=Path, help="the head.pt of an earlier run, to go on from")
    parser.add_argument("--rate", type=float, default=3e-3, help="the greatest learning rate")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--libraries", type=Path, default=Path("/usr/share/sweethome3d/furniture"))
    parser.add_argument("--furniture", type=Path, default=Path("runs/furniture.npz"), help="made from the libraries")
    parser.add_argument("--encoder", type=Path, default=default_folder())
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--pool", type=int, default=6000, help="images to hold on the device, at 1.4 MB each")
    options = parser.parse_args()

    if not options.furniture.exists():
        furniture.digest(options.libraries, options.furniture)
    torch.manual_seed(options.seed)
    torch.set_num_threads(1)
    network, workers = HeadNetwork(), max(len(os.sched_getaffinity(0)) - 1, 1)
    if options.start:
        network.load_state_dict(torch.load(options.start, "cpu"))
    batch = 8 if options.device.type == "cpu" else 96
    places = furniture.load(options.furniture), options.encoder, options.output / "head.pt"
    train(network, *places, options.minutes, options.device, workers, batch, options.pool, options.rate, options.seed)
    export(network, options.output / "head.onnx")


if __name__ == "__main__":
    main()
