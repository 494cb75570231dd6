"""Builds a recipe once, and keeps the result on disk until something that it read changes."""

import functools
import hashlib
import json
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cunest.compile import store
from cunest.compile.recipe import INCLUDE_DIR, Binary, Compiler, Recipe
from cunest.compile.states import State, changed_since, digest_of_file, first_changed, states_of
from cunest.errors import CompileError


@dataclass(frozen=True)
class Build:
    """A binary, with what identifies the text that it was made from."""

    binary: Binary
    key: str
    headers: dict[str, State]

    def derive(self, question: object, answer: Callable[[], Any]) -> Any:
        """`answer()`, cached as JSON for this build and the `repr` of `question`."""
        digests = [(path, digest) for path, (digest, _) in self.headers.items()]
        key = _digest((self.key, digests, question))
        if self.binary.cacheable and (saved := store.read(key)) is not None:
            return json.loads(saved)
        self.require_unchanged()
        text = json.dumps(answer())
        self.require_unchanged()
        if self.binary.cacheable:
            store.write(key, text.encode())
        return json.loads(text)

    def require_unchanged(self) -> None:
        """Refuse to compile more of a module from text that its loaded code did not see."""
        if changed := first_changed(self.headers):
            raise CompileError(f"{changed} changed after the module was built; make a new Module")


def build(compiler: Compiler, recipe: Recipe) -> Binary:
    """The recipe's binary, from the cache if it is there."""
    return find_or_build(compiler, recipe).binary


def find_or_build(
    compiler: Compiler, recipe: Recipe, before_compiling: Callable[[], object] = lambda: None
) -> Build:
    key = _digest((compiler.identity(), _own_headers(), recipe))
    if (saved := store.read(key)) is not None:
        found = _decode(key, saved)
        if not first_changed(found.headers):
            return found
    started = time.time_ns()
    before_compiling()
    binary = compiler.build(recipe)
    made = Build(binary, key, states_of(binary.headers))
    # A header that was saved meanwhile has a digest of text that the compiler may not have read.
    if binary.cacheable and not any(changed_since(path, started) for path in binary.headers):
        store.write(key, _encode(made))
    return made


def digest_of_files(paths: Iterable[Path]) -> str:
    """Text that changes with the contents of any of `paths`."""
    return _digest([digest_of_file(path) for path in sorted(paths)])


@functools.cache
def _own_headers() -> str:
    here = Path(__file__)
    return digest_of_files([*INCLUDE_DIR.rglob("*.*"), here, here.with_name("includes.py")])


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def _encode(made: Build) -> bytes:
    facts = [made.binary.kernels, dict(made.binary.instances), made.headers, made.binary.compiler]
    return json.dumps(facts).encode() + b"\n" + made.binary.image


def _decode(key: str, saved: bytes) -> Build:
    facts, _, image = saved.partition(b"\n")
    kernels, instances, headers, compiler = json.loads(facts)
    binary = Binary(image, tuple(kernels), instances, tuple(map(Path, headers)), compiler)
    return Build(binary, key, headers)
