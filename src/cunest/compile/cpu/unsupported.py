"""Names the parts of CUDA behind a compiler's errors, or the package that is missing."""

import re

from cunest.compile.cpu import headers

_OURS = r"(?:cuda|cu[A-Z]|CU|cublas|cufft|curand|nvtx|tex(?:\dD|Cubemap)|surf(?:\dD|Cubemap)|__)\w+"
_NAMESPACES = r"(?:cg|cooperative_groups|thrust|cub|nvcuda)"
_UNDECLARED = re.compile(
    rf"error: (?:aggregate )?'({_OURS}|texture|surface|nvcuda)' "
    r"(?:was not declared|does not name a type|has not been declared|undeclared|is not a name)"
    rf"|error: there are no arguments to '({_OURS})' that depend on a template"
    r"|undefined reference to `(cuda\w+|cu[A-Z]\w+)"
    r"|fatal error: ((?:cu|nv|npp|mma|thrust/|cooperative_groups/|optix)\S*): No such file"
    rf"|error: '[^']*(?:cooperative_groups|cub::|cuda[A-Z])[^']*'(?: {{aka '[^']*'}})? "
    r"has no member named '(\w+)'"
    rf"|error: '(\w+)' (?:is not a member of|in namespace) '{_NAMESPACES}'"
    r"|error: '(cub::\w+)' has not been declared"
)
_CUB_HEADER = re.compile(r"from \S*/(?:cccl|include)/(cub/\S+?):\d+[:,]")
_NO_CURAND = "cunest-missing/curand"
_LIBRARY_IN_C = "cunest-missing/library-in-c"
_INCLUDED_FROM = re.compile(r"from (\S+:\d+)[:,]")


def explain(messages: str, where: str) -> str:
    """`where` ends the words "not supported"."""
    if _NO_CURAND in messages:
        missing = "cuRAND's" if headers.find_curand() is None else "libcu++'s"
        return f"{_first_include(messages)}{missing} headers are missing: {headers.INSTALL_HINT}"
    if _LIBRARY_IN_C in messages:
        return f"{_first_include(messages)}not supported {where}: NVIDIA's libraries in a C file"
    if cub := _CUB_HEADER.findall(messages.partition("error: ")[0]):
        return f"{_first_include(messages)}not supported {where}: {cub[-1]}"
    names = list(dict.fromkeys("".join(match) for match in _UNDECLARED.findall(messages)))
    if any(name.startswith(("thrust/", "cuda/")) for name in names) and not headers.find_cccl():
        return f"{messages}\nThe headers of Thrust and libcu++ are missing: {headers.INSTALL_HINT}"
    return f"{messages}\nnot supported {where}: {', '.join(names)}" if names else messages


def _first_include(messages: str) -> str:
    """The line of the program that led to the first error."""
    chain = _INCLUDED_FROM.findall(messages.partition("error: ")[0])
    return f"{chain[-1]}: " if chain else ""
