"""LiDAR messages as sweeps."""

from typing import Any

import numpy as np

from dc_ros.geometry.motion import BLIND_M
from dc_ros.limits import MAX_POINTS
from dc_ros.msgs import livox
from dc_ros.msgs.messages import POINT_TYPES, frame_name, stamp_ns
from dc_ros.msgs.sweep import Sweep, Timing, is_planar, returns_of

TIME_FIELDS = ("time", "t", "timestamp", "time_stamp", "offset_time", "time_offset", "timestamps", "stamps")
LONGEST_SWEEP_S, USUAL_SWEEP_S = 1.0, 0.1
UNITS_S = (1, 1e-3, 1e-6, 1e-9)


def decode_sweep(message: Any) -> Sweep:
    """Of a PointCloud2, a LaserScan, or the bytes of a Livox CustomMsg."""
    if isinstance(message, bytes):
        return decode_cloud(livox.as_cloud(message))
    return decode_scan(message) if hasattr(message, "ranges") else decode_cloud(message)


@np.errstate(all="ignore")
def decode_scan(message: Any) -> Sweep:
    if len(message.ranges) > MAX_POINTS:
        raise ValueError(f"the scan has {len(message.ranges)} ranges, past the limit of {MAX_POINTS}")
    ranges = np.asarray(message.ranges, np.float32)
    angles = message.angle_min + message.angle_increment * np.arange(len(ranges))
    # Drivers write a miss as infinity, zero, or the greatest range.
    kept = np.flatnonzero(
        (ranges >= max(message.range_min, BLIND_M)) & (ranges < message.range_max) & np.isfinite(angles)
    )
    points = (ranges * [np.cos(angles), np.sin(angles), 0 * angles]).T[kept].astype(np.float32, "C")
    timed = len(kept) and 0 < abs(message.time_increment) * len(ranges) <= LONGEST_SWEEP_S
    times, timing = (
        ((kept * message.time_increment).astype(np.float32), Timing.MEASURED) if timed else (None, Timing.MISSING)
    )
    return Sweep(stamp_ns(message), frame_name(message.header.frame_id), points, times, timing, planar=True)


def decode_cloud(message: Any) -> Sweep:
    xyz, tags = decode_points(message), field(message, "tag")
    if tags is not None and tags.dtype == np.uint8 and field(message, "line") is not None:  # as only Livox has them
        xyz[np.flatnonzero(livox.is_noise(tags))] = np.nan
    points, kept, origin = returns_of(xyz)
    rings, times = (
        None if values is None else values.reshape(-1)[kept]
        for values in (field(message, "ring", "channel"), field(message, *TIME_FIELDS))
    )
    stamp = stamp_ns(message)
    times, timing = (None, Timing.MISSING) if times is None else point_times(times, stamp)
    return Sweep(stamp, frame_name(message.header.frame_id), points, times, timing, rings, origin, is_planar(points))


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
    """Every point as x, y, z in the cloud's own precision, those that are no return included."""
    axes = [axis for name in "xyz" if (axis := field(message, name)) is not None and axis.dtype.kind == "f"]
    if len(axes) < 3:
        names = ", ".join(field.name for field in message.fields)
        raise ValueError(f"the cloud needs floating-point fields x, y and z, and has: {names}")
    x, y, z = (next(field.offset for field in message.fields if field.name == name) for name in "xyz")
    if (y, z) == (x + 4, x + 8) and all(axis.dtype == np.float32 for axis in axes):  # as most drivers write them
        triples = np.ndarray(axes[0].shape, "V12", memoryview(message.data), x, axes[0].strides)
        return triples.copy().view(np.float32).reshape(-1, 3)
    with np.errstate(invalid="ignore"):
        return np.stack(axes, axis=-1).reshape(-1, 3)


@np.errstate(all="ignore")
def point_times(values: np.ndarray, header_ns: int) -> tuple[np.ndarray | None, Timing]:
    """Seconds after the header's stamp, with the values read in the unit that makes them one sweep."""
    sample = np.sort(values[:: len(values) // 2000 + 1]).astype(np.float64)
    sample = sample[np.isfinite(sample)]
    if not len(sample):
        return None, Timing.UNUSABLE
    first, middle, last = sample[[len(sample) // 50, len(sample) // 2, -1 - len(sample) // 50]]  # past a few strays
    unit = next((unit for unit in UNITS_S if 0 < (last - first) * unit <= LONGEST_SWEEP_S), None)
    # An epoch in float32 has steps of two minutes, which would pass for milliseconds.
    if unit is None or (values.dtype.kind == "f" and np.spacing(values.dtype.type(abs(middle))) * unit > 2e-3):
        return None, Timing.UNUSABLE
    zero, timing = 0.0, Timing.MEASURED
    if 0 <= first < 0.05 and 0.95 < last <= 1:
        unit, timing = USUAL_SWEEP_S, Timing.FRACTION
    elif abs(middle * unit - header_ns / 1e9) < min(LONGEST_SWEEP_S, abs(middle * unit)):
        zero = header_ns / 1e9 / unit
    elif abs(middle * unit) > LONGEST_SWEEP_S:
        zero, timing = sample[np.searchsorted(sample, first - (last - first) / 10)], Timing.OWN_CLOCK
    seconds = ((values.astype(np.float64) - zero if zero else values) * unit).astype(np.float32)
    centre = np.float32((middle - zero) * unit)
    return np.where(np.abs(seconds - centre) <= LONGEST_SWEEP_S, seconds, centre), timing
