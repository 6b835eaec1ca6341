"""Dense depth from a camera and a LiDAR."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dc_ros.completion.completer import Completion, DepthCompleter
    from dc_ros.stream.depth_stream import DepthStream
    from dc_ros.vision.picture import dense_picture

__version__ = "0.2.0"
__all__ = ["Completion", "DepthCompleter", "DepthStream", "dense_picture"]
_HOMES = {"DepthStream": "stream.depth_stream", "dense_picture": "vision.picture"}


def __getattr__(name: str) -> Any:
    # Importing numba and ONNX Runtime takes time, which the player and the bag tools should not pay.
    if name not in __all__:
        raise AttributeError(f"module 'dc_ros' has no attribute {name!r}")
    try:
        module = import_module("dc_ros." + _HOMES.get(name, "completion.completer"))
    except AttributeError as error:  # Python would discard it, and say only "cannot import name"
        raise ImportError(f"a library that dc_ros needs failed to import: {error}") from error
    return getattr(module, name)
