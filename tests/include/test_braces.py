"""Braces mean elements, as they do for the standard library's containers."""

from dataclasses import dataclass

import pytest
from compilers import NVCC, NVRTC, kernels_for_gpu
from support import ROOT

import cunest as cn

SOURCE = ROOT / "tests/sources/braces.cu"


@dataclass
class Braced:
    rows: list[list[cn.i32]]
    nested: list[list[cn.i32]]
    reals: list[cn.f32]
    words: list[str]
    numbers: cn.Bag[cn.i32]
    names: cn.Bag[str]


def test_braces_give_elements_and_parentheses_a_count():
    with cn.zeros(Braced) as nest:
        cn.Module(SOURCE, types=[Braced]).kernels.braces[1, 1](nest, 4)
        out = nest.to_host()
        assert nest.leaks() == []
    out.numbers.sort()
    assert out == Braced(
        rows=[[3, 7], [7] * 3, [4], [0] * 4, [], [1, 2, 4], [4, 7], [4, 7], [2, 5], [5] * 2],
        nested=[[3, 7], [], [4]],
        reals=[2, 0.5],
        words=["ab", "ab", "xy", ""],
        numbers=[3, 4, 7],
        names=["only"],
    )


@pytest.mark.parametrize("compiler", [NVRTC, NVCC])
def test_braces_compile_for_a_gpu(compiler):
    assert kernels_for_gpu(compiler, SOURCE, types=[Braced]) == {"braces"}
