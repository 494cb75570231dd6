"""Finds the user's headers that a recipe may read, without running a preprocessor.

The answer errs on the side of more: conditions are ignored, and any quoted name in a directive
counts, which covers `#include SOME_MACRO`. It has the places that were searched in vain as well,
since a file that appears there later changes the build.
"""

from __future__ import annotations

import os
import re
from pathlib import Path

from cunest.backends.code import Recipe

_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(?:include|define|if|elif)(.*)", re.MULTILINE)
_NAME = re.compile(r'"([^"\0\n]{1,255})"|<([\w./+-]{1,255})>')


def possible_headers(recipe: Recipe) -> tuple[Path, ...]:
    found: dict[Path, None] = {}
    read: set[str] = set()
    defines = "".join(f"#define {option}\n" for option in recipe.options)
    texts = [(defines + unit.text, unit.folder) for unit in recipe.units]
    for text, folder in texts:
        for quoted, angled in _NAME.findall("\n".join(_DIRECTIVE.findall(text))):
            name = quoted or angled
            first = [folder] if quoted and folder else []
            for place in [Path("/")] if name.startswith("/") else [*first, *recipe.include_dirs]:
                path = place / name
                found[path] = None
                if not os.path.isfile(path):
                    continue
                if (real := os.path.realpath(path)) not in read and os.access(path, os.R_OK):
                    read.add(real)
                    texts.append((path.read_text("utf-8-sig", "surrogateescape"), path.parent))
                break
    return tuple(path for path in found if os.path.isfile(path) or not os.path.exists(path))
