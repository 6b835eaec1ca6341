"""Another view of the scene, warped through the depth, should look like this one."""

import torch
from torch import Tensor
from torch.nn import functional

from dc_ros.learning.losses.loss_input import LossInput, required
from dc_ros.learning.losses.structure import dissimilarity
from dc_ros.networks.maps import rays_of, sample

SSIM_SHARE = 0.85
UNSEEN = 10.0


def temporal(given: LossInput) -> Tensor:
    return _least_error(given, "temporal")


def stereo(given: LossInput) -> Tensor:
    return _least_error(given, "stereo")


def photometric(given: LossInput) -> Tensor:
    """The better of the two views at each pixel, so that what one cannot see costs nothing."""
    return _least_error(given, "temporal", "stereo")


def _least_error(given: LossInput, *names: str) -> Tensor:
    errors = torch.stack([_error(given, *given.others[name]) for name in names if name in given.others]).amin(0)
    return given.mean(errors, errors < UNSEEN)


def _error(given: LossInput, other: Tensor, other_from_camera: Tensor) -> Tensor:
    image, camera = required(given.image, "an image"), required(given.camera, "a camera")
    points = functional.pad(given.depth * rays_of(camera, given.depth), (0, 0, 0, 0, 0, 1), value=1)
    x, y, z = torch.einsum("bij,bjvu->ibvu", other_from_camera, points)
    focal, cx, cy = camera.T[..., None, None]
    u, v = focal * x / z.clamp(min=1e-3) + cx, focal * y / z.clamp(min=1e-3) + cy
    seen = (z > 1e-3) & (u > -0.5) & (v > -0.5) & (u < other.shape[3] - 0.5) & (v < other.shape[2] - 0.5)
    warped = sample(other, u, v)
    structure = functional.pad(dissimilarity(warped, image), (1, 1, 1, 1), "replicate")
    error = SSIM_SHARE * structure + (1 - SSIM_SHARE) * (warped - image).abs()
    return error.mean(1, keepdim=True).where(seen[:, None], UNSEEN)
