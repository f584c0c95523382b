"""Run a call from R, which SIGINT may stop at any moment.

Under reticulate, R and Python race to handle SIGINT. If R wins, it jumps over Python's running
frames, and the process later crashes. So R suspends its interrupts during a call, and only Python
handles them.
"""

import io
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import partial
from types import FrameType
from typing import Any

from trainsize.parallel.interrupts import redirect_sigint


class _InterruptHandler:
    """Records SIGINT, and raises `KeyboardInterrupt` only where that is safe."""

    was_received = False
    is_call_running = False

    def handle_signal(self, signal_number: int, frame: FrameType | None) -> None:
        self.was_received = True
        if self.is_call_running and not _is_importing(frame):
            raise KeyboardInterrupt

    def report_progress(
        self, callback: Callable[[int, int], object], completed_count: int, total_count: int
    ) -> None:
        # Some R front ends send no signal, so the callback returns whether R has an interrupt.
        if callback(completed_count, total_count) or self.was_received:
            raise KeyboardInterrupt


def call_interruptibly(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """Return `function(**arguments)`, or raise `KeyboardInterrupt` if SIGINT arrived meanwhile."""
    handler = _InterruptHandler()
    if "options" in arguments and callable(callback := arguments["options"].get("progress")):
        arguments["options"]["progress"] = partial(handler.report_progress, callback)
    try:
        with _buffer_output(), redirect_sigint(handler.handle_signal):
            try:
                handler.is_call_running = True
                return function(**arguments)
            finally:
                handler.is_call_running = False
    finally:
        if handler.was_received:  # it overrides any error that the interruption caused
            raise KeyboardInterrupt


def _is_importing(frame: FrameType | None) -> bool:
    """Return whether an import is running. A partly imported library stays broken in R."""
    filenames = (caller.f_code.co_filename for caller, _ in traceback.walk_stack(frame))
    return "<frozen importlib._bootstrap>" in filenames


@contextmanager
def _buffer_output() -> Iterator[None]:
    """Defer output to the main thread: R aborts if another thread writes to its console."""
    buffer = io.StringIO()
    try:
        with redirect_stdout(buffer), redirect_stderr(buffer):
            yield
    finally:
        if text := buffer.getvalue():
            sys.stderr.write(text)
