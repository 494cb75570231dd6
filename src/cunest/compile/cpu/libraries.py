"""Lets a program that uses cuBLAS or its kin build, and stop at the first call that it reaches.

Their headers come in wheels of hundreds of megabytes. So toolkit/libraries/ has a marker in place
of each, and what the program names is declared there, as toolkit/cunest_library.h describes.
"""

import re

from cunest.compile.cpu.source import Source

_MARKER = re.compile(r"cunest_library_marker\((\w+)\)")
_CURAND_CALL = re.compile(r"curandStatus_t\s+(curand[A-Z]\w+)\s*\([^{;]*;")
_SUCCESS = re.compile(r"\w+_SUCCESS|ncclSuccess")
_GIVES_TEXT = re.compile(r"\w+Get\w*(?:String|Name)")
_NEAR = 200
_LAST_TOKEN = re.compile(r"(\w+|->|\S)\s*$")
_IN_TYPEDEF = re.compile(r"(?:\btypedef\b[^;(]*|}\s*)$")
_START_EXPRESSIONS = ("return", "else", "do", "case", "throw")


def stand_in(source: Source) -> Source:
    if "cunest_check_unavailable" not in source.code:
        return source
    for name in set(_CURAND_CALL.findall(source.code)):
        for use in re.finditer(rf"\b{name}\b(?=\s*\()", source.code):
            if source.is_users(use.start()):
                _stop_at(source, use, "curandStatus_t")
    for marker in _MARKER.finditer(source.code):
        source.replace(*marker.span(), " ".join(_declarations(source, marker[1])))
    return Source(source.edited())


def _declarations(source: Source, library: str) -> list[str]:
    uses: dict[str, list[re.Match[str]]] = {}
    for use in re.finditer(rf"\b(?:{library}[A-Z]|{library.upper()}_)\w+", source.code):
        uses.setdefault(use[0], []).append(use)
    declarations: list[str] = []
    for number, (name, places) in enumerate(uses.items(), 1):
        if any(_is_declared(source, place) for place in places):
            continue
        if name.endswith("_t"):
            declarations.append(f"typedef ::cunest::cpu::Opaque<struct {name}_name> {name};")
        elif calls := [place for place in places if _after(source, place).startswith("(")]:
            for call in calls:
                _stop_at(source, call, "const char*" if _GIVES_TEXT.fullmatch(name) else "int")
        elif name.startswith(library.upper()) or library == "nccl":
            value = 0 if _SUCCESS.fullmatch(name) else number
            declarations.append(f"constexpr int {name} = {value};")
    return declarations


def _stop_at(source: Source, name: re.Match[str], result: str) -> None:
    source.replace(*name.span(), f'cunest::cpu::Unavailable<{result}>{{"{name[0]}"}}')


def _is_declared(source: Source, name: re.Match[str]) -> bool:
    """Programs give such names to things of their own, as in `void cublasCheck(...)`."""
    before, after = source.code[max(name.start() - _NEAR, 0) : name.start()], _after(source, name)
    word = "".join(_LAST_TOKEN.findall(before))
    if _IN_TYPEDEF.search(before) and after.startswith((";", ",")):
        return True
    if name[0].endswith("_t"):
        return word in ("using", "struct", "class")
    if after.startswith("("):
        end = source.closing(source.code.index("(", name.end()))
        after = source.code[end + 1 : end + _NEAR].lstrip()
    follows_type = word.isidentifier() and word not in _START_EXPRESSIONS
    return follows_type or word in (".", "->") or bool(re.match(r"=[^=]|{", after))


def _after(source: Source, name: re.Match[str]) -> str:
    return source.code[name.end() : name.end() + _NEAR].lstrip()
