"""A transform tree with tf2's rules: one parent a frame, static or interpolated edges, no extrapolation."""

from dataclasses import dataclass

import numpy as np

from dc_ros.geometry.history import History
from dc_ros.geometry.rigid import invert

FORGET_S = 10.0  # a moving frame that is not heard for this long is gone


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
    parent_from_child: np.ndarray | History
    heard_s: float = 0.0


class TransformTree:
    """Times in seconds are those of arrival, on any steady clock."""

    def __init__(self) -> None:
        self._edges: dict[str, _Edge] = {}
        self._swept_s = 0.0

    def add(
        self, parent: str, child: str, parent_from_child: np.ndarray, stamp_ns: int | None = None, now_s: float = 0.0
    ) -> None:
        """Without a stamp the edge is static."""
        if not parent or not child or parent == child:
            raise ValueError(f"a transform from '{parent}' to '{child}' joins no two frames")
        edge = self._edges.get(child)
        if stamp_ns is None:
            self._edges[child] = _Edge(parent, parent_from_child)
        elif stamp_ns <= 0:
            raise ValueError("it has no stamp. Stamp it, or publish it on /tf_static if it is fixed")
        elif edge and edge.parent == parent and isinstance(edge.parent_from_child, History):
            edge.parent_from_child.add(stamp_ns, parent_from_child)
            edge.heard_s = now_s
        else:
            self._edges[child] = _Edge(parent, History(stamp_ns, parent_from_child), now_s)

    def forget_silent(self, now_s: float) -> None:
        if abs(now_s - self._swept_s) > 1:
            self._swept_s = now_s
            self._edges = {
                child: edge
                for child, edge in self._edges.items()
                if not isinstance(edge.parent_from_child, History) or now_s - edge.heard_s < FORGET_S
            }

    def ancestors(self, frame: str) -> list[str]:
        """From the frame itself up to its root."""
        line = [frame]
        while line[-1] in self._edges and self._edges[line[-1]].parent not in line:
            line.append(self._edges[line[-1]].parent)
        return line

    def fixed_children(self, frame: str) -> dict[str, np.ndarray]:
        """frame_from_child of each static edge below the frame."""
        return {
            child: edge.parent_from_child
            for child, edge in self._edges.items()
            if edge.parent == frame and not isinstance(edge.parent_from_child, History)
        }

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

    def jump_within(self, target: str, source: str, first_ns: int, last_ns: int) -> int | None:
        """The last stamp before an edge between the frames jumps in that span, as odometry does when it is reset."""
        jumps = (history.run_for(last_ns).jump_within(first_ns, last_ns) for history, _ in self._moving(target, source))
        return min((stamp_ns for stamp_ns in jumps if stamp_ns is not None), default=None)

    def clock_ns(self, target: str, source: str, now_s: float) -> int | None:
        """The present, as the stamps of the moving edges between the frames have it."""
        clocks = (history.latest_ns + round((now_s - at_s) * 1e9) for history, at_s in self._moving(target, source))
        return min(clocks, default=None)

    def _moving(self, target: str, source: str) -> list[tuple[History, float]]:
        edges = (self._edges[frame] for line in self.chain(target, source) for frame in line[:-1])
        return [(edge.parent_from_child, edge.heard_s) for edge in edges if isinstance(edge.parent_from_child, History)]

    def _parent_from(self, child: str, stamp_ns: int) -> np.ndarray:
        edge = self._edges[child]
        if not isinstance(edge.parent_from_child, History):
            return edge.parent_from_child
        run = edge.parent_from_child.run_for(stamp_ns)
        if run.covers(stamp_ns):
            return run.at(stamp_ns)
        lag_ns = stamp_ns - run.stamps_ns[-1 if stamp_ns > run.stamps_ns[-1] else 0]
        side = "ends {:.3f} s before" if lag_ns > 0 else "starts {:.3f} s after"
        raise NotCoveredError(f"TF from '{edge.parent}' to '{child}' {side.format(abs(lag_ns) / 1e9)} the data", lag_ns)


def first_named(frames: list[str], names: tuple[str, ...]) -> str | None:
    """The frame that has the earliest of the names, with any prefix such as `robot1/`."""
    return next((frame for name in names for frame in frames if frame.split("/")[-1] == name), None)
