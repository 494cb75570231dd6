"""Links relocatable cubins with nvJitLink."""

import re
from collections.abc import Sequence

from cuda.bindings import nvjitlink

from cunest.compile import elf
from cunest.compile.cuda.nvrtc import INSTALL_HINT
from cunest.errors import CompileError

_FROM_DRIVER = re.compile(r"|vprintf|malloc|free|(__|[.$]).*")


def link(arch: str, cubins: Sequence[tuple[str, bytes]]) -> bytes:
    """One cubin from several, each given with the name of its source."""
    _refuse_duplicates(cubins)
    options = [f"-arch={arch}", "-lineinfo"]
    try:
        handle = nvjitlink.create(len(options), options)
    except nvjitlink.nvJitLinkError as error:
        raise CompileError(f"nvJitLink cannot link for -arch={arch}: {error}") from None
    except RuntimeError as error:
        raise CompileError(f"nvJitLink cannot be loaded ({error}); {INSTALL_HINT}") from error
    try:
        for name, image in cubins:
            label = name.encode(errors="replace").decode()
            nvjitlink.add_data(handle, nvjitlink.InputType.CUBIN, image, len(image), label)
        nvjitlink.complete(handle)
        linked = bytearray(nvjitlink.get_linked_cubin_size(handle))
        nvjitlink.get_linked_cubin(handle, linked)
        return bytes(linked)
    except nvjitlink.nvJitLinkError as error:
        log = bytearray(nvjitlink.get_error_log_size(handle))
        if log:
            nvjitlink.get_error_log(handle, log)
        text = log.decode(errors="replace").strip("\0\n ") or str(error)
        if "Undefined reference" not in text:  # nvJitLink 12.8 leaves these out of its log
            text += "".join(f"\nUndefined reference to {each}" for each in _undefined(cubins))
        text = re.sub(r"\b_Z\w+", lambda symbol: elf.demangle(symbol[0]), text)
        raise CompileError(f"the sources do not link: {text}") from None
    finally:
        nvjitlink.destroy(handle)


def _undefined(cubins: Sequence[tuple[str, bytes]]) -> list[str]:
    symbols = [(symbol, name) for name, image in cubins for symbol in elf.symbols(image)]
    defined = {symbol.name for symbol, _ in symbols if symbol.section}
    return [
        f"'{symbol.name}' in '{name}'"
        for symbol, name in symbols
        if symbol.name not in defined and not _FROM_DRIVER.fullmatch(symbol.name)
    ]


def _refuse_duplicates(cubins: Sequence[tuple[str, bytes]]) -> None:
    """nvJitLink reports a duplicate and still succeeds."""
    homes: dict[str, str] = {}
    for name, image in cubins:
        defined = [s.name for s in elf.symbols(image) if s.is_strong and s.section]
        for symbol in defined:
            if symbol in homes:
                raise CompileError(
                    f"the sources do not link: multiple definitions of '{elf.demangle(symbol)}', "
                    f"in {homes[symbol]} and in {name}"
                )
        homes |= dict.fromkeys(defined, name)
