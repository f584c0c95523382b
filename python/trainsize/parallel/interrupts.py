"""Control when SIGINT (Ctrl-C) is handled, in a process whose host is Python or R."""

import ctypes
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

Handler = Callable[[int, FrameType | None], object]

# Python's `signal` module cannot read or restore the handler that a host such as R installs in C.
_get_c_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
_set_c_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(
    ("PyOS_setsig", ctypes.pythonapi)
)


@contextmanager
def redirect_sigint(handler: Handler) -> Iterator[None]:
    """Make `handler` the only handler of SIGINT within this context."""
    python_handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(python_handler):
        yield  # SIGINT raises no exception here
        return
    c_handler = _get_c_handler(signal.SIGINT)
    try:
        signal.signal(signal.SIGINT, handler)
        yield
    finally:
        signal.signal(signal.SIGINT, python_handler)
        _set_c_handler(signal.SIGINT, c_handler)


@contextmanager
def defer_sigint() -> Iterator[None]:
    """Deliver any SIGINT that is received within this context at its end."""
    received: list[int] = []
    try:
        with redirect_sigint(lambda number, frame: received.append(number)):
            yield
    finally:
        if received:
            signal.raise_signal(signal.SIGINT)
