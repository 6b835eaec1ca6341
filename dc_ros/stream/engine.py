"""The one path that the node, the offline commands and the Python class all run."""

from collections.abc import Mapping

from dc_ros.fault import FaultError
from dc_ros.stream.intake import Intake, Work
from dc_ros.stream.job import Job
from dc_ros.stream.pipeline import Pipeline
from dc_ros.stream.settings import Settings


class Engine:
    """Give messages to `intake`, pass what it has ready to `jobs_of`, and serve those with `pipeline`.

    Only the intake is touched by arriving messages, so only that needs a lock where there are threads.
    """

    def __init__(self, settings: Settings, topics: Mapping[str, str], live: bool = False) -> None:
        """`live` puts slow work in the background. Without it, the same input always gives the same results."""
        self.intake = Intake(settings, topics)
        self.pipeline = Pipeline(settings, live=live)

    def jobs_of(self, work: Work) -> list[Job]:
        """With every sweep in the world. A worker that must keep up with the sensors asks a Triage instead."""
        for placed in work.sweeps:
            self.pipeline.add(placed)
        return work.jobs

    def dropped(self, job: Job, fault: FaultError, now_s: float) -> None:
        self.intake.cameras[job.camera.name].health.dropped(fault, now_s)
