"""Random materials of the kinds that scenes are built from."""

import colorsys

import numpy as np
from numpy.random import Generator

from dc_ros.sim import textures
from dc_ros.sim.scene import CHECKS, PATCHES, PLAIN, STRIPES, WINDOWS, Material


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def colour(rng: Generator, saturation: float = 0.9) -> tuple[float, ...]:
    hue = rng.random() if rng.random() < 0.5 else rng.uniform(0, 0.15)
    return colorsys.hsv_to_rgb(hue, saturation * rng.random() ** 2, log_uniform(rng, 0.05, 0.85))


def anything(rng: Generator, scale_m: float = 1.0) -> Material:
    pattern = (PLAIN, PLAIN, PLAIN, PLAIN, PLAIN, PATCHES, PATCHES, CHECKS, STRIPES)[rng.integers(9)]
    return Material(
        colour(rng),
        colour(rng),
        pattern,
        scale_m * log_uniform(rng, 0.15, 2),
        int(rng.integers(textures.COUNT)),
        scale_m * log_uniform(rng, 0.006, 0.08),
        0.7 * rng.random() ** 1.5,
        rng.random() ** 4,
        1.0 if rng.random() < 0.92 else rng.uniform(0.2, 1),
    )


def facade(rng: Generator) -> Material:
    wall = anything(rng, 1.5)._replace(contrast=0.35 * rng.random(), gloss=0, echo=1)
    if rng.random() < 0.25:
        return wall
    return wall._replace(pattern=WINDOWS, period_m=rng.uniform(1.8, 3.6), accent=(log_uniform(rng, 0.01, 0.2),) * 3)


def paving(rng: Generator) -> Material:
    grey = log_uniform(rng, 0.1, 0.45) * rng.uniform(0.92, 1.08, 3)
    accent = tuple(grey * log_uniform(rng, 0.4, 2.5))
    contrast, gloss = 0.05 + 0.4 * rng.random() ** 2, 0.6 * rng.random() ** 6
    return anything(rng, 1.5)._replace(colour=tuple(grey), accent=accent, contrast=contrast, gloss=gloss, echo=1)


def plant(rng: Generator) -> Material:
    hue = np.clip(rng.normal(0.23, 0.06), 0, 1)
    green = colorsys.hsv_to_rgb(hue, rng.uniform(0.4, 0.9), log_uniform(rng, 0.04, 0.3))
    dry = colorsys.hsv_to_rgb(rng.uniform(0.05, 0.2), rng.uniform(0.3, 0.8), log_uniform(rng, 0.05, 0.35))
    texture, grain = int(rng.integers(textures.NOISES)), log_uniform(rng, 0.02, 0.1)
    return Material(green, dry, int(rng.choice([PLAIN, PATCHES])), 3.0, texture, grain, rng.uniform(0.15, 0.6))


def paint(rng: Generator) -> Material:
    """Car paint. Dark paint loses many returns."""
    tint = colour(rng, 1.0) if rng.random() < 0.7 else (log_uniform(rng, 0.01, 0.05),) * 3
    echo = rng.uniform(0.15, 0.95) if max(tint) < 0.08 else rng.uniform(0.85, 1)
    texture = int(rng.integers(textures.COUNT))
    return Material(tint, texture=texture, grain_m=0.03, contrast=0.35 * rng.random(), gloss=rng.random(), echo=echo)


def glass(rng: Generator) -> Material:
    """A negative echo lets the beams that do not come back pass through."""
    dark = (log_uniform(rng, 0.01, 0.08),) * 3
    texture = int(rng.integers(textures.COUNT))
    return Material(dark, texture=texture, contrast=rng.random(), gloss=1, echo=-rng.uniform(0.05, 0.7))


RUBBER = Material((0.015, 0.015, 0.015), echo=0.8)
