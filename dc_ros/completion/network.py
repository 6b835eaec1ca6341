"""What the completer asks of a model, whatever runs it."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from dc_ros.completion.inputs import Reader
from dc_ros.completion.prefill import Grid


class Estimate(NamedTuple):
    """Float32 [rows, columns] of cells."""

    log_ratio: np.ndarray  # log(depth / reference)
    sigma: np.ndarray | None = None  # relative to depth; without it, the returns' geometry gives one


class Network(ABC):
    device = "cpu"
    precision = "fp32"
    parameters = 0
    reader = Reader()

    @abstractmethod
    def __call__(self, grid: Grid) -> Estimate: ...
