"""The terminal's bottom row, taken out of its scrolling so that a program's output passes it by."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_STDERR = 2
_SAVE_CURSOR, _RESTORE_CURSOR = "\x1b7", "\x1b8"
# Down a row, which scrolls if need be, and up again, in the same column.
_MAKE_ROOM = "\x1bD\x1b[A"
_SCROLL_ALL, _ERASE_BELOW = "\x1b[r", "\x1b[J"


class StatusLine:
    def __init__(self) -> None:
        self.size: os.terminal_size | None = None
        """The terminal's when the row was taken, or None while it is not."""

    def show(self, text: str) -> None:
        with suppress(OSError):
            size = os.get_terminal_size(_STDERR)
            if size != self.size:
                self.hide()
            if size.lines < 3 or _in_background():
                return
            if self.size is None:
                self.size = size
                _write(f"{_MAKE_ROOM}{_SAVE_CURSOR}\x1b[1;{size.lines - 1}r{_RESTORE_CURSOR}")
            # A character of unknown width could wrap the row.
            plain = "".join(c if " " <= c <= "~" else "?" for c in text)[: size.columns - 1]
            _write(f"{_SAVE_CURSOR}\x1b[{size.lines};1H\x1b[0m\x1b[2K{plain}{_RESTORE_CURSOR}")

    def hide(self) -> None:
        size, self.size = self.size, None
        if size:
            erase = f"\x1b[{size.lines};1H{_ERASE_BELOW}"
            with suppress(OSError):
                _write(f"{_SAVE_CURSOR}{_SCROLL_ALL}{erase}{_RESTORE_CURSOR}")


@contextmanager
def status_line() -> Iterator[StatusLine | None]:
    """None unless standard error is a terminal that can show it."""
    capable = os.isatty(_STDERR) and os.environ.get("TERM", "") not in ("", "dumb")
    if not capable or threading.current_thread() is not threading.main_thread():
        yield None
        return
    line = StatusLine()

    def suspend(*_: object) -> None:
        """After Ctrl-Z the shell gets the whole terminal."""
        line.hide()
        signal.signal(signal.SIGTSTP, previous)
        signal.raise_signal(signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, suspend)

    previous = signal.signal(signal.SIGTSTP, suspend)
    try:
        yield line
    finally:
        signal.signal(signal.SIGTSTP, previous)
        line.hide()


def _in_background() -> bool:
    try:
        return os.tcgetpgrp(_STDERR) != os.getpgrp()
    except OSError:  # The terminal is not this session's, so it has no jobs of ours.
        return False


def _write(text: str) -> None:
    """In one call, so that the program's output cannot come between a move and its undoing."""
    os.write(_STDERR, text.encode())
