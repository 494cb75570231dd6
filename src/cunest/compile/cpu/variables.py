"""Tells device variables from the host's, and in checked builds keeps them apart.

CUDA's qualifiers put a variable in a retained section. The linker forgets that, so each one gets a
second label in the assembly text, which the linked file's symbol table keeps.
"""

import re

GAP_BYTES = 1024
"""An index that is off by less than this hits no other variable."""

_SECTION = re.compile(r'^\t\.section\t([^,\n]+),"(\w*)".*\n(?:(?!\t\.(?:section|text)).*\n)*', re.M)
_OBJECT = re.compile(
    r"^\t\.size\t(\S+), (\d+)\n\1:\n((?:\t\.(?!sec|text|ident|[a-z0-9]*align).*\n)*)", re.M
)


def label_variables(assembly: str, gaps: bool) -> str:
    """With `gaps`, device variables also move to sections whose names start with `.cunest`."""
    gap = f"\t.balign {GAP_BYTES // 4}\n\t.zero {GAP_BYTES}\n" if gaps else ""

    def label_section(section: re.Match[str]) -> str:
        name, flags = section.groups()
        if "R" not in flags or "x" in flags:
            return section[0]
        space = "shared" if "T" in flags else "managed" if name == ".cunest_managed" else "device"

        def label_object(match: re.Match[str]) -> str:
            symbol, size, _ = match.groups()
            label = f"cunest.{space}.{symbol}"
            return f"{gap}\t.size {label}, {size}\n{label}:\n{match[0]}{gap}"

        text = _OBJECT.sub(label_object, section[0])
        if gaps and space == "device" and name.startswith((".data", ".bss")):
            return text.replace(name, ".cunest" + name, 1)
        return text

    return _SECTION.sub(label_section, assembly)
