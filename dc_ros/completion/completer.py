"""DepthCompleter: check the input, pre-fill, run the network, and decide what to trust."""

import copy
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import nn

from dc_ros.completion import morphological, pixels
from dc_ros.completion.prefill import CELLS_PER_RADIAN, Grid, prefill
from dc_ros.geometry.visibility import without_hidden
from dc_ros.limits import MAX_RELATIVE_SIGMA, check_image_size
from dc_ros.networks import weights
from dc_ros.networks.devices import choose_device
from dc_ros.networks.guided import Conv, Estimate, GuidedNet, geometric_sigma
from dc_ros.stopwatch import Stopwatch

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


class Completion(NamedTuple):
    depth: np.ndarray  # float32 metres, finite and positive everywhere
    sigma: np.ndarray  # float32 metres
    trusted: np.ndarray  # bool


@contextmanager
def _torch_threads(count: int) -> Iterator[None]:
    previous = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(previous)


class DepthCompleter:
    """Completes sparse depth.

    `model` is "base", "tiny", "morphological", a weights file or a torch module. `precision` "auto"
    is fp16 on CUDA, bf16 on a CPU that has it, and otherwise fp32. A pixel is trusted where the
    LiDAR supports it and sigma is at most `max_relative_sigma` of its depth.
    """

    # Another thread may do the completing. With a second team left here, OpenMP would sleep between layers.
    @_torch_threads(1)
    def __init__(
        self,
        model: str | Path | nn.Module = "base",
        device: str = "auto",
        threads: int = 2,
        precision: str = "auto",
        max_relative_sigma: float = MAX_RELATIVE_SIGMA,
    ) -> None:
        if precision != "auto" and precision not in PRECISIONS:
            raise ValueError(f"precision is '{precision}'; it must be auto, {', '.join(PRECISIONS)}")
        if threads < 1:
            raise ValueError(f"threads is {threads}; it must be at least 1")
        self.device = choose_device(device)
        self.threads = min(threads, os.cpu_count() or 1)
        self.max_relative_sigma = max_relative_sigma
        self.stopwatch = Stopwatch()
        # Freeing one large block raises glibc's mmap threshold, so frames reuse pages instead of faulting new ones in.
        np.empty(31 << 20, np.uint8)
        self.network: nn.Module | None = None
        if model != "morphological":
            self.network = copy.deepcopy(model).eval() if isinstance(model, nn.Module) else weights.load(model).model
        self.parameters = sum(p.numel() for p in self.network.parameters()) if self.network else 0
        if precision == "auto":
            precision = "fp16" if self.device.type == "cuda" and isinstance(self.network, GuidedNet) else "fp32"
        self.precision = precision
        if self.network is not None:
            for module in list(self.network.modules()):
                if isinstance(module, Conv):
                    module.fold()
            self.network.to(self.device, PRECISIONS[precision], memory_format=torch.channels_last)  # type: ignore[call-overload]

    def complete(
        self, rgb: np.ndarray, sparse: np.ndarray, K: np.ndarray, lidar_origin: np.ndarray | None = None
    ) -> Completion:
        """`rgb` is uint8 HxWx3, `sparse` HxW metres with 0 or NaN for none, `K` the 3x3 intrinsics.

        `lidar_origin`, the LiDAR's position in the camera's frame, tells which returns the camera
        cannot see. The arrays returned are the caller's own.
        """
        self.stopwatch.start()
        rgb, sparse, K = _checked(rgb, sparse, K)
        if lidar_origin is not None:
            if np.shape(lidar_origin) != (3,) or not np.isfinite(lidar_origin).all():
                raise ValueError(f"lidar_origin must be three finite numbers, not {lidar_origin}")
            sparse = without_hidden(sparse, K, lidar_origin)
        with _torch_threads(self.threads):
            density = getattr(self.network, "cells_per_radian", CELLS_PER_RADIAN)
            grid = prefill(rgb, sparse, K, density, threads=self.threads)
            self.stopwatch.lap("pre-fill")
            torch.set_num_threads(self.threads)  # starting numba's threads changes it
            filled = None if self.network else morphological.fill(sparse, grid.where)
            inverse, relative = self._estimate(grid, filled)
        self.stopwatch.lap("network")

        trusted = grid.supported & (relative <= self.max_relative_sigma)
        result = Completion(*pixels.upsample(inverse, relative, trusted, grid, sparse.shape))
        if filled is not None:
            np.divide(1, filled, out=result.depth)
        pixels.keep_near_returns(grid.where, *(image.reshape(-1) for image in (sparse, *result)))
        self.stopwatch.lap("mask")
        return result

    @torch.inference_mode()
    def _estimate(self, grid: Grid, filled: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's inverse depth and relative sigma."""
        features = torch.from_numpy(grid.features)[None].bfloat16().to(self.device, PRECISIONS[self.precision])
        reference = torch.from_numpy(grid.reference)[None, None].to(self.device)
        if self.network is not None:
            estimate = self.network(features, reference, torch.from_numpy(grid.camera)[None].to(self.device))
        else:
            assert filled is not None
            estimate = Estimate(-(reference * torch.from_numpy(_at_cells(filled, grid)).to(self.device)).log())
        log_ratio = estimate.log_ratio.float()
        sigma = geometric_sigma(features, log_ratio) if estimate.sigma is None else estimate.sigma.float()
        # Should a model overflow, the reference stands in, untrusted.
        sigma = (sigma.square() + 0 * log_ratio).add_(float(pixels.SENSOR_SIGMA) ** 2).sqrt_().nan_to_num_(1.0, 1.0)
        inverse = (-log_ratio).nan_to_num_(0).clamp_(-5, 5).exp_() / reference
        return inverse[0, 0].cpu().numpy(), sigma[0, 0].cpu().numpy()


def _at_cells(image: np.ndarray, grid: Grid) -> np.ndarray:
    middle = (grid.cell - 1) / 2
    pixel_from_cell = np.array([[grid.cell, 0, middle], [0, grid.cell, middle + grid.top * grid.cell]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(
        image, pixel_from_cell, grid.reference.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
    )


def _checked(rgb: np.ndarray, sparse: np.ndarray, K: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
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
    return rgb, np.ascontiguousarray(sparse, np.float32), K
