"""DepthCompleter: check the input, pre-fill, run the network, and decide what to trust."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dc_ros.completion.loading import load_network
from dc_ros.completion.pixels import Completion, to_pixels
from dc_ros.completion.prefill import prefill
from dc_ros.limits import MAX_RELATIVE_SIGMA, check_image_size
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
        self, rgb: np.ndarray, sparse: np.ndarray, K: np.ndarray, lidar_origin: np.ndarray | None = None
    ) -> Completion:
        """`rgb` is uint8 HxWx3, `sparse` HxW metres with 0 or NaN for none, `K` the 3x3 intrinsics.

        `lidar_origin`, the LiDAR's position in the camera's frame, tells which returns the camera
        cannot see. The arrays returned are the caller's own.
        """
        self.stopwatch.start()
        rgb, sparse, K = _checked(rgb, sparse, K, lidar_origin)
        network, threads = self.network, self.threads
        grid = prefill(
            rgb, sparse, K, network.cells_per_radian, threads=threads, lidar_origin=lidar_origin, coded=network.coded
        )
        self.stopwatch.lap("pre-fill")
        estimate = network(grid)
        self.stopwatch.lap("network")
        result = to_pixels(estimate, grid, sparse, self.max_relative_sigma, threads)
        self.stopwatch.lap("mask")
        return result


def _checked(
    rgb: np.ndarray, sparse: np.ndarray, K: np.ndarray, lidar_origin: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rgb, sparse, K = np.asarray(rgb), np.asarray(sparse), np.asarray(K, np.float64)
    if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3:
        raise ValueError(f"rgb must be uint8 HxWx3, not {rgb.dtype} {rgb.shape}")
    if sparse.shape != rgb.shape[:2]:
        raise ValueError(f"sparse has shape {sparse.shape}, but the image has {rgb.shape[:2]}")
    if sparse.dtype.kind != "f":
        raise ValueError(f"sparse must be floating-point metres, not {sparse.dtype}; divide a KITTI PNG by 256")
    check_image_size(rgb.shape[1], rgb.shape[0])
    if K.shape != (3, 3) or not np.isfinite(K).all() or min(K[0, 0], K[1, 1]) <= 0 or K[2].tolist() != [0, 0, 1]:
        raise ValueError(f"K must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] with fx and fy above 0, not {K.tolist()}")
    if lidar_origin is not None and (np.shape(lidar_origin) != (3,) or not np.isfinite(lidar_origin).all()):
        raise ValueError(f"lidar_origin must be three finite numbers, not {lidar_origin}")
    return rgb, np.ascontiguousarray(sparse, np.float32), K
