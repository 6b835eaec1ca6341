"""The head on the encoder: what each node of an image shows, and roughly how far off that is."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from dc_ros.completion.runtime import open_session

SHIPPED = Path(__file__).with_name("head.onnx")
# The floor is the plane that the robot stands on. Other ground is a ramp, a pavement, or what lies beneath a drop.
FLOOR, GROUND, THING, SKY, KINDS = range(5)
LOG_DEPTH, LOG_ERROR, NEARER, OUTPUTS = range(KINDS, KINDS + 4)
NEARER_WEIGHT = 4  # in training, of the few nodes that are nearer
MUCH_NEARER = 0.8  # as a share of the depth of the return that is nearest in the image


class Reading(NamedTuple):
    """Of each node."""

    kinds: np.ndarray  # [KINDS, row, column]: their chances
    depth: np.ndarray
    error: np.ndarray  # the mean error to expect of that, as a share of it
    nearer: np.ndarray  # the chance that it is much nearer than the returns around it


class Head:
    def __init__(self, path: Path = SHIPPED) -> None:
        self._session = open_session(path.read_bytes(), 1)

    def __call__(self, features: np.ndarray, rgb: np.ndarray, cues: np.ndarray) -> Reading:
        """`rgb` has two pixels along a node."""
        given = {"features": features[None], "rgb": rgb[None].astype(np.float32), "cues": cues[None]}
        answer = self._session.run(None, given)[0][0]
        answer[:KINDS] -= answer[:KINDS].max(axis=0)
        odds = np.exp(answer.clip(-30, 30))
        kinds = odds[:KINDS] / odds[:KINDS].sum(axis=0)
        return Reading(kinds, odds[LOG_DEPTH], odds[LOG_ERROR], odds[NEARER] / (NEARER_WEIGHT + odds[NEARER]))
