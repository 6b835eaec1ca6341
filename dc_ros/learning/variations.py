"""More from each simulated scene, which costs far more to render than to train on."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from dc_ros.completion.frame import Frame, Past, Previous

ROUGHEST = 0.09  # as a share of depth
MIRROR = np.diag([-1.0, 1, 1, 1])


@dataclass
class Varied:
    """Frames mirrored or not, and with all, part or none of their history. Of so many `scenes`, unless that is 0."""

    source: Callable[[np.random.Generator], Iterable[Frame]]
    scenes: int = 0

    def __call__(self, rng: np.random.Generator) -> Iterator[Frame]:
        for frame in self.scene(int(rng.integers(self.scenes or 2**62))):
            frame = _roughened(_forgetful(frame, rng), rng)
            yield mirrored(frame) if rng.random() < 0.5 and not frame.others else frame

    def scene(self, number: int) -> Iterable[Frame]:
        return self.source(np.random.default_rng(number))


def _forgetful(frame: Frame, rng: np.random.Generator) -> Frame:
    """As when the node has just started, the memory is short, or poses are not trusted."""
    chance, past = rng.random(), frame.past
    if past is not None and rng.random() < 0.15:
        young = past.age_s < rng.uniform(0.15, 1)
        past = Past(*(column[young] for column in past))
    return frame._replace(past=None if chance < 0.2 else past, previous=None if 0.07 < chance < 0.3 else frame.previous)


def _roughened(frame: Frame, rng: np.random.Generator) -> Frame:
    """Relief like that of grass, ballast and kerbs. On a flat solid, a past return tells only of its pose's error."""
    if frame.past is None or frame.truth is None:
        return frame
    height, width = frame.sparse.shape
    rows = int(height / rng.uniform(5, 14))
    patches = cv2.resize(rng.uniform(-0.5, 1, (5, 9)).astype(np.float32), (rows, rows)).clip(min=0)
    bumps = rng.standard_normal((rows, rows), np.float32) * patches * np.float32(ROUGHEST * rng.random())
    relief = 1 + cv2.resize(bumps, (width, height), interpolation=cv2.INTER_CUBIC)
    past = frame.past._replace(depth=frame.past.depth * relief.take(frame.past.pixels))
    return frame._replace(sparse=frame.sparse * relief, truth=frame.truth * relief, past=past)


def mirrored(frame: Frame) -> Frame:
    width, past, previous, origin = frame.sparse.shape[1], frame.past, frame.previous, frame.lidar_origin
    K = frame.K.copy()
    K[0, 2] = width - 1 - K[0, 2]
    return frame._replace(
        rgb=_flipped(frame.rgb),
        sparse=_flipped(frame.sparse),
        K=K,
        truth=None if frame.truth is None else _flipped(frame.truth),
        lidar_origin=None if origin is None else origin * (-1, 1, 1),
        past=past and past._replace(pixels=past.pixels + width - 1 - 2 * (past.pixels % width)),
        previous=previous and Previous(_flipped(previous.rgb), MIRROR @ previous.previous_from_camera @ MIRROR),
    )


def _flipped(image: np.ndarray) -> np.ndarray:
    return cv2.flip(image, 1)
