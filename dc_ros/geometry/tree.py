"""A transform tree with tf2's rules: one parent a frame, static or interpolated edges, no extrapolation."""

import bisect
from dataclasses import dataclass, field, replace

import numpy as np

from dc_ros.geometry.rigid import interpolate, invert

HISTORY_NS = 10 * 10**9
MOST_SAMPLES = 10_000
JUMP_NS = 300_000_000  # a stamp this far back is a bag that looped or sought, not a late message


class NotConnectedError(LookupError):
    pass


class NotCoveredError(LookupError):
    """An edge has no samples around the time asked for. `lag_ns` is negative if they all come after it."""

    def __init__(self, message: str, lag_ns: int) -> None:
        super().__init__(message)
        self.lag_ns = lag_ns


@dataclass
class _Edge:
    parent: str
    static: bool
    stamps_ns: list[int] = field(default_factory=list)
    parent_from_child: list[np.ndarray] = field(default_factory=list)
    before_jump: "_Edge | None" = None  # kept a moment, for the last frames from before the jump


class TransformTree:
    def __init__(self) -> None:
        self._edges: dict[str, _Edge] = {}

    def add(self, parent: str, child: str, parent_from_child: np.ndarray, stamp_ns: int | None = None) -> None:
        """Without a stamp the edge is static."""
        if not parent or not child or parent == child:
            raise ValueError(f"a transform from '{parent}' to '{child}' joins no two frames")
        edge = self._edges.get(child)
        if stamp_ns is None:
            self._edges[child] = _Edge(parent, True, [0], [parent_from_child])
            return
        if edge is None or edge.static or edge.parent != parent:
            edge = self._edges[child] = _Edge(parent, False)
        elif stamp_ns < edge.stamps_ns[-1] - JUMP_NS:
            edge = self._edges[child] = _Edge(parent, False, before_jump=replace(edge, before_jump=None))
        elif stamp_ns > edge.stamps_ns[0] + JUMP_NS:
            edge.before_jump = None
        place = bisect.bisect(edge.stamps_ns, stamp_ns)
        edge.stamps_ns.insert(place, stamp_ns)
        edge.parent_from_child.insert(place, parent_from_child)
        stale = max(bisect.bisect(edge.stamps_ns, stamp_ns - HISTORY_NS) - 1, len(edge.stamps_ns) - MOST_SAMPLES, 0)
        del edge.stamps_ns[:stale], edge.parent_from_child[:stale]

    def ancestors(self, frame: str) -> list[str]:
        """From the frame itself up to its root."""
        line = [frame]
        while line[-1] in self._edges and self._edges[line[-1]].parent not in line:
            line.append(self._edges[line[-1]].parent)
        return line

    def chain(self, target: str, source: str) -> tuple[list[str], list[str]]:
        """Each frame's line up to and including their first common ancestor."""
        up, down = self.ancestors(target), self.ancestors(source)
        common = next((frame for frame in up if frame in down), None)
        if common is None:
            known = sorted({*self._edges, *(edge.parent for edge in self._edges.values())})
            listed = f"its frames are {', '.join(known[:30])}" if known else "no transform has arrived"
            raise NotConnectedError(f"TF does not connect '{source}' to '{target}' ({listed})")
        return up[: up.index(common) + 1], down[: down.index(common) + 1]

    def lookup(self, target: str, source: str, stamp_ns: int) -> np.ndarray:
        """target_from_source at that time."""
        common_from = []
        for line in self.chain(target, source):
            transform = np.eye(4)
            for frame in line[:-1]:
                transform = self._parent_from(frame, stamp_ns) @ transform
            common_from.append(transform)
        return invert(common_from[0]) @ common_from[1]

    def _parent_from(self, child: str, stamp_ns: int) -> np.ndarray:
        edge = self._edges[child]
        if edge.before_jump and stamp_ns > edge.stamps_ns[-1] + JUMP_NS:
            edge = edge.before_jump
        stamps, poses = edge.stamps_ns, edge.parent_from_child
        if edge.static:
            return poses[0]
        if not stamps[0] <= stamp_ns <= stamps[-1]:
            lag_ns = stamp_ns - (stamps[-1] if stamp_ns > stamps[-1] else stamps[0])
            side = "ends {:.3f} s before" if lag_ns > 0 else "starts {:.3f} s after"
            raise NotCoveredError(
                f"TF from '{edge.parent}' to '{child}' {side.format(abs(lag_ns) / 1e9)} the data", lag_ns
            )
        after = bisect.bisect_left(stamps, stamp_ns)
        if stamps[after] == stamp_ns:
            return poses[after]
        share = (stamp_ns - stamps[after - 1]) / (stamps[after] - stamps[after - 1])
        return interpolate(poses[after - 1], poses[after], share)
