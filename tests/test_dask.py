"""Dask's view of a nest. The example on a cluster runs with the other examples."""

import importlib.metadata
import tomllib

import numpy as np
import pytest
from support import ROOT, run_isolated

import cunest as cn

pytest.importorskip("distributed")


@pytest.mark.parametrize("imports", ["cunest, distributed", "distributed, cunest"])
def test_a_nest_is_serialised_whichever_is_imported_first(imports):
    code = f"""
    import {imports}
    from dataclasses import dataclass
    from distributed.protocol import deserialize, serialize

    @dataclass
    class Local:
        values: list[int]

    header, frames = serialize(cunest.to_device([Local([1, 2])]), serializers=["dask"])
    read_only = [bytes(frame) for frame in frames]
    print(header["serializer"], deserialize(header, read_only).to_host())
    """
    assert run_isolated(code) == "dask [Local(values=[1, 2])]\n"


def test_the_entry_point_weighs_a_nest_by_its_reserved_bytes():
    from dask.utils import Dispatch

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    ((name, target),) = project["entry-points"]["dask.sizeof"].items()
    sizeof = Dispatch()
    importlib.metadata.EntryPoint(name, target, "dask.sizeof").load()(sizeof)
    with cn.to_device(np.zeros(10**6)) as nest:
        assert sizeof(nest) == nest.stats().reserved_bytes > 8 * 10**6
    assert sizeof(nest) == 0
