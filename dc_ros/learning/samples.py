"""Frames as the network trains on them: pre-filled, on the grid of cells, and cropped."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dc_ros.completion.frame import Frame
from dc_ros.completion.inputs import Reader, all_features, prepare
from dc_ros.completion.prefill import Grid


class Batch(NamedTuple):
    """Maps are [batch, 1, rows, columns]. Depths are in units of the frame's median return."""

    features: Tensor
    reference: Tensor
    camera: Tensor  # [batch, 3]: focal length and principal point, in cells
    truth: Tensor  # 0 where unknown, infinite where there is no surface in reach
    others: Tensor  # [batch, views, 3, rows, columns]: the same window of other views' images
    poses: Tensor  # [batch, views, 3, 4]: other_from_camera, zero where the frame lacks that view

    def select(self, index: Tensor | slice) -> "Batch":
        return Batch(*(part[index] for part in self))


def join(batches: Iterable[Batch]) -> Batch:
    return Batch(*(torch.cat(parts) for parts in zip(*batches, strict=True)))


def crops(
    frame: Frame,
    count: int,
    size: Sequence[int],
    views: Sequence[str],
    reader: Reader,
    rng: np.random.Generator,
) -> list[Batch]:
    assert frame.truth is not None
    grid = prepare(frame, reader, size).grid
    unit = np.median(frame.sparse.flat[grid.where])
    truth = _truth_in_cells(frame.truth, grid, rng)
    # Above the LiDAR's view nothing can be known. A little of it teaches sigma; more would swamp the loss.
    truth[~np.logical_or.accumulate(grid.supported) & (rng.random(truth.shape, np.float32) > 0.05)] = 0
    maps = torch.from_numpy(np.stack([grid.reference, truth]) / unit)
    others, poses = _other_views(frame, views, grid, unit)
    planes = torch.from_numpy(all_features(grid))[None].to(torch.bfloat16, memory_format=torch.channels_last)
    (rows, columns), samples = size, []
    for _ in range(count):
        y, x = (int(rng.integers(whole - part + 1)) for whole, part in zip(truth.shape, size, strict=True))
        reference, target = maps[:, None, None, y : y + rows, x : x + columns]
        camera = torch.from_numpy(grid.camera - np.array([[0, x, y]], np.float32))
        features = planes[..., y : y + rows, x : x + columns]
        window = others[None, ..., y : y + rows, x : x + columns]
        samples.append(Batch(features, reference, camera, target, window, poses[None]))
    return samples


def _other_views(frame: Frame, views: Sequence[str], grid: Grid, unit: float) -> tuple[Tensor, Tensor]:
    images, poses = torch.zeros(len(views), 3, *grid.reference.shape), torch.zeros(len(views), 3, 4)
    for i, name in enumerate(views):
        if frame.others and name in frame.others:
            rgb, other_from_camera = frame.others[name]
            images[i] = (_pixels_of_cells(rgb.transpose(2, 0, 1).astype(np.float32), grid).mean(1) / 255).sqrt()
            poses[i] = torch.from_numpy(other_from_camera[:3] / (1, 1, 1, unit))
    return images, poses


def _pixels_of_cells(planes: np.ndarray, grid: Grid) -> Tensor:
    """[plane, pixel of the cell, row, column]"""
    (rows, columns), cell = grid.reference.shape, grid.cell
    band = torch.from_numpy(planes[:, None, grid.top * cell : (grid.top + rows) * cell])
    band = functional.pad(band, (0, columns * cell - band.shape[3], 0, rows * cell - band.shape[2]))
    return functional.pixel_unshuffle(band, cell)


def _truth_in_cells(truth: np.ndarray, grid: Grid, rng: np.random.Generator) -> np.ndarray:
    """The harmonic mean of a cell's known pixels or, where they straddle an edge, the nearest or farthest."""
    pixels = _pixels_of_cells(truth[None], grid)[0]
    known = pixels > 0
    near, far = pixels.where(known, torch.inf).amin(0), pixels.amax(0)
    mean = known.sum(0) / pixels.reciprocal().where(known, 0).sum(0)
    either = near.where(torch.from_numpy(rng.random(near.shape, np.float32) < 0.5), far)
    return mean.where(far < 1.1 * near, either).where(known.any(0), 0).numpy()
