"""DepthCompleter: check the input, pre-fill, run the network, and decide what to trust."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dc_ros.completion.checks import checked_frame, checked_past, checked_previous
from dc_ros.completion.frame import Frame, Past, Previous
from dc_ros.completion.inputs import prepare
from dc_ros.completion.loading import load_network
from dc_ros.completion.pixels import Completion, to_pixels
from dc_ros.completion.surfaces import commit
from dc_ros.limits import MAX_RELATIVE_SIGMA
from dc_ros.stopwatch import Stopwatch

if TYPE_CHECKING:
    from torch import nn


class DepthCompleter:
    """Completes sparse depth.

    `model` is "base", "tiny", "morphological", a weights file, an exported .onnx file or a torch module. With `device`
    and `precision` "auto", base, tiny and weights of their kind run on the CPU in int8, without torch. A pixel is
    trusted where the LiDAR supports it and sigma is at most `max_relative_sigma` of its depth.
    """

    def __init__(
        self,
        model: "str | Path | nn.Module" = "base",
        device: str = "auto",
        threads: int = 2,
        precision: str = "auto",
        max_relative_sigma: float = MAX_RELATIVE_SIGMA,
    ) -> None:
        if threads < 1:
            raise ValueError(f"threads is {threads}; it must be at least 1")
        self.threads = min(threads, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else threads)
        self.max_relative_sigma = max_relative_sigma
        self.stopwatch = Stopwatch()
        self.network = network = load_network(model, device, precision, self.threads)
        self.device, self.precision, self.parameters = network.device, network.precision, network.parameters

    def complete(
        self,
        rgb: np.ndarray,
        sparse: np.ndarray,
        K: np.ndarray,
        lidar_origin: np.ndarray | None = None,
        past: Past | None = None,
        previous: Previous | None = None,
    ) -> Completion:
        """`rgb` is uint8 HxWx3, `sparse` HxW metres with 0 or NaN for none, `K` the 3x3 intrinsics.

        `lidar_origin`, the LiDAR's position in the camera's frame, tells which returns the camera
        cannot see. `past` and `previous` are the frame's history, which DepthStream keeps for you. The arrays
        returned are the caller's own.
        """
        self.stopwatch.start()
        rgb, sparse, K = checked_frame(rgb, sparse, K, lidar_origin)
        past, previous = past and checked_past(past, sparse.size), previous and checked_previous(previous, rgb)
        network, threads = self.network, self.threads
        frame = Frame(rgb, sparse, K, lidar_origin=lidar_origin, past=past, previous=previous)
        prepared = prepare(frame, network.reader, threads=threads)
        self.stopwatch.lap("pre-fill")
        estimate = network(prepared.grid)
        self.stopwatch.lap("network")
        if network.reader.history:
            commit(estimate, prepared, sparse)
        result = to_pixels(estimate, prepared.grid, sparse, lidar_origin is not None, self.max_relative_sigma, threads)
        self.stopwatch.lap("mask")
        return result
