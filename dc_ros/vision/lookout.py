"""One camera's vision from frame to frame: following corners, and choosing the images that the encoder reads."""

from concurrent.futures import Executor, Future

from dc_ros.vision.keyframe import Exposure, Keyframe
from dc_ros.vision.outlook import MOVED_M, Outlook
from dc_ros.vision.reader import Reader

# Between keyframes: the least; while the robot moves; and while nothing does.
SOONEST_S, MOVING_S, RESTING_S = 0.15, 0.45, 2.0
MEAN_S, BURST = 0.4, 3.0  # there is time for one in so long, and so many can be saved up
CHANGED, UNCOVERED = 0.001, 0.06  # shares of the image
STALE_S = 3.0


class Lookout:
    """A keyframe is used from the first frame after the executor has read it."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._reading: Future[Keyframe | None] | None = None
        self._last: Exposure | None = None  # that was sent to be read
        self._credit, self._unconfirmed = BURST, False
        self.keyframe: Keyframe | None = None

    def offer(self, reader: Reader, exposure: Exposure, outlook: Outlook | None) -> None:
        """`outlook` is from the present keyframe."""
        last = self._last
        waited_s = STALE_S if last is None else abs(exposure.stamp_ns - last.stamp_ns) / 1e9
        credit = min(self._credit + waited_s / MEAN_S, BURST)
        # Something new is looked at twice, and soon, since one look makes no mark.
        new = outlook is None or outlook.changed > CHANGED
        if new or self._unconfirmed or (outlook and outlook.uncovered > UNCOVERED):
            wait_s = SOONEST_S
        else:
            moved = last and abs(exposure.world_from_camera - last.world_from_camera).max() > MOVED_M
            wait_s = MOVING_S if moved else RESTING_S
        if self._reading or waited_s < wait_s or credit < 1:
            return
        self._last, self._credit, self._unconfirmed = exposure, credit - 1, new
        self._reading = self._executor.submit(Keyframe.read, reader, exposure)

    def collect(self) -> Keyframe | None:
        """The keyframe that has been read since the last call, if any."""
        if not (self._reading and self._reading.done()):
            return None
        reading, self._reading = self._reading, None
        self.keyframe = reading.result()
        return self.keyframe
