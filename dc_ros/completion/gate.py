"""Past returns for a model that knows only the present: it completes twice, and its first answer judges them."""

import numpy as np

from dc_ros.completion.completer import Completion, DepthCompleter
from dc_ros.geometry.visibility import without_hidden
from dc_ros.kernels import F, kernel
from dc_ros.scene.recall import Past

WITHIN_SIGMAS = F(3)
LEAST_GAIN = 0.05  # of the present returns; fewer are not worth a second pass


def complete_with_past(
    completer: DepthCompleter,
    rgb: np.ndarray,
    sparse: np.ndarray,
    K: np.ndarray,
    lidar_origin: np.ndarray | None,
    past: Past | None,
) -> Completion:
    if past is None:
        return completer.complete(rgb, sparse, K, lidar_origin)
    merged = sparse.copy() if lidar_origin is None else without_hidden(sparse, K, lidar_origin)
    first, present = completer.complete(rgb, merged, K), np.count_nonzero(merged)
    if _admit(merged.reshape(-1), past, first.depth.reshape(-1), first.sigma.reshape(-1)) < LEAST_GAIN * present:
        return first
    second = completer.complete(rgb, merged, K)
    _fall_back(*(image.reshape(-1) for image in (*second, *first)))
    return second


@kernel
def _admit(sparse: np.ndarray, past: Past, depth: np.ndarray, sigma: np.ndarray) -> int:
    count = 0
    for i, pixel in enumerate(past.pixels):
        if sparse[pixel] == 0 and abs(past.depth[i] - depth[pixel]) < WITHIN_SIGMAS * sigma[pixel]:
            sparse[pixel] = past.depth[i]
            count += 1
    return count


@kernel
def _fall_back(
    depth: np.ndarray,
    sigma: np.ndarray,
    trusted: np.ndarray,
    first_depth: np.ndarray,
    first_sigma: np.ndarray,
    first_trusted: np.ndarray,
) -> None:
    """A thing that moves has only its present returns, and beside a dense past those would look too few to trust."""
    for i in range(len(depth)):
        if first_trusted[i] and not trusted[i]:
            depth[i], sigma[i], trusted[i] = first_depth[i], first_sigma[i], True
