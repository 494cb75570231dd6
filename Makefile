# Each target sets up what it needs in .venv, given Python 3.11 or later and a C++ compiler.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check
export PATH := $(CURDIR)/$(BIN):$(PATH)

# cu12 or cu13 by what the NVIDIA driver supports; empty without one.
CUDA := $(shell $(PYTHON) -c "import ctypes as c; v = c.c_int(); \
	c.CDLL('libcuda.so.1').cuDriverGetVersion(c.byref(v)); \
	print('cu13' if v.value >= 13000 else 'cu12')" 2>/dev/null)
TEST_CUDA := cu13,nvcc,check
ifeq ($(CUDA),cu12)
TEST_CUDA := cu12
endif
PARALLEL := --numprocesses=logical --maxprocesses=14 --dist=worksteal
SOURCES := pyproject.toml CMakeLists.txt $(shell find bindings core emulator include src -name __pycache__ -prune -o -type f -print)
NATIVE := $(shell find bindings core emulator include src tests benchmarks examples -path 'tests/check/programs*' -prune \
	-o \( -name '*.cuh' -o -name '*.hpp' -o -name '*.cpp' \) -print)

.PHONY: demo test test-core test-floors test-installs wheel lint format sanitize clean

demo: .venv/installed
	$(BIN)/python examples/word_index.py $(FILES)

test:
	$(MAKE) --no-print-directory --jobs=2 --output-sync lint test-core
	$(BIN)/pytest $(PARALLEL) $(ARGS)

# The core's own tests, with CMake alone. `make sanitize` runs them again with other flags.
# MAKEFLAGS is cleared because Ninja cannot use make's job server, and reports it as an error.
CORE_BUILD := build/core
test-core: .venv/tools
	cmake -S core -B $(CORE_BUILD) -G Ninja '-DCMAKE_CXX_FLAGS=$(CORE_FLAGS)'
	MAKEFLAGS= cmake --build $(CORE_BUILD)
	ctest --test-dir $(CORE_BUILD) --output-on-failure

# The tests on the lowest version of each dependency that pyproject.toml allows, built by the
# lowest tools. FLOORS=cu13,nvcc,check tries the extras that exclude cu12.
FLOORS ?= cu12
LOW := build/floors
test-floors: PIP := $(LOW)/bin/pip --quiet --disable-pip-version-check
test-floors: export PATH := $(CURDIR)/$(LOW)/bin:$(PATH)
test-floors:
	$(PYTHON) -m venv --clear $(LOW)
	$(LOW)/bin/python tests/floors.py build > $(LOW)/build.txt
	$(LOW)/bin/python tests/floors.py arrow,dask,$(FLOORS) > $(LOW)/run.txt
	$(PIP) install ninja -r $(LOW)/build.txt
	$(PIP) wheel --no-build-isolation --no-deps --wheel-dir $(LOW) -Cbuild-dir=$(LOW)/objects .
	$(PIP) install -r $(LOW)/run.txt "$$(echo $(LOW)/cunest-*.whl)[test]"
	$(LOW)/bin/pytest $(PARALLEL) $(ARGS)

# An sdist, and from it a wheel for this Python. The wheel's manylinux tag is the oldest that this
# machine's C and C++ libraries allow, so build it on the oldest system that it must serve.
wheel: .venv/tools
	$(PIP) build auditwheel patchelf
	rm -rf dist build/wheel
	$(BIN)/python -m build --outdir build/wheel
	$(BIN)/auditwheel repair --wheel-dir dist build/wheel/*.whl
	mv build/wheel/*.tar.gz dist

test-installs: wheel
	$(BIN)/python tests/installs.py

lint: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	@$(BIN)/clang-format --dry-run --Werror $(NATIVE)
	$(BIN)/mypy

format: .venv/installed-for-tests
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(NATIVE)

# The core's tests under ThreadSanitizer, then the others under AddressSanitizer and UBSan. The CPU
# back end handles its kernels' own faults, NVIDIA's compilers do not run under AddressSanitizer,
# and its quarantine of freed memory looks like growth.
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -g
sanitize: .venv/installed-for-tests
	$(MAKE) test-core CORE_BUILD=build/core-tsan 'CORE_FLAGS=-O1 -fsanitize=thread -g'
	$(PIP) --no-build-isolation --no-deps --upgrade --target build/sanitized . \
		-Cbuild-dir=build/sanitizing -Cinstall.strip=false '-Ccmake.define.CMAKE_CXX_FLAGS=$(SANITIZE)'
	CUNEST_BACKEND=cpu PYTHONPATH=$(CURDIR)/build/sanitized PYTHONMALLOC=malloc \
		LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0:handle_segv=0:handle_sigfpe=0:allocator_may_return_null=1 \
		$(BIN)/pytest $(PARALLEL) --capture=sys -k 'not (cuda_compiler or nvrtc or nvcc or memory_flat)' $(ARGS)

clean:
	rm -rf .venv build dist

# The build tools stay in the venv, so that a rebuild compiles only what has changed.
.venv/tools: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -c "import tomllib; \
		print(*tomllib.load(open('$<', 'rb'))['build-system']['requires'], sep='\n')" > $@.txt
	$(PIP) cmake ninja -r $@.txt
	touch $@

.venv/installed: .venv/tools $(SOURCES)
	$(PIP) --no-build-isolation '.$(if $(CUDA),[$(CUDA)])'
	touch $@

# The tests compile for a GPU even where there is none.
.venv/installed-for-tests: .venv/tools $(SOURCES)
	$(PIP) --no-build-isolation '.[test,$(TEST_CUDA)]'
	touch $@ .venv/installed
