"""The types of annotated parameters."""

import re
import types
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from cunest.errors import SchemaError
from cunest.schema.annotations import type_of
from cunest.schema.model import NdArray, Scalar, Span, Type, Vector
from cunest.translate.source import Refusal


def names_for_annotations(
    function: types.FunctionType, around: Mapping[str, Any]
) -> dict[str, Any]:
    """A closure lacks the local classes that only annotations name, so these are kept."""
    words = re.findall(r"\w+", repr([*function.__annotations__.values()]))
    return {word: around[word] for word in words if word in around}


def closure_of(function: types.FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it has no value yet
            found[name] = cell.cell_contents
    return found


def parameter_type(function: types.FunctionType, annotation: Any, scope: Mapping[str, Any]) -> Type:
    """An array of numbers is a span, which any library's array can be."""
    try:
        while isinstance(annotation, str):
            annotation = eval(annotation, function.__globals__, {**scope, **closure_of(function)})
    except Exception as error:
        raise Refusal(f"cannot evaluate the annotation {annotation!r}: {error}") from None
    try:
        type = type_of(annotation)
    except SchemaError as error:
        raise Refusal(str(error).removeprefix("type: ")) from None
    if isinstance(type, Vector) and type.as_array and isinstance(type.item, Scalar):
        return Span(type.item, 1)
    return Span(type.item, type.ndim) if isinstance(type, NdArray) else type
