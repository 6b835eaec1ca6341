"""Pairing each sweep with the image nearest to when it looked through the camera's view.

A pair is out as soon as no nearer image can come.
"""

from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dc_ros.geometry.history import JUMP_NS
from dc_ros.msgs.sweep import Sweep, Timing

HOLD_S = 1.0  # how far one sensor's messages may trail the other's
GRACE_S = 0.2  # after a jump in time, for the last messages from before it
MOST_BYTES, MOST_MESSAGES = 400 << 20, 256  # for each sensor


@dataclass
class _Held:
    message: Any
    stamp_ns: int
    size: int  # bytes
    arrival_s: float
    expiry_s: float
    window_ns: tuple[int, int] = (0, 0)  # for a cloud: in which its image may lie
    passed_s: float | None = None  # for a cloud: when an image from after it was first seen


class Pair(NamedTuple):
    image: Any  # None if no image is near enough
    cloud: Any
    arrival_s: float  # of the later of the two


def look_time_ns(sweep: Sweep, axis: np.ndarray | None) -> int:
    """When the LiDAR looked along the camera's optical `axis`, which is in its own frame."""
    if sweep.times_s is None or sweep.timing is Timing.AZIMUTH:  # a guess at the times must not choose another image
        return sweep.stamp_ns
    every = len(sweep.points) // 500 + 1
    points, times_s = sweep.points[::every], sweep.times_s[::every]
    if axis is not None and (ahead := points @ axis > np.cos(np.radians(40)) * np.linalg.norm(points, axis=1)).any():
        times_s = times_s[ahead]
    # A little towards the stamp, so that an image which shares the stamp wins a tie.
    return sweep.stamp_ns + round(0.85e9 * float(np.sort(times_s)[len(times_s) // 2]))


def window_ns(sweep: Sweep, look_ns: int, tolerance_s: float) -> tuple[int, int]:
    """An image may be taken during the sweep, or within the tolerance of its stamp or its look at the camera's view."""
    first_s, last_s = (0, 0) if sweep.times_s is None else (float(sweep.times_s.min()), float(sweep.times_s.max()))
    if sweep.timing is Timing.AZIMUTH:  # the stamp may be at either end
        first_s, last_s = first_s - last_s, last_s - first_s
    look_s = (look_ns - sweep.stamp_ns) / 1e9
    first_s, last_s = min(first_s, min(look_s, 0) - tolerance_s), max(last_s, max(look_s, 0) + tolerance_s)
    return sweep.stamp_ns + round(first_s * 1e9), sweep.stamp_ns + round(last_s * 1e9)


class Pairer:
    """Times in seconds are those of arrival, on any steady clock."""

    def __init__(self, wait_s: float) -> None:
        self._wait_s = wait_s
        self._images: list[_Held] = []
        self._clouds: list[_Held] = []
        self._overflow: list[_Held] = []
        self._periods_ns: deque[int] = deque(maxlen=15)
        self._last_image_ns: int | None = None
        self._last_cloud_ns: int | None = None

    @property
    def waiting(self) -> bool:
        return bool(self._clouds)

    def add_image(self, message: Any, stamp: int, size: int, now_s: float) -> None:
        if self._last_image_ns is not None and stamp != self._last_image_ns:
            self._periods_ns.append(abs(stamp - self._last_image_ns))
        self._hold(self._images, _Held(message, stamp, size, now_s, now_s + HOLD_S), self._last_image_ns)
        self._last_image_ns = stamp
        self._images = [image for image in self._images if image.expiry_s > now_s]

    def add_cloud(self, message: Any, stamp: int, size: int, now_s: float, window: tuple[int, int]) -> None:
        held = _Held(message, stamp, size, now_s, now_s + HOLD_S, window)
        self._overflow += self._hold(self._clouds, held, self._last_cloud_ns)
        self._last_cloud_ns = stamp
        # No later cloud can want these, short of a jump in time, and large images add up.
        oldest_ns = min(cloud.window_ns[0] for cloud in self._clouds) - JUMP_NS
        self._images = [held for held in self._images if held.stamp_ns > oldest_ns or held.arrival_s > now_s - GRACE_S]

    def take(self, now_s: float) -> list[Pair]:
        """The clouds whose fate is settled, in order of arrival."""
        pairs, self._overflow = [Pair(None, cloud.message, now_s) for cloud in self._overflow], []
        settled: list[Pair] = []
        waiting, newest_ns = [], 0
        for cloud in reversed(self._clouds):
            images = [image for image in self._images if image.expiry_s > cloud.arrival_s]
            best = min(reversed(images), key=lambda image: abs(image.stamp_ns - cloud.stamp_ns), default=None)
            # A cloud that a newer one has overtaken waits no longer, so that outputs stay in order.
            due = now_s >= cloud.expiry_s or 0 < newest_ns - cloud.stamp_ns < JUMP_NS
            if not (due or (best and self._settled(cloud, best, [image.stamp_ns for image in images], now_s))):
                waiting.append(cloud)
            elif best and cloud.window_ns[0] <= best.stamp_ns <= cloud.window_ns[1]:
                settled.append(Pair(best.message, cloud.message, max(best.arrival_s, cloud.arrival_s)))
                newest_ns = cloud.stamp_ns
            else:
                settled.append(Pair(None, cloud.message, now_s))
        self._clouds = waiting[::-1]
        return pairs + settled[::-1]

    def _settled(self, cloud: _Held, best: _Held, stamps_ns: list[int], now_s: float) -> bool:
        offset = abs(best.stamp_ns - cloud.stamp_ns)
        # With one interval seen, a lost image could pass for the period.
        if offset == 0 or (len(self._periods_ns) > 2 and offset <= 0.45 * min(self._periods_ns)):
            return True
        later = [stamp for stamp in stamps_ns if 0 < stamp - cloud.stamp_ns < JUMP_NS]
        if not later:
            return False
        before = [stamp for stamp in stamps_ns if stamp <= cloud.stamp_ns]
        # Neighbours one period apart leave no room for another image.
        if before and len(self._periods_ns) > 2 and min(later) - max(before) < 1.5 * min(self._periods_ns):
            return True
        # An image is missing here. It may only be late.
        cloud.passed_s = now_s if cloud.passed_s is None else cloud.passed_s
        return now_s >= cloud.passed_s + self._wait_s

    def _hold(self, queue: list[_Held], new: _Held, last_ns: int | None) -> list[_Held]:
        """Returns what had to make room."""
        stamp, now_s = new.stamp_ns, new.arrival_s
        if last_ns is not None and stamp < last_ns - JUMP_NS:
            # The other sensor may have jumped already, so its newest messages stay.
            for held in self._images + self._clouds:
                if held.arrival_s < now_s - GRACE_S:
                    held.expiry_s = min(held.expiry_s, now_s)
                elif held.stamp_ns > stamp + JUMP_NS:
                    held.expiry_s = min(held.expiry_s, now_s + GRACE_S)
        queue.append(new)
        evicted = []
        while len(queue) > MOST_MESSAGES or (len(queue) > 2 and sum(held.size for held in queue) > MOST_BYTES):
            evicted.append(queue.pop(0))
        return evicted
