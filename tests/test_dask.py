"""Dask's view of a nest. The example on a cluster runs with the other examples."""

import os
import tomllib

import pytest
from support import ROOT, run_isolated

pytest.importorskip("distributed")


@pytest.fixture
def entry_point(tmp_path):
    """An environment in which Dask finds the entry point, even if cunest is not installed."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    target = project["entry-points"]["dask.sizeof"]["cunest"]
    folder = tmp_path / "cunest_entry_point-1.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text("Name: cunest_entry_point\nVersion: 1\n")
    (folder / "entry_points.txt").write_text(f"[dask.sizeof]\ncunest = {target}\n")
    return {"PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])}


@pytest.mark.parametrize("imports", ["cunest, distributed", "distributed, cunest"])
def test_a_nest_is_weighed_and_serialised_whichever_is_imported_first(entry_point, imports):
    code = f"""
    import {imports}
    from dataclasses import dataclass
    from dask.sizeof import sizeof
    from distributed.protocol import deserialize, serialize

    @dataclass
    class Local:
        values: list[int]

    with cunest.to_device([Local([1, 2])]) as nest:
        assert sizeof(nest) == nest.stats().reserved_bytes > 0
        header, frames = serialize(nest, serializers=["dask"])
    read_only = [bytes(frame) for frame in frames]
    print(header["serializer"], deserialize(header, read_only).to_host())
    """
    assert run_isolated(code, env=entry_point) == "dask [Local(values=[1, 2])]\n"
