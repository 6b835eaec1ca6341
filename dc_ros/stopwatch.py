"""Time per stage of the latest frame, for the benchmark."""

import time


class Stopwatch:
    def __init__(self) -> None:
        self.start()

    def start(self) -> None:
        self.laps_s: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        now = time.perf_counter()
        self.laps_s[stage], self._last = now - self._last, now
