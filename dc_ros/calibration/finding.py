"""What the watcher believes of a calibration."""

from enum import Enum
from typing import NamedTuple

import numpy as np


class State(Enum):
    """The values are what users are told."""

    UNWATCHED = "not watched"
    UNVERIFIED = "not verified yet"
    RIGHT = "right"
    SLIPPED = "slipped"
    FAR_OFF = "far off"


class Finding(NamedTuple):
    state: State = State.UNVERIFIED
    turn: np.ndarray = np.eye(4)  # the true camera from the stated one
    time_offset_s: float = 0.0


NOTHING = Finding()
