"""From radiance to the 8-bit image of a real camera, with its faults."""

import cv2
import numpy as np
from numpy.random import Generator

from dc_ros.sim import textures
from dc_ros.sim.materials import log_uniform


def expose(radiance: np.ndarray, level: float = 0.2, gamma: float = 2.0) -> np.ndarray:
    """Auto-exposure and a response curve, and no fault."""
    typical = float(np.sqrt(radiance[::8, ::8]).mean()) ** 2 + 1e-4
    return cv2.convertScaleAbs(cv2.pow(radiance * np.float32(level / typical), 1 / gamma), alpha=255)


def fine_detail(rng: Generator, shape: tuple[int, int], sky: np.ndarray) -> np.ndarray:
    """Factors on radiance for what no texel resolves: gravel, twigs, dappled light, and clouds in the sky."""
    (height, width), tiles = shape, textures.atlas()[:, 0]
    tile = tiles[rng.integers(textures.COUNT)]
    detail = np.tile(tile, (height // len(tile) + 1, width // len(tile) + 1))[:height, :width]
    amount = cv2.resize(rng.uniform(-0.2, 0.45, (5, 9)).astype(np.float32), (width, height)).clip(min=0)
    clouds = cv2.resize(tiles[rng.integers(textures.NOISES), :, : rng.integers(60, 256)], (width, height))
    return np.exp(np.where(sky, clouds * (0.3 * rng.random() ** 2), detail * amount * (rng.random() < 0.6)))


def photograph(radiance: np.ndarray, rng: Generator, noise: Generator, night: bool = False) -> np.ndarray:
    """`rng` chooses the camera, and `noise` this shot's grain."""
    height, width = radiance.shape[:2]
    if rng.random() < 0.3:  # glare around bright things
        small = cv2.GaussianBlur(np.ascontiguousarray(radiance[::8, ::8]), (0, 0), rng.uniform(1, 6))
        radiance = radiance + np.float32(rng.uniform(0.02, 0.25)) * cv2.resize(small, (width, height))
    radiance = cv2.GaussianBlur(radiance, (0, 0), log_uniform(rng, 0.4, 1.3))
    if rng.random() < 0.1:  # motion blur
        radiance = cv2.blur(radiance, (int(rng.choice([3, 5, 9])), 1))
    radiance = cv2.transform(radiance, np.diag(rng.uniform(0.85, 1.15, 3)))
    level = log_uniform(rng, 0.005, 0.15) if night else log_uniform(rng, 0.08, 0.5)
    image = expose(radiance, level, rng.uniform(1.0, 2.3))
    grain = np.float32(log_uniform(rng, 3, 25) if night else log_uniform(rng, 1, 14))
    image = cv2.add(image, grain * (noise.random(image.shape, np.float32) - 0.5), dtype=cv2.CV_8U)
    if rng.random() < 0.3:  # sharpening
        image = cv2.addWeighted(image, 1.8, cv2.GaussianBlur(image, (0, 0), 1.5), -0.8, 0)
    if rng.random() < 0.1:
        image = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    if rng.random() < 0.2:
        jpeg = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(30, 90))))[1]
        image = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    return image
