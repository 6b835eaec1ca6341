"""Why a frame was not served."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum


class Cause(Enum):
    """Drops are counted under these. docs/troubleshooting.md has the fix for each."""

    CLOCKS = "clocks"
    ZERO_STAMP = "zero_stamp"
    UNPAIRED = "unpaired"
    NO_SWEEP = "no_sweep"
    NO_TF = "no_tf"
    LATE_TF = "late_tf"
    BAD_TF = "bad_tf"
    NO_CAMERA_INFO = "no_camera_info"
    UNCALIBRATED = "uncalibrated"
    CAMERA_SIZE = "camera_size"
    LENS = "lens"
    BASELINE = "baseline"
    SAME_FRAME = "same_frame"
    NOT_OPTICAL = "not_optical"
    EXTRINSICS = "extrinsics"
    BAD_IMAGE = "bad_image"
    BAD_CLOUD = "bad_cloud"
    NO_RETURNS = "no_returns"
    NOTHING_TRUSTED = "nothing_trusted"
    FROZEN = "frozen"
    BUSY = "busy"
    SWEEPS = "sweeps"
    INTERNAL = "internal"


class FaultError(ValueError):
    """The text names the fix too."""

    def __init__(self, cause: Cause, text: str) -> None:
        super().__init__(text)
        self.cause = cause


@contextmanager
def blamed(cause: Cause) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise FaultError(cause, str(error)) from error
