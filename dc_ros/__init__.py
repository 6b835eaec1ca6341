"""Dense depth from a camera and a LiDAR."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dc_ros.completion.completer import Completion, DepthCompleter

__all__ = ["Completion", "DepthCompleter"]


def __getattr__(name: str) -> Any:
    # Importing numba and ONNX Runtime takes time, which the player and the bag tools should not pay.
    if name in __all__:
        try:
            from dc_ros.completion import completer
        except AttributeError as error:  # Python would discard it, and say only "cannot import name"
            raise ImportError(f"a library that dc_ros needs failed to import: {error}") from error
        return getattr(completer, name)
    raise AttributeError(f"module 'dc_ros' has no attribute {name!r}")
