"""What a live worker does next, and what it drops when it cannot do everything. Fresh frames come first."""

from typing import NamedTuple
from weakref import WeakSet

import numpy as np

from dc_ros.stream.intake import Work
from dc_ros.stream.job import Job
from dc_ros.stream.pairing import HOLD_S
from dc_ros.world.placed import Placed

IN_TIME_STEPS = 4
SHORT_SHARE = 0.25  # of its frames' time, for sweeps that no frame needs, while frames are being dropped
KEPT_SHARE = 0.8  # of the past, in the costs


class Choice(NamedTuple):
    sweeps: list[Placed]  # for the world, before the jobs are served
    jobs: list[Job]
    dropped: list[Job]
    skipped: list[Placed]


class Triage:
    def __init__(self) -> None:
        self._waiting: list[Placed] = []  # not yet in the world, oldest first
        self._skipped: WeakSet[Placed] = WeakSet()
        self._steps_in_time = IN_TIME_STEPS
        self._sweeps, self._frames = np.zeros(2), np.zeros(2)  # the seconds spent on them lately, and their number

    @property
    def waiting(self) -> bool:
        return bool(self._waiting)

    def choose(self, work: Work) -> Choice:
        self._waiting += work.sweeps
        jobs = self._fresh(work.jobs)
        taken, skipped = self._before(jobs) if jobs else self._while_idle()
        for placed in skipped:
            self._skip(placed)
        self._waiting = [placed for placed in self._waiting if placed not in taken]
        return Choice(taken, jobs, [job for job in work.jobs if not any(job is each for each in jobs)], skipped)

    def spent(self, choice: Choice, sweeps_s: float, frames_s: float) -> None:
        self._sweeps = KEPT_SHARE * self._sweeps + (sweeps_s, len(choice.sweeps))
        self._frames = KEPT_SHARE * self._frames + (frames_s, len(choice.jobs))

    def _fresh(self, jobs: list[Job]) -> list[Job]:
        """A brief stall is made up for. If the worker keeps falling behind, each camera's newest frame is served."""
        # Without its sweep in the world a frame would have no memory, and so lose what the marks hold.
        jobs = [job for job in jobs if not any(each.placed in self._skipped for each in job.sightings)]
        newest = {job.camera.name: job for job in jobs}
        catching_up = len(jobs) <= 2 * len(newest) and self._steps_in_time >= IN_TIME_STEPS
        self._steps_in_time = 0 if len(jobs) > len(newest) else self._steps_in_time + bool(jobs)
        return jobs if catching_up else list(newest.values())

    def _before(self, jobs: list[Job]) -> tuple[list[Placed], list[Placed]]:
        """The frames' own sweeps, and as many earlier ones as there is time for. Later ones wait for their frames."""
        needed = {each.placed for job in jobs for each in job.sightings}
        last = {placed.lidar: index for index, placed in enumerate(self._waiting) if placed in needed}
        earlier = [placed for index, placed in enumerate(self._waiting) if index <= last.get(placed.lidar, -1)]
        spare = [placed for placed in earlier if placed not in needed]
        share = 1 if self._steps_in_time >= IN_TIME_STEPS else SHORT_SHARE
        sweep_s, spare_s = _mean(self._sweeps), share * len(jobs) * _mean(self._frames)
        count = len(spare) if len(spare) * sweep_s <= spare_s else int(spare_s / sweep_s)
        needed |= {spare[(len(spare) + 1) * (i + 1) // (count + 1) - 1] for i in range(count)}  # evenly spread
        skipped = [placed for placed in self._waiting if placed in earlier or self._stale(placed)]
        return [each for each in earlier if each in needed], [each for each in skipped if each not in needed]

    def _while_idle(self) -> tuple[list[Placed], list[Placed]]:
        """One at a time, since a frame may come meanwhile, and the oldest, since a late camera may still need it."""
        skipped = [placed for placed in self._waiting if self._stale(placed)]
        return self._waiting[len(skipped) :][:1], skipped

    def _stale(self, placed: Placed) -> bool:
        return self._waiting[-1].arrival_s - placed.arrival_s > HOLD_S

    def _skip(self, placed: Placed) -> None:
        index = self._waiting.index(placed)
        self._skipped.add(self._waiting.pop(index))
        following = next((each for each in self._waiting[index:] if each.lidar == placed.lidar), None)
        if following and placed.motion.jumped:  # or the memory would be carried across the jump
            following.motion = following.motion._replace(jumped=True)


def _mean(costs: np.ndarray) -> float:
    return float(costs[0] / costs[1]) if costs[1] else 0.0
