"""What the completer asks of a model, whatever runs it."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from dc_ros.completion.prefill import CELLS_PER_RADIAN, Grid


class Estimate(NamedTuple):
    """Float32 [rows, columns] of cells."""

    log_ratio: np.ndarray  # log(depth / reference)
    sigma: np.ndarray | None = None  # relative to depth; without it, the returns' geometry gives one


class Network(ABC):
    device = "cpu"
    precision = "fp32"
    parameters = 0
    cells_per_radian: float = CELLS_PER_RADIAN
    coded = False  # whether it reads the features as bytes

    @abstractmethod
    def __call__(self, grid: Grid) -> Estimate: ...
