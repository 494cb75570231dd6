"""Finds the files that decide a build, and the places where a new file would change it.

The answer errs on the side of more: conditions are ignored, every folder is searched, and any
quoted name in a directive counts, which covers `#include SOME_MACRO` and `__has_include`.
"""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from cunest.compile.recipe import INCLUDE_DIR, Recipe

_SYSTEM_FOLDERS = (Path("/usr/local/include"), Path("/usr/include"))

_COMMENT = r"/\*(?s:.*?)\*/"
_BLANK = rf"(?>[ \t]|{_COMMENT})*+"
_DIRECTIVE = re.compile(
    rf"^{_BLANK}#{_BLANK}(include|import|define|if|elif)(?:_next)?{_BLANK}((?:{_COMMENT}|.)*)", re.M
)
_NAME = re.compile(r'"([^"\n]{1,255})"|<([^<>\n]{1,255})>')
_DEFINITION = re.compile(r"(\w*)[ \t=]*(.?)")
_COMPUTED_TEST = re.compile(r'__has_include(?:_next)?\s*\(\s*([^\s"<]\w*)')


def forced_headers(recipe: Recipe) -> str:
    """The directives that the recipe's `-include=` options stand for."""
    split = (option.partition("=") for option in recipe.options)
    return "".join(f'#include "{name}"\n' for flag, _, name in split if flag == "-include")


class Search:
    """Follows the includes of a recipe without running a preprocessor.

    `folders` are searched as well as the recipe's. `read` has the files that the compiler read, if
    it tells: then no others are followed, and those count however they were named.
    """

    def __init__(
        self, recipe: Recipe, folders: Sequence[Path] = (), read: Collection[Path] | None = None
    ) -> None:
        self._folders = [*recipe.include_dirs, *folders]
        self._read = None if read is None else set(map(os.path.realpath, read))
        self._found: dict[Path, None] = {}
        self._followed: set[str] = set()
        self._naming_macros: set[str] = set()
        self._is_plain: dict[str, bool] = {}
        """Whether every definition of a macro is a name in quotes or brackets."""
        self._homes = [unit.folder for unit in recipe.units if unit.folder]
        macros = "".join(f"#define {each[2:]}\n" for each in recipe.options if each[:2] == "-D")
        for unit in recipe.units:
            self._scan(macros + forced_headers(recipe) + unit.text, None, is_users=True)
        self._follow(self._found)
        for path in read or ():
            self._found[path] = None
            for folder in (*self._homes, *self._folders, *_SYSTEM_FOLDERS):
                if path.is_relative_to(folder):
                    self._look_for(str(path.relative_to(folder)), [*self._homes, *self._folders])
        self._follow(self._found)

    @property
    def headers(self) -> tuple[Path, ...]:
        """cunest's own are left out, since they are part of every key."""
        return tuple(path for path in self._found if not path.is_relative_to(INCLUDE_DIR))

    @property
    def is_complete(self) -> bool:
        """False if a macro builds a header's name, so that only the compiler knows it."""
        return self._read is not None or all(map(self._is_plain.get, self._naming_macros))

    def _follow(self, paths: Iterable[Path]) -> None:
        waiting = list(paths)
        for path in waiting:
            real = os.path.realpath(path) if os.path.isfile(path) else None
            if real is None or (self._read is not None and real not in self._read):
                continue
            # A link to a header has neighbours of its own.
            key = f"{real} {os.path.realpath(path.parent)}"
            if key not in self._followed and os.access(path, os.R_OK):
                self._followed.add(key)
                # Without its NUL bytes, the ASCII in a UTF-16 file can be read too.
                data = path.read_bytes().replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff")
                own = (*self._homes, *self._folders)
                is_users = self._read is None or any(map(path.is_relative_to, own))
                waiting += self._scan(os.fsdecode(data), path.parent, is_users)

    def _scan(self, text: str, folder: Path | None, is_users: bool) -> list[Path]:
        """The new places that `text` names. It is a header in `folder`, or else a unit."""
        # The source's own folder serves its headers too, at a turn that varies by compiler.
        near = [folder, *self._homes] if folder else self._homes
        far = [*self._folders, *(_SYSTEM_FOLDERS if is_users and self._read is not None else ())]
        new = []
        for kind, rest in _DIRECTIVE.findall(re.sub(r"\\\r?\n", "", text).replace("\r", "\n")):
            word, after = _DEFINITION.findall(rest)[0]
            if kind == "define":
                self._is_plain[word] = self._is_plain.get(word, True) and after in ('"', "<")
            elif kind in ("include", "import") and word:
                self._naming_macros.add(word)
            self._naming_macros.update(_COMPUTED_TEST.findall(rest))
            if is_users or kind in ("include", "import") or "__has_include" in rest:
                for quoted, angled in _NAME.findall(rest):
                    new += self._look_for(quoted or angled, near + far if quoted else far)
        return new

    def _look_for(self, name: str, folders: Sequence[Path]) -> list[Path]:
        new = []
        for folder in [Path("/")] if name.startswith("/") else folders:
            path = folder / name
            # One missing folder stands for all that it could hold, which saves a load many looks.
            while path.parent != path and not os.path.exists(path.parent):
                path = path.parent
            if path not in self._found and (os.path.isfile(path) or not os.path.exists(path)):
                self._found[path] = None
                new.append(path)
        return new
