"""Intermediate surface normal representation: depth spreads along the planes that normals predict."""

import torch
from torch import Tensor
from torch.nn import functional

from dc_ros.networks.families.blocks import Family, Inputs, Prediction, UNet
from dc_ros.networks.maps import window


def along_planes(depth: Tensor, normals: Tensor, rays: Tensor, weights: Tensor, dilation: int) -> Tensor:
    """Each cell's log depth where its ray meets its neighbours' planes, averaged by `weights`."""
    own = (normals * rays).sum(1, keepdim=True).clamp(max=-0.02)
    here = (window(normals, 3, dilation) * rays[:, :, None]).sum(1).clamp(max=-0.02)
    met = window(depth, 3, dilation)[:, 0] + (window(own, 3, dilation)[:, 0] / here).log()
    return (met * weights.softmax(1)).sum(1, keepdim=True)


class ISNR(Family):
    def __init__(self) -> None:
        super().__init__()
        self.net = UNet(7, 13)

    def predict(self, inputs: Inputs) -> Prediction:
        coarse, normals, weights = self.net(torch.cat([inputs.fused, inputs.rays[:, :2]], 1)).split([1, 3, 9], 1)
        normals, depth = functional.normalize(normals - inputs.rays, dim=1), coarse
        for dilation in (2, 1):
            depth = along_planes(depth.lerp(inputs.sparse, inputs.mask), normals, inputs.rays, weights, dilation)
        return depth, {"coarse_depth": coarse, "normals": normals}
