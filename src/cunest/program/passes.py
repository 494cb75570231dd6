"""nvcc compiles a file twice, with `__CUDA_ARCH__` and without. Here the two become one text."""

import re
from collections.abc import Iterator

from cunest.compile.cpu.source import Place, Source, quote

_BODY = re.compile(r"\)(?:\s|\b(?:const|noexcept|override|final|mutable)\b)*\{")
_ON_DEVICE = "!__builtin_is_constant_evaluated() && cunest_check_on_device()"


def merge_passes(host: Source, device: Source, base: Source) -> Source:
    """`base` is one of the two. Where a function's bodies differ, it gets both."""
    on_host = dict(_bodies(host))
    on_device = dict(_bodies(device))
    for key, (start, end) in (on_host if base is host else on_device).items():
        if key not in on_host or key not in on_device:
            continue
        bodies = _text(device, *on_device[key]), _text(host, *on_host[key])
        if _tokens(bodies[0]) == _tokens(bodies[1]):
            continue
        head = base.code[max(base.code.rfind(mark, 0, start) for mark in ";{}") : start]
        if "cunest_global_marker" in head:
            both = bodies[0]
        else:
            both = f"{{ if ({_ON_DEVICE}) {bodies[0]} else {bodies[1]} }}"
        last = base.place(end)
        base.replace(start, end, f"{both}\n# {last.line} {quote(last.file)}\n", keep_lines=False)
    return Source(base.edited())


def _bodies(source: Source) -> Iterator[tuple[tuple[Place, int], tuple[int, int]]]:
    """The user's outermost function bodies, by their line and their position on it."""
    at, previous, position = 0, None, 0
    while match := _BODY.search(source.code, at):
        start = match.end() - 1
        at = source.closing(start) + 1
        place = source.place(start)
        if not place.system:
            position = position + 1 if place == previous else 0
            previous = place
            yield (place, position), (start, at)


def _text(source: Source, start: int, end: int) -> str:
    first = source.place(start)
    return f"\n# {first.line} {quote(first.file)}\n{source.text[start:end]}"


def _tokens(text: str) -> list[str]:
    return re.sub(r"(?m)^# \d.*", "", text).split()
