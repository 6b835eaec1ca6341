"""What callers give, as the kernels need it; or an error that names what is wrong."""

import numpy as np

from dc_ros.completion.frame import Past, Previous
from dc_ros.geometry.rigid import checked_rigid
from dc_ros.limits import check_image_size


def checked_frame(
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


def checked_past(past: Past, size: int) -> Past:
    pixels, depth, age_s = map(np.asarray, past)
    if pixels.ndim != 1 or not pixels.shape == depth.shape == age_s.shape:
        raise ValueError(f"past must be three rows of one length, not {pixels.shape}, {depth.shape} and {age_s.shape}")
    if len(pixels) and (pixels.dtype.kind not in "iu" or pixels.min() < 0 or pixels.max() >= size):
        raise ValueError(f"the past's pixels must be whole numbers from 0 to {size - 1}: flat indices into the image")
    if not np.isfinite(age_s).all():
        raise ValueError("the past's ages must be finite seconds")
    kinds = np.int64, np.float32, np.float32
    return Past(*(np.ascontiguousarray(row, kind) for row, kind in zip((pixels, depth, age_s), kinds, strict=True)))


def checked_previous(previous: Previous, rgb: np.ndarray) -> Previous:
    earlier = np.asarray(previous.rgb)
    if (earlier.dtype, earlier.shape) != (rgb.dtype, rgb.shape):
        raise ValueError(f"the previous image is {earlier.dtype} {earlier.shape}, but this one is uint8 {rgb.shape}")
    return Previous(earlier, checked_rigid(previous.previous_from_camera, "previous_from_camera"))
