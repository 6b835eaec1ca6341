"""Scoring a completer on frames that have a truth, be that a data set's or returns that were held out."""

from collections.abc import Iterable

import numpy as np

from dc_ros.completion.completer import DepthCompleter
from dc_ros.completion.frame import Frame
from dc_ros.evaluation import metrics


def depth_of(completer: DepthCompleter, frame: Frame) -> np.ndarray:
    return completer.complete(frame.rgb, frame.sparse, frame.K, frame.lidar_origin, frame.past, frame.previous).depth


class Scores:
    def __init__(self) -> None:
        self.rows: list[dict[str, float]] = []

    @staticmethod
    def of(completer: DepthCompleter, frames: Iterable[Frame]) -> "Scores":
        scores = Scores()
        for frame in (frame for frame in frames if frame.scorable):
            scores.add(depth_of(completer, frame), frame.truth)
        return scores

    def add(self, depth: np.ndarray, truth: np.ndarray | None) -> None:
        if truth is not None and truth.any():
            self.rows.append(metrics.errors(depth, truth))

    @property
    def mean(self) -> dict[str, float]:
        return metrics.mean_of(self.rows)

    def __str__(self) -> str:
        return "RMSE {rmse_mm:.0f} mm, MAE {mae_mm:.0f} mm".format(**self.mean)
