"""The door. Messages are decoded here, once, and leave as sweeps for the world and jobs to serve. Nothing blocks."""

from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dc_ros.fault import Cause, FaultError, blamed
from dc_ros.geometry.rigid import invert, rigid
from dc_ros.geometry.tree import NotConnectedError, TransformTree
from dc_ros.msgs import messages
from dc_ros.msgs.clouds import decode_sweep
from dc_ros.msgs.images import Image
from dc_ros.msgs.messages import frame_name, stamp_ns
from dc_ros.msgs.sweep import Sweep, Timing
from dc_ros.rig.mounting import find_base
from dc_ros.stream.camera_feed import CameraFeed
from dc_ros.stream.inputs import Input
from dc_ros.stream.job import Job
from dc_ros.stream.lidar_feed import Lidar, LidarFeed
from dc_ros.stream.settings import Settings
from dc_ros.world.placed import Placed, Rig
from dc_ros.world.tf_motion import Compensation, Motion, PoseOnItsWayError, find_motion, is_world_fixed, odometry_frame

MOST_PENDING = 12  # sweeps; more means that the world cannot keep up
START_S = 0.3  # for a 3D LiDAR to be heard after a planar one


class Work(NamedTuple):
    sweeps: list[Placed]  # for the world, before any of the jobs is served
    jobs: list[Job]


class _Pending(NamedTuple):
    lidar: Lidar
    sweep: Sweep
    arrival_s: float


class Intake:
    """Times in seconds are those of arrival: a steady clock in the node, the bag's clock offline."""

    def __init__(self, settings: Settings, topics: Mapping[str, str]) -> None:
        """`topics` gives the topic of each input, by its name: `image`, `front/image`, `tf` and so on."""
        self._settings, self.tree = settings, TransformTree()
        self.lidars = [LidarFeed(name, own, dict(topics)) for name, own in settings.each_lidar().items()]
        self.cameras = {
            name: CameraFeed(name, settings, dict(topics), self.lidars, self.tree) for name in settings.each_camera()
        }
        self._pending: deque[_Pending] = deque(maxlen=MOST_PENDING)
        self.inputs: dict[str, Input] = {}
        self._doors: dict[str, Callable[[Any, float], None]] = {
            "tf": partial(self._add_transforms, False),
            "tf_static": partial(self._add_transforms, True),
        }
        for feed in self.lidars:
            self._open(feed.input, partial(self._add_cloud, feed))
        for camera in self.cameras.values():
            self._open(camera.input, partial(self._add_image, camera))
            self._open(camera.info_input, partial(self._add_info, camera))

    @property
    def waiting(self) -> bool:
        return bool(self._pending) or any(camera.waiting for camera in self.cameras.values())

    def add(self, name: str, message: Any, now_s: float) -> None:
        self._doors[name](message, now_s)

    def add_sweep(self, feed: LidarFeed, cloud: Sweep, now_s: float) -> None:
        # In a hall, all may be out of a scanner's range, and the camera must still be served.
        if not len(cloud.points) and not (cloud.planar and self._all_planar()):
            raise FaultError(Cause.NO_RETURNS, f"a cloud on {feed.input.topic} has no returns. Check the LiDAR")
        lidar = feed.lidar_of(cloud)
        if sweep := cloud if cloud.planar else lidar.assembler.add(cloud):
            self.tree.forget_silent(now_s)
            lidar.point_times.arrived(sweep, self._age_s(sweep, now_s))
            self._pending.append(_Pending(lidar, sweep, now_s))

    def take(self, now_s: float) -> Work:
        """What has become ready, oldest first. Drops go to each sensor's health."""
        sweeps = []
        while self._pending and (placed := self._placed(now_s)):
            lidar = self._pending.popleft().lidar
            lidar.repeats.judge(placed)
            if lidar.repeats.lasting:
                lidar.feed.input.repeated(lidar.repeats.frozen, now_s)
            if lidar.repeats.frozen:
                self.drop(FaultError(Cause.FROZEN, lidar.feed.input.repeat_text(frozen=True)), now_s, lidar.feed)
                continue
            lidar.hold(placed)
            sweeps.append(placed)
            for camera in self.cameras.values() if placed.leads else ():
                camera.add_trigger(lidar, placed)
        return Work(sweeps, [job for camera in self.cameras.values() for job in camera.take(now_s)])

    def _open(self, opened: Input, door: Callable[[Any, float], None]) -> None:
        self.inputs[opened.name], self._doors[opened.name] = opened, door

    def _add_transforms(self, static: bool, message: Any, now_s: float) -> None:
        self.tree.forget_silent(now_s)
        for edge in message.transforms:
            parent, child = frame_name(edge.header.frame_id), frame_name(edge.child_frame_id)
            try:
                pose = messages.matrix_of(edge.transform)
                self.tree.add(parent, child, pose, None if static else stamp_ns(edge), now_s)
            except ValueError as error:
                self.drop(FaultError(Cause.BAD_TF, f"TF from '{parent}' to '{child}' is ignored: {error}"), now_s)

    def _add_info(self, camera: CameraFeed, message: Any, now_s: float) -> None:
        corrected_ns = stamp_ns(message) + round(camera.settings.time_offset * 1e9)
        camera.info_input.heard(corrected_ns, now_s)
        camera.infos.add(corrected_ns, messages.calibration_of(message))
        camera.expect(frame_name(message.header.frame_id))

    def _add_image(self, camera: CameraFeed, message: Any, now_s: float) -> None:
        image = Image.of(message, camera.gain, round(camera.settings.time_offset * 1e9))
        camera.input.heard(image.stamp_ns, now_s)
        if min(stamp_ns(message), image.stamp_ns) <= 0:
            camera.health.dropped(_unstamped(camera.input), now_s)
        else:
            camera.add_image(image, now_s)

    def _add_cloud(self, feed: LidarFeed, message: Any, now_s: float) -> None:
        try:
            with blamed(Cause.BAD_CLOUD):
                cloud = decode_sweep(message)
            feed.input.heard(cloud.stamp_ns, now_s)
            if cloud.stamp_ns <= 0:
                raise _unstamped(feed.input)
            self.add_sweep(feed, cloud, now_s)
        except FaultError as fault:
            self.drop(fault, now_s, feed)

    def drop(self, fault: FaultError, now_s: float, feed: LidarFeed | None = None) -> None:
        """A fault of TF or of a LiDAR is every camera's."""
        for camera in self.cameras.values():
            camera.health.dropped(fault, now_s)
        if feed:
            feed.health.dropped(fault, now_s)

    def _all_planar(self) -> bool:
        return all(each.sweep.planar for feed in self.lidars for lidar in feed.lidars.values() for each in lidar.recent)

    def _age_s(self, sweep: Sweep, now_s: float) -> float | None:
        """By the odometry's clock, or else a camera's: those are the same offline as live."""
        with suppress(NotConnectedError):
            odom = odometry_frame(self.tree, sweep.frame, self._settings.motion.frame)
            if odom and (now_ns := self.tree.clock_ns(odom, sweep.frame, now_s)):
                return (now_ns - sweep.stamp_ns) / 1e9
        leads_s = [lead_s for camera in self.cameras.values() if (lead_s := camera.input.lead_s) is not None]
        return now_s + max(leads_s) - sweep.stamp_ns / 1e9 if leads_s else None

    def _placed(self, now_s: float) -> Placed | None:
        """The oldest pending sweep, or None while something that it needs may be on its way."""
        lidar, sweep, arrival_s = self._pending[0]
        patient, setting = now_s < arrival_s + self._settings.sync.wait, self._settings.motion.frame
        infos = [camera.infos for camera in self.cameras.values()]
        if patient and not any(each.known for each in infos):  # KITTI's point times are known by its camera
            return None
        if is_world_fixed(sweep, setting):
            if (centred := self._seen_from_camera(lidar, sweep)) is None and patient:
                return None
            sweep = replace(centred or sweep, times_s=None, timing=Timing.DESKEWED)
        sweep = lidar.point_times.filled_in(sweep, any(each.is_kitti for each in infos))
        self._pending[0] = _Pending(lidar, sweep, arrival_s)
        try:
            previous_ns = lidar.recent[-1].middle_ns if lidar.recent else sweep.middle_ns
            motion, rig = find_motion(self.tree, sweep, previous_ns, setting, patient), self._rig(lidar, sweep)
        except PoseOnItsWayError:
            return None
        except FaultError as fault:
            if not patient:
                self.drop(fault, now_s, self._pending.popleft().lidar.feed)
            return None
        lidar.had_odometry |= motion.twist is not None
        if not lidar.had_odometry:  # a pose without a velocity is rough, and serves only to bridge a silence
            motion = motion._replace(odom="", odom_from_lidar=None)
        elif motion.state is Compensation.NO_ODOMETRY:
            motion = Motion(Compensation.FAILED, "uncompensated: the odometry has stopped")

        lead = self._lead(lidar, sweep, now_s)
        beside = None if lead in (None, lidar) else self._lead_from(lead, lidar, sweep)
        return Placed(
            sweep, motion, lidar.name, arrival_s, lead is lidar, rig._replace(lead_from_lidar=beside), lidar.point_times
        )

    def _rig(self, lidar: Lidar, sweep: Sweep) -> Rig:
        robot, from_origin = self._settings.robot, rigid(np.eye(3), sweep.origin)
        mounts = [camera.mount_if_known(lidar, sweep) for camera in self.cameras.values()]
        if base := find_base(self.tree, sweep.frame, sweep.stamp_ns, robot.frame):
            base = base._replace(lidar_from_base=invert(from_origin) @ base.lidar_from_base)
        elif robot.box:
            text = f"robot.box needs the robot's frame, and TF has no base_link above '{sweep.frame}'. Set robot.frame"
            raise FaultError(Cause.NO_TF, text)
        return Rig(base, tuple(mount @ from_origin for mount in mounts if mount is not None))

    def _seen_from_camera(self, lidar: Lidar, sweep: Sweep) -> Sweep | None:
        """A cloud in a fixed frame does not show where the LiDAR was. The camera's place is the best guess."""
        for camera in self.cameras.values():
            if (camera_from_frame := camera.mount_if_known(lidar, sweep)) is not None:
                origin = invert(camera_from_frame)[:3, 3]
                return replace(sweep, points=sweep.points + (sweep.origin - origin).astype(np.float32), origin=origin)
        return None

    def _lead(self, arriving: Lidar, sweep: Sweep, now_s: float) -> Lidar | None:
        """The first 3D LiDAR that is alive, or else the first planar one. It is tracked, and triggers the results."""
        planar = None
        for lidar in (lidar for feed in self.lidars for lidar in feed.lidars.values()):
            newest = sweep if lidar is arriving else (placed := lidar.sweep_for(sweep.middle_ns)) and placed.sweep
            if newest and not newest.planar:
                return lidar
            planar = planar or (lidar if newest else None)
        inputs = [feed.input for feed in self.lidars]
        first_s = min((each.first_heard_s for each in inputs if each.first_heard_s is not None), default=now_s)
        return None if len(inputs) > 1 and now_s - first_s <= START_S else planar

    def _lead_from(self, lead: Lidar, lidar: Lidar, sweep: Sweep) -> np.ndarray | None:
        leading = lead.recent[-1].sweep
        mounts = (
            [camera.mount_if_known(*each) for each in ((lead, leading), (lidar, sweep))]
            for camera in self.cameras.values()
        )
        between = next(
            (invert(first) @ second for first, second in mounts if first is not None and second is not None), None
        )
        return None if between is None else rigid(np.eye(3), -leading.origin) @ between @ rigid(np.eye(3), sweep.origin)


def _unstamped(source: Input) -> FaultError:
    text = f"a message on {source.topic} has no stamp to pair it by. Have its driver stamp it"
    return FaultError(Cause.ZERO_STAMP, text)
