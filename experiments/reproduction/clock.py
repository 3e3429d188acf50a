"""The time that is left, which a signal cuts short."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_POLL_SECONDS = 0.2
SAVING_SECONDS = 12.0  # what a run gets, once it is asked to stop
_SPARE_SECONDS = 6.0  # for this command's own start and end


class Clock:
    def __init__(self, minutes: float) -> None:
        self._end = time.monotonic() + 60 * minutes - SAVING_SECONDS - _SPARE_SECONDS
        self.signal = 0

    @property
    def left(self) -> float:
        """Seconds until whatever runs must be asked to stop."""
        return 0.0 if self.signal else max(self._end - time.monotonic(), 0.0)

    def wait(self, finished: Callable[[], object], most: float = float("inf")) -> None:
        end = time.monotonic() + most
        while not finished() and self.left and time.monotonic() < end:
            time.sleep(_POLL_SECONDS)

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        """Parts are in process groups of their own, so only this process hears the terminal."""

        def note(number: int, frame: object) -> None:
            self.signal = number

        numbers = (x for x in signal.Signals if x.name in ("SIGTERM", "SIGINT", "SIGHUP"))
        handled = [x for x in numbers if signal.getsignal(x) != signal.SIG_IGN]  # as under nohup
        before = {number: signal.signal(number, note) for number in handled}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
