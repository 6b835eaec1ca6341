"""Procedural grey textures with the statistics of photographs: fractal noise, dead leaves and bricks."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

SIZE, LEVELS = 256, 7
NOISES, COUNT = 12, 36  # the first NOISES textures are noise


@cache
def atlas() -> np.ndarray:
    """[texture, level, v, u] with unit deviation; level n fills the first SIZE >> n rows and columns."""
    rng = np.random.default_rng(0)
    makers = [_fractal] * NOISES + [_dead_leaves] * 16 + [_bricks] * 8
    return pyramids_of([make(rng) for make in makers])


def pyramids_of(tiles: Sequence[np.ndarray]) -> np.ndarray:
    pyramids = np.zeros((len(tiles), LEVELS, SIZE, SIZE), np.float32)
    for pyramid, tile in zip(pyramids, tiles, strict=True):
        tile = (tile - tile.mean()) / tile.std()
        for level in range(LEVELS):
            size = SIZE >> level
            pyramid[level, :size, :size] = cv2.resize(tile, (size, size), interpolation=cv2.INTER_AREA)
    return pyramids


def planks(rng: np.random.Generator, grain: np.ndarray) -> np.ndarray:
    """Boards or tiles of that material, each cut from another place."""
    height, width = 2 ** rng.integers(4, 8), 2 ** rng.integers(6, 9)
    v, u = np.mgrid[:SIZE, :SIZE]
    u = (u + rng.integers(SIZE, size=SIZE)[v // height] * rng.integers(2)) % SIZE
    board = rng.integers(SIZE, size=(2, SIZE, SIZE))[:, v // height, u // width]
    wood = ((grain - grain.mean()) / grain.std())[(v + board[0]) % SIZE, (u + board[1]) % SIZE]
    joint = (v % height < rng.integers(1, 3)) | (u % width < 1)
    return np.where(joint, rng.uniform(-6, 3), wood + rng.uniform(0, 3) * (board[0] / SIZE - 0.5)).astype(np.float32)


def _fractal(rng: np.random.Generator) -> np.ndarray:
    frequency = np.hypot(np.fft.fftfreq(SIZE)[:, None], np.fft.rfftfreq(SIZE)) + 1 / SIZE
    tile = np.fft.irfft2(np.fft.rfft2(rng.normal(size=(SIZE, SIZE))) / frequency ** rng.uniform(0.7, 1.6))
    return tile / tile.std()


def _dead_leaves(rng: np.random.Generator) -> np.ndarray:
    tile = np.zeros((SIZE, SIZE), np.float32)
    round_leaves, stretch = rng.random() < 0.5, rng.choice([1, 1, 3, 0.3])
    for _ in range(int(rng.choice([60, 400, 2500]))):
        radius, shade = min(2.5 / (rng.random() + 1e-3) ** 0.6, 60), float(rng.normal())
        x, y = rng.integers(SIZE, size=2).tolist()
        a, b = int(radius * stretch) + 1, int(radius) + 1
        if round_leaves:
            cv2.ellipse(tile, (x, y), (a, b), rng.uniform(0, 180), 0, 360, (shade,), -1)
        else:
            cv2.rectangle(tile, (x - a, y - b), (x + a, y + b), (shade,), -1)
    return tile + 0.2 * _fractal(rng)


def _bricks(rng: np.random.Generator) -> np.ndarray:
    height, width = 2 ** rng.integers(3, 6), 2 ** rng.integers(4, 7)
    v, u = np.mgrid[:SIZE, :SIZE]
    u = (u + (v // height % 2) * (width // 2) * rng.integers(2)) % SIZE
    bricks = rng.normal(0, rng.uniform(0.2, 1), (SIZE, SIZE))[v // height, u // width]
    return np.where((v % height < 2) | (u % width < 2), rng.choice([-2, 2]), bricks) + 0.3 * _fractal(rng)
