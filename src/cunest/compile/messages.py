"""Puts the cause in place of a compiler's errors, where those would hide it."""

from __future__ import annotations

import os
import re
from contextlib import suppress

_FILE_IN_ERROR = re.compile(r"^(.+?):\d+(?::\d+)?: (?:\w+ )?error\b", re.MULTILINE)


def with_cause(messages: str) -> str:
    """A compiler takes any bytes for text, and then reports a UTF-16 file as stray characters."""
    for name in filter(os.path.isfile, dict.fromkeys(_FILE_IN_ERROR.findall(messages))):
        with suppress(OSError), open(name, "rb") as file:
            if b"\0" in file.read(256):
                return f"{name}:1: error: the file has NUL bytes, as UTF-16 does; save it as UTF-8"
    return messages
