"""Any source as frames to score: against its ground truth if it has one, else against held-out rings."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from dc_ros.completion.frame import Frame
from dc_ros.datasets import kitti_depth
from dc_ros.datasets.dataset import open_dataset
from dc_ros.evaluation import held_out as sweeps
from dc_ros.files import user_path
from dc_ros.recordings.replay import Replay


class Scored(NamedTuple):
    measure: str
    total: int
    frames: Iterator[list[Frame]]  # each frame, at each number of lines


def open_scored(
    source: str, lines: Sequence[int | None], split: str, points: int, replay_of: Callable[[str], Replay]
) -> Scored:
    path = user_path(source)
    if dataset := open_dataset(path, split, points):
        if any(lines) and not dataset.is_kitti:
            raise ValueError("this data has scattered points and no lines; use --samples")
        frames = (dataset.frame(index) for index in range(len(dataset.readers)))
        thinned = ([kitti_depth.with_lines(frame, n) if n else frame for n in lines] for frame in frames)
        return Scored("ground truth", len(dataset.readers), thinned)
    count, found = open_sweeps(source, replay_of)
    return Scored("held-out rings", count, ([sweep.with_lines(n) for n in lines] for sweep in found))


def open_sweeps(
    source: str, replay_of: Callable[[str], Replay], most: int | None = None
) -> tuple[int, Iterator[sweeps.Sweep]]:
    if folder := sweeps.object_folder(user_path(source)):
        return len(list(folder.glob("velodyne/*.bin"))), sweeps.object_sweeps(folder, most)
    replay = replay_of(source)
    return replay.frames, sweeps.recorded_sweeps(replay, source, most)
