"""Runs a plain function in a kernel, one call for each thread, beside Python's own answers."""

import copy
import typing

import cunest as cn


def kernel_for(function, **options):
    """Its parameters and its result must be annotated."""
    *given, result = typing.get_type_hints(function, include_extras=True).values()

    def each_call(calls, results):
        i = cn.index()
        results[i].append(function(*calls[i]))

    each_call.__annotations__ = {"calls": list[tuple[*given]], "results": list[list[result]]}
    return cn.kernel(**options)(each_call)


def on_device(function, calls, **options):
    kernel = kernel_for(function, **options)
    given, wanted = kernel.__annotations__.values()
    with cn.to_device(calls, given) as nest, cn.to_device([[]] * len(calls), wanted) as results:
        kernel.forall(len(calls))(nest, results)
        found = [each for (each,) in results.to_host()]
        assert nest.leaks() == results.leaks() == []
    return found


def agrees(function, *calls, **options):
    expected = [function(*copy.deepcopy(call)) for call in calls]
    assert on_device(function, list(calls), **options) == expected
    return expected
