"""PointCloud2 messages as points and their times."""

from typing import Any

import numpy as np

from dc_ros.limits import MAX_POINTS
from dc_ros.stream.messages import POINT_TYPES, stamp_ns

TIME_FIELDS = ("time", "t", "timestamp", "time_stamp", "offset_time")
LONGEST_SWEEP_S = 1.0


def field(message: Any, *names: str) -> np.ndarray | None:
    """A [height, width] view of the first of these fields that the cloud has."""
    width, height, step = message.width, message.height, message.point_step
    if width * height > MAX_POINTS:
        raise ValueError(f"the cloud has {width * height} points, past the limit of {MAX_POINTS}")
    if width * height == 0:
        raise ValueError("the cloud is empty")
    row_step = message.row_step if height > 1 else width * step  # drivers are careless with it in flat clouds
    if row_step < width * step or len(message.data) < height * row_step:
        raise ValueError(
            f"{width}x{height} points of {step} bytes do not fit row_step {row_step} and {len(message.data)} bytes: "
            "the cloud is truncated or mislabelled"
        )
    found = next((field for name in names for field in message.fields if field.name == name), None)
    if found is None:
        return None
    dtype = np.dtype((">" if message.is_bigendian else "<") + POINT_TYPES.get(found.datatype, "V1"))
    if dtype.kind == "V" or found.offset + dtype.itemsize > step:
        raise ValueError(
            f"field {found.name} (type {found.datatype} at {found.offset}) does not fit {step}-byte points"
        )
    return np.ndarray((height, width), dtype, memoryview(message.data), found.offset, (row_step, step))


def decode_points(message: Any) -> np.ndarray:
    """Every point as float32 x, y, z, those that are no return included."""
    axes = [field(message, name) for name in "xyz"]
    points = np.empty((message.height, message.width, 3), np.float32)
    for index, axis in enumerate(axes):
        if axis is None or axis.dtype.kind != "f":
            names = ", ".join(field.name for field in message.fields)
            raise ValueError(f"the cloud needs floating-point fields x, y and z, and has: {names}")
        with np.errstate(over="ignore", invalid="ignore"):
            points[..., index] = axis
    return points.reshape(-1, 3)


def decode_times(message: Any) -> np.ndarray | None:
    """Each point's seconds after the header's stamp, or None if the driver gives no usable times."""
    values = field(message, *TIME_FIELDS)
    if values is None:
        return None
    with np.errstate(all="ignore"):
        times = values.astype(np.float64).reshape(-1)
        if values.itemsize < 8:
            times *= 1 if values.dtype.kind == "f" else 1e-9
        elif np.abs(times[np.isfinite(times)]).max(initial=0) > LONGEST_SWEEP_S:
            times = _from_absolute(times, stamp_ns(message))
        usable = np.abs(times) <= LONGEST_SWEEP_S
    return np.where(usable, times, 0).astype(np.float32) if usable.mean() > 0.2 else None


def _from_absolute(times: np.ndarray, header_ns: int) -> np.ndarray:
    times[~(times > 0)] = np.nan  # points with no return may have no time
    first, last = np.fmin.reduce(times), np.fmax.reduce(times)
    per_second = 1e9 if last - first > 1e3 or last > 1e11 else 1
    start = header_ns / 1e9 * per_second
    # A sensor on its own clock under a header on the host's: the header marks the sweep's start.
    return (times - (start if abs(first - start) < LONGEST_SWEEP_S * per_second else first)) / per_second
