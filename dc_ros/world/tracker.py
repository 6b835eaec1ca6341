"""Every LiDAR's sweeps in one frame: the lead's are tracked, and the others ride along."""

import numpy as np

from dc_ros.geometry.motion import along, carried
from dc_ros.world.placed import Placed, step_by_tf
from dc_ros.world.poses import Fix, Odometry, Tracking
from dc_ros.world.registration import SAMPLED
from dc_ros.world.tf_motion import Compensation, Motion

BY_LIDAR = "compensated by LiDAR odometry"
LONGEST_GAP_S = 2.0  # a velocity from longer ago says nothing
BRIDGED_S = 0.35  # at the last velocity, where nothing tells the motion. After that, the world starts again
ABSURD = 1000  # as a step (m) or a velocity (m/s)
MOST_LIDARS = 32


class Tracker:
    def __init__(self, registering: bool = True) -> None:
        """Without `registering`, TF is believed."""
        self._odometry = Odometry() if registering else None
        self.lead: Placed | None = None
        self._lasts: dict[str, Placed] = {}  # by LiDAR, so that any can take the lead
        self._twist: np.ndarray | None = None  # the lead's last known velocity
        self._guessed_s = 0.0
        # The lead's returns as they were registered. Deskewed again, they would feed a velocity's error to the next.
        self.sample = np.empty((0, 3), np.float32)

    def locate(self, placed: Placed) -> None:
        if placed.point_times and (twist := self._best_twist(placed)) is not None:
            placed.sweep = placed.point_times.checked(placed.sweep, twist)
        if placed.leads:
            self._track(placed)
        else:
            self._place_beside_lead(placed)
        if placed.fix:
            self._lasts = dict([*self._lasts.items(), (placed.lidar, placed)][-MOST_LIDARS:])

    def register_against(self, placed: Placed, moving: np.ndarray) -> None:
        """Call this after each `locate` of the lead, with which of its `sample` are moving."""
        if self._odometry and placed.fix:
            self._odometry.add(self.sample.compress(~moving, axis=0), self.sample.compress(moving, axis=0), placed.fix)

    def stands(self) -> None:
        """A camera has measured that."""
        self._twist, self._guessed_s = np.zeros(6), 0.0

    def _best_twist(self, placed: Placed) -> np.ndarray | None:
        lead, mount = self.lead, placed.rig.lead_from_lidar
        if placed.motion.twist is not None or placed.motion.state is Compensation.OFF:
            return placed.motion.twist
        if lead is None or lead.motion.twist is None or abs(placed.middle_ns - lead.middle_ns) > LONGEST_GAP_S * 1e9:
            return None
        if placed.leads:
            return lead.motion.twist if lead.lidar == placed.lidar and lead.middle_ns < placed.middle_ns else None
        return None if mount is None else carried(lead.motion.twist, mount)

    def _track(self, placed: Placed) -> None:
        lead, last, from_tf = self.lead, self._lasts.get(placed.lidar), placed.motion
        guessed = self._best_twist(placed)
        placed.motion = from_tf._replace(twist=guessed)
        self.sample = placed.deskewed(SAMPLED)
        if last and lead and last.started_ns == lead.started_ns and last.sweep.stamp_ns < placed.sweep.stamp_ns:
            lost, fix = self._guessed_s > BRIDGED_S, self._follow(last, placed, last is lead)
        else:
            lost, fix = (
                True,
                Fix(Tracking.STARTING if self._odometry else Tracking.OFF, placed.sweep.stamp_ns, np.eye(4)),
            )
            self._odometry, self._twist, self._guessed_s = self._odometry and Odometry(), guessed, 0.0
            self._lasts = {}
        placed.motion = _motion_after(fix, from_tf)
        placed.fix, placed.guessed_s, self.lead = fix, self._guessed_s, placed

        # Until its velocity is first measured, a LiDAR's sweeps and all that is made of them are skewed.
        if skewed := guessed is None and placed.motion.twist is not None:
            self._odometry, self.sample = self._odometry and Odometry(), placed.deskewed(SAMPLED)
        placed.started_ns = placed.middle_ns if lost or not lead else lead.started_ns
        unbroken = lead and fix.tracking.tracked and not (lost or skewed)
        placed.tracked_since_ns = lead.tracked_since_ns if lead and unbroken else placed.middle_ns

    def _follow(self, last: Placed, placed: Placed, led: bool) -> Fix:
        assert last.fix
        stamp_ns, step = placed.sweep.stamp_ns, step_by_tf(last, placed)
        seconds = (stamp_ns - last.sweep.stamp_ns) / 1e9
        twist = self._twist if led else last.motion.twist
        twist = None if seconds > LONGEST_GAP_S or self._guessed_s > BRIDGED_S else twist
        step, twist = (each if each is not None and np.abs(each).max() < ABSURD else None for each in (step, twist))
        if self._odometry:
            fix = self._odometry.locate(self.sample, placed.sweep.planar, stamp_ns, last.fix, step, twist)
            # A scanner turns slowly on a robot that turns fast, and its few points are cheap to register twice.
            if placed.sweep.planar and step is None and twist is not None and fix.twist is not None:
                placed.motion = placed.motion._replace(twist=fix.twist)
                self.sample = placed.deskewed(SAMPLED)
                fix = self._odometry.locate(self.sample, True, stamp_ns, last.fix, None, fix.twist)
        else:
            guess = along(np.zeros(6) if twist is None else twist, seconds) if step is None else step
            fix = Fix(Tracking.OFF, stamp_ns, last.world_from_lidar @ guess)
        if step is not None or fix.tracking.tracked:
            self._twist, self._guessed_s = placed.motion.twist if fix.twist is None else fix.twist, 0.0
        else:
            self._guessed_s += np.inf if twist is None else seconds
        return fix._replace(tracking=Tracking.JUMPED) if placed.motion.jumped and self._guessed_s < BRIDGED_S else fix

    def _place_beside_lead(self, placed: Placed) -> None:
        lead, mount = self.lead, placed.rig.lead_from_lidar
        if placed.motion.twist is None and (twist := self._best_twist(placed)) is not None:
            placed.motion = Motion(Compensation.DONE, BY_LIDAR, twist)
        if lead and mount is not None and abs(seconds := (placed.middle_ns - lead.middle_ns) / 1e9) < LONGEST_GAP_S:
            since = np.eye(4) if lead.motion.twist is None else along(lead.motion.twist, seconds)
            placed.fix = Fix(lead.tracking, placed.sweep.stamp_ns, lead.world_from_lidar @ since @ mount)
            placed.started_ns, placed.tracked_since_ns = lead.started_ns, lead.tracked_since_ns


def _motion_after(fix: Fix, from_tf: Motion) -> Motion:
    """The sweeps' own velocity stands in where TF has none, or one that they contradict."""
    doubted = from_tf.twist is None or fix.tracking is Tracking.CONTRADICTED
    if fix.twist is None or not doubted or from_tf.state is Compensation.OFF:
        return from_tf
    if from_tf.state is Compensation.FAILED:  # odometry that fails is still worth a warning
        return Motion(Compensation.FAILED, f"{BY_LIDAR}, and otherwise {from_tf.note}", fix.twist)
    return from_tf._replace(state=Compensation.DONE, note=BY_LIDAR, twist=fix.twist)
