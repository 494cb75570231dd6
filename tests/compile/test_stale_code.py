"""Whatever changes a compiler's output changes the cache's entry.

In each test a macro names the only kernel, so the name tells which text was compiled.
"""

import os
import subprocess

import pytest
from compilers import NVCC, NVRTC, kernels_for_gpu, needs_nvcc
from support import needs_cpu

import cunest as cn
from cunest.compile import states

GXX = pytest.param("g++", marks=needs_cpu)
every_compiler = pytest.mark.parametrize("compiler", [GXX, NVRTC, NVCC])
with_host_preprocessor = pytest.mark.parametrize("compiler", [GXX, NVCC])


@pytest.fixture
def built(tmp_path):
    def kernel_name(compiler, text, folders=(), options=()):
        source = f"{text}\n__global__ void NAME() {{}} // {tmp_path}"
        settings = {"include_dirs": [tmp_path / each for each in folders], "options": options}
        if compiler == "g++":
            (name,) = cn.Module(source, **settings).kernels
        else:
            (name,) = kernels_for_gpu(compiler, source, **settings)
        return name

    return kernel_name


@pytest.fixture
def write(tmp_path):
    def write_header(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")

    return write_header


@every_compiler
def test_a_new_header_hides_an_old_one(compiler, built, write):
    write("b/outer.h", "#include <sub/n.h>")
    write("b/sub/n.h", "#define NAME old")
    assert built(compiler, '#include "outer.h"', "ab") == "old"
    write("a/sub/n.h", "#define NAME hiding")
    assert built(compiler, '#include "outer.h"', "ab") == "hiding"


@every_compiler
def test_a_header_that_was_asked_about_appears(compiler, built, write):
    text = "#if 1 && \\\n __has_include(<n.h>)\n#define NAME yes\n#else\n#define NAME no\n#endif"
    write("a/other.h", "")
    assert built(compiler, text, "a") == "no"
    write("a/n.h", "")
    assert built(compiler, text, "a") == "yes"


@every_compiler
def test_a_header_whose_name_a_macro_builds_is_followed(compiler, built, write):
    text = "#define TEXT(x) #x\n#define HEADER(x) TEXT(x.h)\n#include HEADER(n)"
    for folder, name in [("b", "old"), ("b", "edited"), ("a", "hiding")]:
        write(f"{folder}/n.h", f"#define NAME {name}")
        assert built(compiler, text, "ab") == name


@with_host_preprocessor
@pytest.mark.parametrize("variable", ["CPATH", "CPLUS_INCLUDE_PATH"])
def test_the_environments_folders_count(compiler, variable, built, write, tmp_path, monkeypatch):
    write("a/n.h", "#define NAME first")
    write("c/n.h", "#define NAME second")
    monkeypatch.setenv(variable, f"{tmp_path}/a")
    assert built(compiler, "#include <n.h>") == "first"
    monkeypatch.setenv(variable, f"{tmp_path}/b:{tmp_path}/c")
    assert built(compiler, "#include <n.h>") == "second"
    for folder, name in [("c", "edited"), ("b", "hiding")]:
        write(f"{folder}/n.h", f"#define NAME {name}")
        assert built(compiler, "#include <n.h>") == name


@needs_cpu
def test_a_relative_folder_follows_the_working_folder(built, write, tmp_path, monkeypatch):
    monkeypatch.setenv("CPATH", "include")
    for name in ("here", "there"):
        write(f"{name}/include/n.h", f"#define NAME {name}")
        monkeypatch.chdir(tmp_path / name)
        assert built("g++", "#include <n.h>") == name


@needs_cpu
def test_the_environment_may_hide_a_header_that_cunest_includes(
    built, write, tmp_path, monkeypatch
):
    monkeypatch.setenv("CPATH", str(tmp_path))
    assert built("g++", "") == "NAME"
    write("ctype.h", "#include_next <ctype.h>\n#define NAME hiding")
    assert built("g++", "") == "hiding"


@needs_nvcc
@pytest.mark.parametrize("variable", ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"])
def test_nvccs_flags_count(variable, built, write, tmp_path, monkeypatch):
    write("b/n.h", "")
    for name in ("first", "second"):
        monkeypatch.setenv(variable, f"-DNAME={name} -I{tmp_path}/a -I {tmp_path}/b")
        assert built("nvcc", "#include <n.h>") == name
    write("a/n.h", "#undef NAME\n#define NAME hiding")
    assert built("nvcc", "#include <n.h>") == "hiding"


@needs_nvcc
def test_nvccs_host_compiler_counts(built, write, tmp_path, monkeypatch):
    assert built("nvcc", "") == "NAME"
    write("g++", '#!/bin/sh\nexec g++ -DNAME=wrapped "$@"')
    os.chmod(tmp_path / "g++", 0o755)
    monkeypatch.setenv("NVCC_CCBIN", str(tmp_path / "g++"))
    assert built("nvcc", "") == "wrapped"


@with_host_preprocessor
def test_a_load_runs_no_compiler_and_reads_no_system_header(compiler, built, write, monkeypatch):
    write("b/n.h", "#include <vector>\n#define NAME kept")
    assert built(compiler, "#include <n.h>", "ab") == "kept"
    write("b/n.h", "#include <vector>\n#define NAME kept")
    read, digest = [], states.digest_of_file
    monkeypatch.setattr(states, "digest_of_file", lambda path: read.append(path) or digest(path))
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: pytest.fail("a compiler ran"))
    assert built(compiler, "#include <n.h>", "ab") == "kept"
    assert [os.path.basename(path) for path in read] == ["n.h"]
