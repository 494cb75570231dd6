"""Makes each kernel of a whole program launch its own body, as cpu/program.hpp describes."""

import re

from cunest.compile.cpu import rewrite
from cunest.compile.cpu.parameters import parameters
from cunest.compile.cpu.source import Source, quote

_OWN_NAME = re.compile(r"\b__(func|FUNCTION)__\b")
_SIGNATURE = "decltype(cunest_kernel::body)"


def add_stubs(source: Source) -> None:
    for kernel in rewrite.take_kernels(source):
        entry = f"::cunest::cpu::Caller<{_SIGNATURE}>::entry({kernel.bounds})"
        declarations, arguments = [], [quote(kernel.name), "cunest_kernel::body", entry]
        for index, parameter in enumerate(parameters(source, kernel.parameters)):
            name = parameter.name or f"cunest_parameter_{index}"
            if parameter.name is None:
                source.insert(parameter.gap, f" {name} ")
            declarations.append(f"decltype({name}){parameter.dots} {name}")
            arguments.append(name + parameter.dots)
        start, end = kernel.body
        opening = f"struct cunest_kernel {{ static void body({', '.join(declarations)}) {{"
        launch = f"::cunest::cpu::Stub<{_SIGNATURE}>::launch({', '.join(arguments)});"
        source.insert(start + 1, opening)
        source.insert(end, f"}} }}; {launch}")
        for match in _OWN_NAME.finditer(source.code, start, end):
            source.replace(*match.span(), quote(kernel.name))
