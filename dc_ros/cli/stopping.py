"""SIGTERM and SIGHUP end a command as Ctrl-C does."""

import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Stopped(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.number = number


def stoppable() -> AbstractContextManager[None]:
    """Each of the signals raises Stopped."""

    def stop(number: int) -> None:
        raise Stopped(number)

    return _handling(stop)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal takes effect after the block, so that nothing is half written."""
    caught: list[int] = []
    with _handling(caught.append):
        yield
    if caught:
        raise Stopped(caught[0])


@contextmanager
def _handling(handle: Callable[[int], None]) -> Iterator[None]:
    heard = [number for number in SIGNALS if signal.getsignal(number) != signal.SIG_IGN]  # nohup must keep working
    previous = {number: signal.signal(number, lambda number, _: handle(number)) for number in heard}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
