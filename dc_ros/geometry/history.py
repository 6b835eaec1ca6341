"""The recent samples of one moving transform."""

import bisect

import numpy as np

from dc_ros.geometry.rigid import interpolate

HISTORY_NS = 10 * 10**9
MOST_SAMPLES = 10_000
JUMP_NS = 300_000_000  # stamps this far back are a bag that looped or sought, if more like them follow

# How far a step may differ from the steps around it and still be motion. Each pair is metres, then radians.
NOISE = np.array([0.03, 0.02])
ACCELERATION = np.array([10.0, 10.0])  # times the step's duration squared
STAMP_JITTER_S = 0.02
FASTEST = np.array([70.0, 20.0])  # a second


class Run:
    """Samples that belong to one stretch of time, in order of stamp."""

    def __init__(self, stamp_ns: int, pose: np.ndarray) -> None:
        self.stamps_ns, self.poses = [stamp_ns], [pose]

    def continues_with(self, stamp_ns: int) -> bool:
        return -JUMP_NS <= stamp_ns - self.stamps_ns[-1] <= HISTORY_NS

    def add(self, stamp_ns: int, pose: np.ndarray) -> None:
        place = bisect.bisect(self.stamps_ns, stamp_ns)
        if place and self.stamps_ns[place - 1] == stamp_ns:  # tf2 keeps the first too
            return
        self.stamps_ns.insert(place, stamp_ns)
        self.poses.insert(place, pose)
        stale = max(bisect.bisect(self.stamps_ns, stamp_ns - HISTORY_NS) - 1, len(self.stamps_ns) - MOST_SAMPLES, 0)
        del self.stamps_ns[:stale], self.poses[:stale]

    def covers(self, stamp_ns: int) -> bool:
        return self.stamps_ns[0] <= stamp_ns <= self.stamps_ns[-1]

    def at(self, stamp_ns: int) -> np.ndarray:
        stamps, after = self.stamps_ns, bisect.bisect_left(self.stamps_ns, stamp_ns)
        if stamps[after] == stamp_ns:
            return self.poses[after]
        share = (stamp_ns - stamps[after - 1]) / (stamps[after] - stamps[after - 1])
        return interpolate(self.poses[after - 1], self.poses[after], share)

    def jump_within(self, first_ns: int, last_ns: int) -> int | None:
        """The stamp before the first step in that span whose velocity no step within two of it shares."""
        begin = max(bisect.bisect(self.stamps_ns, first_ns) - 1, 0)
        end = min(bisect.bisect_left(self.stamps_ns, last_ns), len(self.stamps_ns) - 1)
        if end <= begin:
            return None
        around = slice(max(begin - 2, 0), end + 3)
        seconds = np.diff(self.stamps_ns[around])[:, None] / 1e9  # [step, 1]
        velocity = np.diff(self.poses[around], axis=0) / seconds[..., None]  # [step, 4, 4]
        speed, lone = _sizes(velocity), np.full(len(seconds), len(seconds) > 1)
        for shift in (1, 2):
            change = _sizes(velocity[shift:] - velocity[:-shift])
            for own, other in ((np.s_[shift:], np.s_[:-shift]), (np.s_[:-shift], np.s_[shift:])):
                allowed = NOISE + ACCELERATION * seconds[own] ** 2 + STAMP_JITTER_S * speed[other].clip(max=speed[own])
                lone[own] &= (change * seconds[own] > allowed).any(axis=1)
        lone |= (speed * seconds > NOISE + FASTEST * (seconds + STAMP_JITTER_S)).any(axis=1)
        jumps = np.flatnonzero(lone[begin - around.start : end - around.start])
        return self.stamps_ns[begin + jumps[0]] if len(jumps) else None


def _sizes(changes: np.ndarray) -> np.ndarray:
    """[n, 2]: the shift, and about the angle, in each difference of two transforms."""
    squares = np.square(changes[:, :3]).sum(axis=1)
    return np.sqrt(np.c_[squares[:, 3], squares[:, :3].sum(axis=1) / 2])


class History:
    """A stamp far from the last starts a second run, and the first goes only once the second has lasted.

    So one stray sample costs nothing, and the last frames from before a bag looped keep their poses.
    """

    def __init__(self, stamp_ns: int, pose: np.ndarray) -> None:
        self._runs = [Run(stamp_ns, pose)]  # the one last added to comes first
        self._since_ns = stamp_ns

    @property
    def latest_ns(self) -> int:
        return self._runs[0].stamps_ns[-1]

    def add(self, stamp_ns: int, pose: np.ndarray) -> None:
        fitting = [run for run in self._runs if run.continues_with(stamp_ns)]
        run = min(fitting, key=lambda run: abs(stamp_ns - run.stamps_ns[-1])) if fitting else Run(stamp_ns, pose)
        run.add(stamp_ns, pose)
        if run is not self._runs[0]:
            others = sorted((other for other in self._runs if other is not run), key=lambda other: len(other.poses))
            self._runs, self._since_ns = [run, others[-1]], stamp_ns
        elif stamp_ns > self._since_ns + JUMP_NS:
            self._runs = [run]

    def run_for(self, stamp_ns: int) -> Run:
        """The run that covers the stamp, or else the one that is about to."""
        current, other = self._runs[0], self._runs[-1]
        if len(current.poses) > 1 and current.stamps_ns[0] <= stamp_ns <= current.stamps_ns[-1] + JUMP_NS:
            return current
        return other if other.stamps_ns[0] <= stamp_ns <= other.stamps_ns[-1] + JUMP_NS else current
