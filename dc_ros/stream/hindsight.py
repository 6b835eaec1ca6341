"""What one camera's frame may use of the past: remembered returns, and an earlier image."""

from dc_ros.completion.frame import Previous
from dc_ros.stream.projected import Projected
from dc_ros.stream.recent_images import RecentImages, Shot
from dc_ros.world.album import Album, Thumbnail
from dc_ros.world.poses import Tracking
from dc_ros.world.render import Recalled, recall

STAMP_SLACK_NS = 20_000_000  # sweeps and images are not evenly spaced


class Hindsight:
    def __init__(self) -> None:
        self._album, self._images = Album(), RecentImages()

    def previous(self, projected: Projected) -> Previous | None:
        """Call this once for each frame, as it also keeps the frame's image."""
        job, lead, world_from_camera = projected.job, projected.job.sightings[0].placed, projected.world_from_camera
        if world_from_camera is None:
            return None
        shot = Shot(job.image.stamp_ns, projected.rgb, projected.K, world_from_camera, lead.started_ns)
        return self._images.add(shot, lead.tracked_since_ns)

    def recall(self, projected: Projected) -> tuple[Tracking, Recalled | None]:
        """Likewise. The tracking is the sweep's own, unless the images show that the robot stands."""
        job, lead, world_from_camera = projected.job, projected.job.sightings[0].placed, projected.world_from_camera
        if world_from_camera is None:
            return lead.tracking, None
        thumbnail = Thumbnail.of(job.image.stamp_ns, projected.rgb, projected.K, world_from_camera)
        self._album.add(thumbnail, lead.started_ns, lead.memory[-1].stamp_ns if lead.memory else lead.middle_ns)

        since_ns, tracking = lead.tracked_since_ns, lead.tracking
        way = projected.camera_from_sweeps[0][:3, :3] @ lead.loosest
        if (
            lead.memory
            and not job.frozen
            and lead.memory[-1].stamp_ns < since_ns
            and (still_ns := self._album.still_since_ns(projected.sparse, way)) < thumbnail.stamp_ns
        ):
            since_ns = min(since_ns, still_ns - (thumbnail.stamp_ns - lead.middle_ns) - STAMP_SLACK_NS)
            tracking = tracking if tracking.tracked else Tracking.STANDING
        present = {
            each.placed.lidar: each.placed for each in job.sightings if each.placed.started_ns == lead.started_ns
        }
        # A LiDAR that has stopped is not remembered either: nothing would correct its returns.
        past = [
            sweep
            for sweep in lead.memory
            if sweep.lidar in present and since_ns <= sweep.stamp_ns < present[sweep.lidar].middle_ns
        ]
        if not past:
            return tracking, None
        judges = [
            (each.ranges, each.world_from_lidar)
            for each in present.values()
            if each.ranges and each.world_from_lidar is not None
        ]
        return tracking, recall(past, judges, lead.middle_ns, self._album, projected.K, projected.rgb.shape)
