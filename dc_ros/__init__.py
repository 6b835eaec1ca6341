"""Dense depth from a camera and a LiDAR."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dc_ros.completion.completer import Completion, DepthCompleter

__all__ = ["Completion", "DepthCompleter"]


def __getattr__(name: str) -> Any:
    # Importing torch takes a second, which the player and the bag tools should not pay.
    if name in __all__:
        from dc_ros.completion import completer

        return getattr(completer, name)
    raise AttributeError(f"module 'dc_ros' has no attribute {name!r}")
