"""ROS messages as plain objects with ROS 2's field names.

They read like rclpy's and rosbags' messages, so the decoders take all three, and they are turned
into either at the edge.
"""

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np

from dc_ros.geometry.calibration import Calibration, flat
from dc_ros.geometry.rigid import from_quaternion, to_quaternion

IMAGE, COMPRESSED = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
CLOUD, INFO, TF = "sensor_msgs/msg/PointCloud2", "sensor_msgs/msg/CameraInfo", "tf2_msgs/msg/TFMessage"
SCAN, GRID = "sensor_msgs/msg/LaserScan", "nav_msgs/msg/OccupancyGrid"
ODOMETRY, CLOCK = "nav_msgs/msg/Odometry", "rosgraph_msgs/msg/Clock"
POINT_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8", 9: "i8", 10: "u8"}


class Message(SimpleNamespace):
    __slots__ = ("__msgtype__",)

    def __init__(self, kind: str, /, **fields: Any) -> None:
        super().__init__(**fields)
        self.__msgtype__ = kind

    def __reduce__(self) -> tuple:
        return Message, (self.__msgtype__,), vars(self)


def stamp_ns(message: Any) -> int:
    return int(message.header.stamp.sec) * 10**9 + int(message.header.stamp.nanosec)


def frame_name(frame_id: str) -> str:
    """tf2 ignores the leading slash that ROS 1 drivers write."""
    return frame_id.lstrip("/")


def time(stamp_ns: int) -> Message:
    return Message("builtin_interfaces/msg/Time", sec=stamp_ns // 10**9, nanosec=stamp_ns % 10**9)


def header(stamp_ns: int, frame: str) -> Message:
    return Message("std_msgs/msg/Header", stamp=time(stamp_ns), frame_id=frame)


def image(header: Message, pixels: np.ndarray, encoding: str) -> Message:
    height, width = pixels.shape[:2]
    data = np.ascontiguousarray(pixels).reshape(-1).view(np.uint8)
    step = len(data) // height
    return Message(
        IMAGE, header=header, height=height, width=width, encoding=encoding, is_bigendian=0, step=step, data=data
    )


def cloud(header: Message, points: np.ndarray, dense: bool = True) -> Message:
    """`points` is a little-endian structured array."""
    codes = {np.dtype(name): code for code, name in POINT_TYPES.items()}
    fields = [
        Message("sensor_msgs/msg/PointField", name=name, offset=offset, datatype=codes[dtype], count=1)
        for name, (dtype, offset, *_) in (points.dtype.fields or {}).items()
    ]
    return Message(
        CLOUD,
        header=header,
        height=1,
        width=len(points),
        fields=fields,
        is_bigendian=False,
        point_step=points.itemsize,
        row_step=points.nbytes,
        data=points.view(np.uint8),
        is_dense=dense,
    )


def laser_scan(header: Message, first_rad: float, step_rad: float, ranges: np.ndarray, farthest_m: float) -> Message:
    """Of one instant."""
    return Message(
        SCAN,
        header=header,
        angle_min=first_rad,
        angle_max=first_rad + step_rad * (len(ranges) - 1),
        angle_increment=step_rad,
        time_increment=0.0,
        scan_time=0.0,
        range_min=0.0,
        range_max=farthest_m,
        ranges=ranges,
        intensities=np.empty(0, np.float32),
    )


def occupancy_grid(header: Message, cells: np.ndarray, cell_m: float, frame_from_grid: np.ndarray) -> Message:
    position, orientation = xyz("Point", frame_from_grid[:3, 3]), xyz("Quaternion", to_quaternion(frame_from_grid))
    info = Message(
        "nav_msgs/msg/MapMetaData",
        map_load_time=header.stamp,
        resolution=cell_m,
        width=cells.shape[1],
        height=cells.shape[0],
        origin=Message("geometry_msgs/msg/Pose", position=position, orientation=orientation),
    )
    return Message(GRID, header=header, info=info, data=cells.reshape(-1))


def camera_info(header: Message, camera: Calibration) -> Message:
    left, top, width, height = camera.roi
    roi = {"x_offset": left, "y_offset": top, "height": height, "width": width, "do_rectify": False}
    return Message(
        INFO,
        header=header,
        height=camera.height,
        width=camera.width,
        distortion_model=camera.model,
        d=np.array(camera.D, np.float64),
        k=np.array(camera.K),
        r=np.array(camera.R),
        p=np.array(camera.P),
        binning_x=camera.binning[0],
        binning_y=camera.binning[1],
        roi=Message("sensor_msgs/msg/RegionOfInterest", **roi),
    )


def calibration_of(info: Any) -> Calibration:
    D, K, R, P = (flat(getattr(info, name)) for name in ("dkrp" if hasattr(info, "k") else "DKRP"))  # ROS 1: capitals
    binning = max(info.binning_x, 1), max(info.binning_y, 1)
    roi = info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height
    return Calibration(info.width, info.height, info.distortion_model, D, K, R, P, binning, roi)


def xyz(kind: str, values: np.ndarray) -> Message:
    """A Vector3, Point or Quaternion."""
    return Message(f"geometry_msgs/msg/{kind}", **dict(zip("xyzw", flat(values), strict=False)))


def transforms(stamp_ns: int, edges: Iterable[tuple[str, str, np.ndarray]]) -> Message:
    """Each edge is a parent, a child and parent_from_child."""
    stamped = [
        Message(
            "geometry_msgs/msg/TransformStamped",
            header=header(stamp_ns, parent),
            child_frame_id=child,
            transform=Message(
                "geometry_msgs/msg/Transform",
                translation=xyz("Vector3", pose[:3, 3]),
                rotation=xyz("Quaternion", to_quaternion(pose)),
            ),
        )
        for parent, child, pose in edges
    ]
    return Message(TF, transforms=stamped)


def matrix_of(transform: Any) -> np.ndarray:
    t, q = transform.translation, transform.rotation
    return from_quaternion((t.x, t.y, t.z), (q.x, q.y, q.z, q.w))


def odometry(header: Message, child: str, pose: np.ndarray, twist: np.ndarray) -> Message:
    def uncertain(kind: str, **fields: Message) -> Message:
        value = {kind.lower(): Message(f"geometry_msgs/msg/{kind}", **fields)}
        return Message(f"geometry_msgs/msg/{kind}WithCovariance", **value, covariance=np.zeros(36))

    return Message(
        ODOMETRY,
        header=header,
        child_frame_id=child,
        pose=uncertain("Pose", position=xyz("Point", pose[:3, 3]), orientation=xyz("Quaternion", to_quaternion(pose))),
        twist=uncertain("Twist", linear=xyz("Vector3", twist[:3]), angular=xyz("Vector3", twist[3:])),
    )


def plain(value: Any) -> Any:
    """A message that rosbags read, from ROS 1 or ROS 2, as a Message."""
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, Message) or not hasattr(value, "__msgtype__"):
        return value
    fields = {
        name.lower(): plain(item)
        for name, item in vars(value).items()
        if name not in ("seq", "__msgtype__") and (len(name) == 1 or not name.isupper())  # constants are capitals
    }
    return Message(ros2_type(value.__msgtype__), **fields)


def ros2_type(kind: str) -> str:
    return TF if kind == "tf/msg/tfMessage" else kind
