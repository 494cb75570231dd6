"""Dask's view of a nest. The example on a cluster runs with the other examples."""

import os
import pickle
import tomllib
from dataclasses import dataclass

import pytest
from support import ROOT, run_isolated

import cunest as cn
from cunest.interop import pickling

protocol = pytest.importorskip("distributed.protocol")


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


def test_a_process_that_has_made_no_nest_receives_one(tmp_path):
    with cn.to_device([1, 2]) as nest:
        header, frames = protocol.serialize(nest, serializers=["dask"])
    (tmp_path / "message").write_bytes(pickle.dumps((header, [bytes(frame) for frame in frames])))
    code = f"""
    import pathlib, pickle, cunest
    from distributed.protocol import deserialize
    message = pathlib.Path({str(tmp_path / "message")!r}).read_bytes()
    print(deserialize(*pickle.loads(message)).to_host())
    """
    assert run_isolated(code) == "[1, 2]\n"


def sent(value):
    message = {"value": protocol.to_serialize(value)}
    frames = protocol.dumps(message, context={"compression": "zlib"}, frame_split_size=20_001)
    return protocol.loads(frames)["value"]


def spilled(value):
    return protocol.deserialize_bytes(protocol.serialize_bytes(value, compression="zlib"))


@pytest.mark.parametrize("move", [sent, spilled])
def test_a_nest_of_a_local_class_is_read_once_and_survives_compression(move, monkeypatch):
    @dataclass
    class Local:
        values: list[int]

    dump, dumped = pickling.dump, []
    monkeypatch.setattr(pickling, "dump", lambda nest: dumped.append(1) or dump(nest))
    rows = [Local(list(range(n))) for n in range(200)]
    with cn.to_device(rows) as nest, move(nest) as moved:
        assert moved.to_host() == rows
    assert len(dumped) == 1


def test_a_nests_pending_error_stops_its_serialisation():
    module = cn.Module("__global__ void grow(cunest::vector<int>& v) { v.resize(1 << 24); }")
    with cn.zeros(list[cn.i32], limit=2**20) as nest:
        module.kernels.grow[1, 1](nest)
        with pytest.raises(TypeError) as caught:
            protocol.serialize(nest, on_error="raise")
    assert isinstance(caught.value.__cause__, cn.OutOfMemory)
