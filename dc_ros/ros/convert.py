"""Plain messages as rclpy's."""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from dc_ros.msgs.messages import Message


@cache
def ros_type(kind: str) -> Any:
    package, _, name = kind.split("/")
    return getattr(import_module(f"{package}.msg"), name)


def to_ros(value: Any) -> Any:
    if isinstance(value, list):
        return [to_ros(item) for item in value]
    if not isinstance(value, Message):
        return value.tolist() if isinstance(value, np.ndarray) else value
    message = ros_type(value.__msgtype__)()
    for name, item in vars(value).items():
        if name == "data":
            message.data.frombytes(memoryview(item).cast("B"))  # assigning would check every byte on Humble
        else:
            setattr(message, name, to_ros(item))
    return message
