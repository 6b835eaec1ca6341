"""The `completion_node` executable."""

import os
import signal
import sys
import threading

from dc_ros.allocator import keep_freed_frames
from dc_ros.imports import raised_by_import


def stop_on_signals() -> threading.Event:
    """Ctrl-C reaches a launched process twice, from the terminal and from launch; a flag does not mind."""
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    return stopping


def load_numba_without_scipy() -> None:
    """numba imports SciPy's BLAS where it can, only to see whether np.correlate may use it. That is slow."""
    sys.modules["scipy.linalg.cython_blas"] = None  # type: ignore[assignment]
    try:
        import numba.np.arraymath  # noqa: F401
    finally:
        del sys.modules["scipy.linalg.cython_blas"]


def main() -> int:
    stopping = stop_on_signals()
    keep_freed_frames()
    # Read when torch and NumPy load. Their idle threads would otherwise spin on cores that the robot needs.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        import rclpy
    except ModuleNotFoundError as error:
        if error.name != "rclpy":
            raise
        sys.exit("completion_node needs ROS 2: source your installation, or run `make setup` in the checkout")
    load_numba_without_scipy()
    import cv2
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.logging import get_logger
    from rclpy.signals import SignalHandlerOptions

    from dc_ros.ros.node import CompletionNode

    cv2.setNumThreads(1)
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        node = CompletionNode()
    except (ValueError, OSError, RuntimeError) as error:
        if raised_by_import(error):
            raise
        get_logger("depth_completion").fatal(str(error))
        rclpy.try_shutdown()
        return 1
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    while node.alive and not stopping.is_set():
        executor.spin_once(timeout_sec=0.25)
    node.stop()
    executor.shutdown()
    node.destroy_node()
    rclpy.shutdown()
    if node.alive:  # still compiling, which cannot be interrupted
        os._exit(0)
    return 0 if stopping.is_set() else 1


if __name__ == "__main__":
    sys.exit(main())
