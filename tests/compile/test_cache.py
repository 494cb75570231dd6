"""Compiled code is kept on disk until something that it read changes."""

import subprocess
import sys
import threading

import pytest

import cunest as cn
from cunest.compile import cache, store
from cunest.compile.includes import Search
from cunest.compile.recipe import Binary, Recipe, Unit
from cunest.devices.code import compiler_of
from cunest.devices.select import get_device


class Copier:
    """A compiler whose binary is the text that it read."""

    def __init__(self, meanwhile=lambda: None):
        self.runs = 0
        self.meanwhile = meanwhile

    def identity(self):
        return "copier"

    def build(self, recipe):
        self.runs += 1
        headers = Search(recipe).headers
        text = recipe.units[0].text + "".join(h.read_text() for h in headers if h.exists())
        self.meanwhile()
        return Binary(text.encode(), ("kernel",), {"a<b>": "symbol"}, headers)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CUNEST_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def recipe_of(text, folder=None, **fields):
    return Recipe((Unit("source", text, folder),), **fields)


def test_each_recipe_is_built_once(folder):
    compiler = Copier()
    recipes = [recipe_of("a\n"), recipe_of("b"), recipe_of("b", options=("-DX",))]
    first = [cache.build(compiler, recipe) for recipe in recipes]
    assert [cache.build(compiler, recipe) for recipe in recipes] == first
    assert compiler.runs == 3


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"?"]
)
def test_a_damaged_entry_is_replaced(folder, damage):
    compiler = Copier()
    cache.build(compiler, recipe_of("text"))
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [cache.build(compiler, recipe_of("text")).image for _ in range(2)] == [b"text"] * 2
    assert compiler.runs == 2


def test_a_folder_that_cannot_be_made_only_costs_time(folder):
    folder.write_text("a file is in the way")
    assert cache.build(Copier(), recipe_of("text")).image == b"text"


def test_a_full_disk_leaves_nothing_behind(folder, monkeypatch):
    def full(*paths):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(store.os, "replace", full)
    assert cache.build(Copier(), recipe_of("text")).image == b"text"
    assert not list(folder.iterdir())


def test_the_oldest_entries_go_when_the_folder_is_too_large(folder, monkeypatch):
    monkeypatch.setattr(store, "MAX_BYTES", 25_000)
    for key in "abcde":
        store.write(key, bytes(10_000))
    assert len(list(folder.iterdir())) == 2


def test_changed_new_and_indirect_headers_invalidate(folder, tmp_path):
    near, far = tmp_path / "near", tmp_path / "far"
    near.mkdir()
    far.mkdir()
    (far / "a.h").write_text('#define NEXT "b.h"\n#include NEXT\n')
    (far / "b.h").write_text('#include "a.h"\nold')
    compiler, recipe = Copier(), recipe_of('#include "a.h"\n', near, include_dirs=(far,))
    assert cache.build(compiler, recipe).image.endswith(b"old")
    (far / "b.h").write_text('#include "a.h"\nnew')
    assert cache.build(compiler, recipe).image.endswith(b"new")
    (near / "a.h").write_text("shadow")
    assert b"shadow" in cache.build(compiler, recipe).image


@pytest.mark.parametrize(
    ("text", "options"), [('#include "sub/a.h"', ()), ("", ("-include=sub/a.h",))]
)
def test_headers_that_the_source_does_not_name_invalidate(folder, tmp_path, text, options):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/a.h").write_text('#include "beside_the_source.h"\n')
    for word in (b"old", b"new"):
        (tmp_path / "beside_the_source.h").write_bytes(word)
        assert word in cache.build(Copier(), recipe_of(text, tmp_path, options=options)).image


def test_a_header_that_is_saved_during_a_build_is_read_again(folder, tmp_path):
    header = tmp_path / "a.h"
    header.write_text("old")
    recipe = recipe_of('#include "a.h"\n', tmp_path)
    cache.build(Copier(meanwhile=lambda: header.write_text("new")), recipe)
    assert cache.build(Copier(), recipe).image.endswith(b"new")


def test_readers_never_see_half_an_entry(folder):
    values = [bytes([i]) * 300_000 for i in range(3)]
    store.write("key", values[0])
    writers = [
        threading.Thread(target=lambda value=value: [store.write("key", value) for _ in range(30)])
        for value in values
    ]
    for writer in writers:
        writer.start()
    while any(writer.is_alive() for writer in writers):
        assert store.read("key") in values


def test_processes_may_build_the_same_module_at_once(tmp_path):
    code = f"""
import cunest as cn
module = cn.Module("__global__ void k(int* out) {{ *out = 7; }} // {tmp_path}")
with cn.zeros(cn.i32) as out:
    module.kernels.k[1, 1](out)
    print(out.to_host())
"""
    runs = [
        subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) for _ in range(3)
    ]
    assert [run.communicate()[0] for run in runs] == [b"7\n"] * 3


def test_a_cached_module_runs_no_compiler_until_a_header_changes(tmp_path, monkeypatch):
    def load():
        source = '#include "cell.h"\ntemplate <int N> __global__ void k(int* out) { *out = N + M; }'
        module = cn.Module(source, include_dirs=[tmp_path], counts={"Cell.data": "n"})
        with cn.zeros(cn.i32) as out:
            module.kernels["k<1>"][1, 1](out)
            return module, out.to_host()

    header = tmp_path / "cell.h"
    header.write_text("#define M 10\nstruct Cell { int n; int* data; };")
    old, _ = load()
    with monkeypatch.context() as patch:
        for method in ("build", "debug_objects"):
            patch.setattr(
                compiler_of(get_device()), method, lambda _: pytest.fail("a compiler ran")
            )
        assert load()[1] == 11
    header.write_text("#define M 20\nstruct Cell { int n; int* data; };")
    assert load()[1] == 21
    with pytest.raises(cn.CompileError, match=r"cell\.h changed after the module was built"):
        old.kernels["k<2>"]
