"""Geometry on maps of [batch, channels, rows, columns], for losses and families alike."""

import torch
from torch import Tensor
from torch.nn import functional


def rays_of(camera: Tensor, like: Tensor) -> Tensor:
    """Each cell's point at unit depth. `camera` is [batch, 3]: focal length and principal point."""
    focal, cx, cy = camera.T[..., None, None]
    rows, columns = (torch.arange(size, device=like.device) for size in like.shape[2:])
    x, y = torch.broadcast_tensors((columns - cx) / focal, (rows[:, None] - cy) / focal)
    return torch.stack([x, y, torch.ones_like(x)], 1)


def normals_of(depth: Tensor, camera: Tensor) -> Tensor:
    """Unit normals that face the camera, from forward differences: one row and one column smaller."""
    points = depth * rays_of(camera, depth)
    right, down = points.diff(dim=3)[:, :, :-1], points.diff(dim=2)[..., :-1]
    return functional.normalize(torch.linalg.cross(down, right, dim=1), dim=1, eps=1e-14)


def window(x: Tensor, size: int = 3, dilation: int = 1) -> Tensor:
    """[batch, channels, size * size, rows, columns]: each cell's neighbours, with the border repeated."""
    reach, (rows, columns) = size // 2 * dilation, x.shape[2:]
    padded, steps = functional.pad(x, (reach,) * 4, "replicate"), range(0, 2 * reach + 1, dilation)
    return torch.stack([padded[..., v : v + rows, u : u + columns] for v in steps for u in steps], 2)


def sample(x: Tensor, u: Tensor, v: Tensor) -> Tensor:
    """Bilinear values at columns `u` and rows `v`, each [batch, any, any]."""
    grid = torch.stack([(2 * u + 1) / x.shape[3] - 1, (2 * v + 1) / x.shape[2] - 1], -1)
    return functional.grid_sample(x, grid, padding_mode="border", align_corners=False)
