"""Livox's CustomMsg, read from its serialised bytes: making an object of each point would take longer than a sweep."""

import struct

import numpy as np

from dc_ros.msgs import messages

KINDS = tuple(f"{package}/msg/CustomMsg" for package in ("livox_ros_driver2", "livox_ros_driver", "livox_interfaces"))
_FIELDS = {
    "names": ["offset_time", "x", "y", "z", "reflectivity", "tag", "line"],
    "formats": ["<u4", "<f4", "<f4", "<f4", "u1", "u1", "u1"],
}
_POINT_BYTES = 19  # CDR pads a point to 20


def is_noise(tags: np.ndarray) -> np.ndarray:
    """Bits 0 and 1 judge a return by its place, and bits 2 and 3 by its strength. 01 is certain noise."""
    return (tags & 0b0011 == 0b0001) | (tags & 0b1100 == 0b0100)


def as_cloud(data: bytes | memoryview, ros1: bool = False) -> messages.Message:
    """The same points as a PointCloud2. Both encodings begin with four bytes that do not matter here."""
    try:
        sec, nanosec, length = struct.unpack_from("<III", data, 4)
        frame, end = bytes(data[16 : 16 + length]).rstrip(b"\0").decode(), 16 + length
        start = end + (0 if ros1 else -(end - 4) % 8) + 16  # past timebase, point_num, lidar_id and rsvd
        (count,) = struct.unpack_from("<I", data, start)
        point = np.dtype({**_FIELDS, "itemsize": _POINT_BYTES + (not ros1)})  # type: ignore[call-overload]
        points = np.frombuffer(bytes(data[start + 4 :]) + b"\0" * (not ros1), point, count)
    except (struct.error, ValueError) as error:
        raise ValueError(f"the Livox CustomMsg is truncated or has another layout ({error})") from error
    return messages.cloud(messages.header(sec * 10**9 + nanosec, frame), points, dense=False)
