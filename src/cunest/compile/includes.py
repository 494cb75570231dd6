"""Finds the user's headers that a recipe may read, without running a preprocessor.

The answer errs on the side of more: conditions are ignored, and any quoted name in a directive
counts, which covers `#include SOME_MACRO`. It has the places that were searched in vain as well,
since a file that appears there later changes the build.
"""

import os
import re
from pathlib import Path

from cunest.compile.recipe import Recipe

_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(?:include|define|if|elif)(.*)", re.MULTILINE)
_NAME = re.compile(r'"([^"\0\n]{1,255})"|<([\w./+-]{1,255})>')


def forced_headers(recipe: Recipe) -> str:
    """The directives that the recipe's `-include=` options stand for."""
    split = (option.partition("=") for option in recipe.options)
    return "".join(f'#include "{name}"\n' for flag, _, name in split if flag == "-include")


def possible_headers(recipe: Recipe) -> tuple[Path, ...]:
    found: dict[Path, None] = {}
    read: set[tuple[str, Path | None]] = set()
    first = "".join(f"#define {option}\n" for option in recipe.options) + forced_headers(recipe)
    texts = [(first + unit.text, unit.folder, unit.folder) for unit in recipe.units]
    for text, folder, home in texts:
        for quoted, angled in _NAME.findall("\n".join(_DIRECTIVE.findall(text))):
            name = quoted or angled
            near = [folder] if quoted and folder else []
            places = [Path("/")] if name.startswith("/") else [*near, *recipe.include_dirs]
            paths = [place / name for place in places]
            last = next((i for i, path in enumerate(paths) if os.path.isfile(path)), len(paths))
            # The source's own folder serves its headers too, at a turn that varies by compiler.
            for path in paths[: last + 1] + ([home / name] if home and quoted else []):
                found[path] = None
                if not (os.path.isfile(path) and os.access(path, os.R_OK)):
                    continue
                if (key := (os.path.realpath(path), home)) not in read:
                    read.add(key)
                    texts.append(
                        (path.read_text("utf-8-sig", "surrogateescape"), path.parent, home)
                    )
    return tuple(path for path in found if os.path.isfile(path) or not os.path.exists(path))
