"""A camera's images on their way to being jobs: paired with sweeps, and given their calibration and extrinsics."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from msgspec import structs

from dc_ros.fault import Cause, FaultError
from dc_ros.geometry.tree import TransformTree
from dc_ros.msgs import messages
from dc_ros.msgs.images import Gain, Image
from dc_ros.msgs.messages import frame_name
from dc_ros.msgs.sweep import Sweep
from dc_ros.rig.camera_infos import CameraInfos
from dc_ros.rig.mounting import Mount, find_mount
from dc_ros.rig.sensors import NamedCameraSettings, parse_extrinsics
from dc_ros.stream.health import StreamHealth
from dc_ros.stream.inputs import SILENCE_S, Input, input_name
from dc_ros.stream.job import CameraSource, Job, Sighting
from dc_ros.stream.lidar_feed import Lidar, LidarFeed
from dc_ros.stream.pairing import Pairer, look_time_ns, window_ns
from dc_ros.stream.repeats import Repeats
from dc_ros.stream.settings import Settings
from dc_ros.world.placed import Placed
from dc_ros.world.tf_motion import PoseOnItsWayError, step_to

MOST_PENDING = 64
OTHER_CLOCK_S = 0.5  # a smaller difference in the stamps' lead may be the drivers' delays


class _Pending(NamedTuple):
    image: Image
    trigger: tuple[Lidar, Placed] | None  # the sweep that it was paired with, if a sweep triggers
    arrival_s: float
    deadline_s: float


class CameraFeed:
    def __init__(
        self, name: str, settings: Settings, topics: dict[str, str], lidars: Sequence[LidarFeed], tree: TransformTree
    ) -> None:
        own: NamedCameraSettings = settings.each_camera()[name]
        self.name, self._sync, self._lidars, self._tree = name, settings.sync, lidars, tree
        image, info = (input_name(name, role) for role in ("image", "camera_info"))
        self.infos, self.gain = CameraInfos(own, topics[image]), Gain()
        self.settings = structs.replace(own, time_offset=self.infos.time_offset_s)
        compressed = settings.image_transport == "compressed" or topics[image].endswith("/compressed")
        self.input = Input(image, topics[image], (messages.COMPRESSED if compressed else messages.IMAGE,))
        self.info_input = Input(info, topics.get(info, ""), (messages.INFO,))
        inputs = [self.input, *(feed.input for feed in lidars), *([] if own.calibration else [self.info_input])]
        self.health = StreamHealth(inputs, {role: topics.get(role, f"/{role}") for role in ("tf", "tf_static")})

        # In place of TF: the camera's own setting and file are for the first LiDAR, and a LiDAR's for the first camera.
        first = name == next(iter(settings.each_camera()))
        given = {feed: feed.extrinsics for feed in lidars if first and feed.extrinsics is not None}
        if (pose := parse_extrinsics(own.extrinsics)) is not None:
            given[lidars[0]] = pose
        self.extrinsics = ({} if self.infos.extrinsics is None else {lidars[0]: self.infos.extrinsics}) | given

        self._pairer = Pairer(settings.sync.wait)
        self._pending: deque[_Pending] = deque(maxlen=MOST_PENDING)
        self._frame: str | None = frame_name(own.frame) or None
        self._last: _Pending | None = None
        self._repeats = Repeats()

    @property
    def waiting(self) -> bool:
        return self._pairer.waiting or bool(self._pending)

    def add_image(self, image: Image, now_s: float) -> None:
        self._frame = frame_name(self.settings.frame) or image.frame
        if self._sync.trigger == "image":
            self._pending.append(_Pending(image, None, now_s, now_s + self._sync.wait))
        else:
            self._pairer.add_image(image, image.stamp_ns, image.data.nbytes, now_s)

    def expect(self, frame: str) -> None:
        """The frame that its images will probably have, for the sweeps that come before the first."""
        self._frame = self._frame or frame or None

    def add_trigger(self, lidar: Lidar, placed: Placed) -> None:
        if self._sync.trigger == "points":
            sweep, mount = placed.sweep, self.mount_if_known(lidar, placed.sweep)
            look_ns = look_time_ns(sweep, None if mount is None else mount[2, :3])
            self._pairer.add_cloud(
                (lidar, placed),
                look_ns,
                sweep.nbytes,
                placed.arrival_s,
                window_ns(sweep, look_ns, self._sync.tolerance),
            )

    def mount_if_known(self, lidar: Lidar, sweep: Sweep) -> np.ndarray | None:
        """camera_from_lidar at the sweep's stamp."""
        if self._frame is not None:
            with suppress(FaultError):
                return self._mount(self._frame, lidar, sweep, sweep.stamp_ns).camera_from_lidar
        return None

    def take(self, now_s: float) -> list[Job]:
        """The jobs that have become ready, oldest first. Drops go to `health`."""
        for image, trigger, arrival_s in self._pairer.take(now_s):
            if image is None:
                self.health.dropped(self._unpaired(trigger[0].feed, now_s), now_s)
            # When another LiDAR takes the lead, its sweep may ask for the image that was just served.
            elif not (self._last and self._last.image is image and self._last.trigger[0] is not trigger[0]):  # type: ignore[index]
                self._last = _Pending(image, trigger, arrival_s, now_s + self._sync.wait)
                self._pending.append(self._last)
        jobs = []
        while self._pending:
            patient = now_s < self._pending[0].deadline_s
            try:
                if (job := self._prepare(self._pending[0], patient, now_s)) is None:
                    break
                jobs.append(job)
            except PoseOnItsWayError:
                break
            except FaultError as fault:
                if patient:
                    break
                self.health.dropped(fault, now_s)
            self._pending.popleft()
        return jobs

    def _prepare(self, pending: _Pending, patient: bool, now_s: float) -> Job | None:
        image, frame = pending.image, frame_name(self.settings.frame) or pending.image.frame
        calibration = self.infos.calibration_at(image.stamp_ns, self.info_input.topic, patient)
        sweeps = self._sweeps_for(pending, patient, now_s)
        if calibration is None or sweeps is None:
            return None
        sightings, faults = [], {}
        for lidar, placed in sweeps:
            try:
                mount = self._mount(frame, lidar, placed.sweep, image.stamp_ns)
                step = step_to(self._tree, placed.sweep, placed.motion, image.stamp_ns, patient)
                sightings.append(Sighting(placed, mount, step))
            except FaultError as fault:
                faults[lidar] = fault
        if faults and (patient or not any(each.placed.leads or not each.placed.sweep.planar for each in sightings)):
            raise next(iter(faults.values()))
        for lidar in faults:  # one LiDAR without extrinsics does not stop the others
            lidar.feed.health.dropped(faults[lidar], now_s)
        source = CameraSource(self.name, self.input.topic, self.settings, calibration, self.infos.from_kitti_files)
        return Job(source, image, tuple(sightings), pending.arrival_s, self._is_frozen(image, sweeps[0][0], now_s))

    def _is_frozen(self, image: Image, lidar: Lidar, now_s: float) -> bool:
        self._repeats.add(image.data, image.stamp_ns)
        if self._repeats.lasting:
            # Sweeps that repeat too are a simulator's, whatever its odometry says. One sweep's velocity may be noise.
            self._repeats.frozen |= not lidar.repeats.lasting and self._repeats.moving_meanwhile(lidar.recent) > 1
            self.input.repeated(self._repeats.frozen, now_s)
        return self._repeats.frozen

    def _sweeps_for(self, pending: _Pending, patient: bool, now_s: float) -> list[tuple[Lidar, Placed]] | None:
        """Each live LiDAR's, the lead's first. None while another LiDAR's is worth waiting for."""
        trigger = pending.trigger
        stamp_ns = trigger[1].middle_ns if trigger else pending.image.stamp_ns
        others = [
            lidar for feed in self._lidars for lidar in feed.lidars.values() if not trigger or lidar is not trigger[0]
        ]
        found = [(lidar, placed) for lidar in others if (placed := lidar.sweep_for(stamp_ns))]
        if trigger:
            return (
                None if patient and any(lidar.has_nearer_coming(stamp_ns) for lidar, _ in found) else [trigger, *found]
            )
        if not any(placed.leads or not placed.sweep.planar for _, placed in found):
            text = "no recent sweep is near the image in time, so nothing is published. Check the LiDAR"
            raise self._clock_fault(self._lidars[0], now_s) or FaultError(Cause.NO_SWEEP, text)
        return sorted(found, key=lambda each: (each[1].sweep.planar, not each[1].leads))

    def _mount(self, frame: str, lidar: Lidar, sweep: Sweep, stamp_ns: int) -> Mount:
        # Extrinsics that are set by hand belong to one frame, and not to a second LiDAR on the same topic.
        live = (other for other in lidar.feed.lidars.values() if other is lidar or other.sweep_for(sweep.middle_ns))
        given = self.extrinsics.get(lidar.feed) if next(live, lidar) is lidar else None
        return find_mount(self._tree, frame, sweep.frame, stamp_ns, given, bool(self.settings.frame), self.name)

    def clock_offset_s(self, lidar: LidarFeed) -> float | None:
        """How far the camera's stamps run ahead of the LiDAR's, for messages that arrive together."""
        image, cloud = self.input.lead_s, lidar.input.lead_s
        return None if image is None or cloud is None else image - cloud

    def _unpaired(self, lidar: LidarFeed, now_s: float) -> FaultError:
        text = (
            f"no image lay within {self._sync.tolerance:g} s of a sweep. "
            "Check the camera's rate, or raise sync.tolerance"
        )
        return self._clock_fault(lidar, now_s) or FaultError(Cause.UNPAIRED, text)

    def _clock_fault(self, lidar: LidarFeed, now_s: float) -> FaultError | None:
        offset_s = self.clock_offset_s(lidar)
        if offset_s is None or abs(offset_s) < OTHER_CLOCK_S or now_s - (self.input.heard_s or 0) > SILENCE_S:
            return None
        return FaultError(
            Cause.CLOCKS,
            f"the clocks differ: the camera's stamps are {abs(offset_s):.3f} s "
            f"{'ahead of' if offset_s > 0 else 'behind'} the LiDAR's. "
            "Have both drivers stamp with ROS time, or synchronise the sensors (PTP). "
            "If the offset is known and steady, as PTP's 37 s is, set camera.time_offset",
        )
