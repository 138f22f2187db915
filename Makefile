# Each target installs what it needs (scripts/setup.sh). CMake does the building.
#
#   make                    build build/bin/onnxc, the libraries and the Python package
#   make install [PREFIX=/usr/local]   the command, the libraries and their headers
#   make wheel              a wheel for this Python, in dist/
#   make demo [MODEL=PATH]  compile, run and time a small trained model, or yours
#   make test               unit, conformance and command-line tests
#   make test-all           those, their harder forms, long and large tests, and real models
#   make test-memory, test-guarded, test-sanitized, test-fresh, fuzz [SEEDS=0:20000],
#     fuzz-nnsmith, fuzz-parsers [SECONDS=900], fuzz-damaged [COUNT=20000]: see docs/testing.md
#   make bench [MODELS='NAME...'] [BENCH_FLAGS='--threads 1 --rounds 5']
#   make bench-workloads, bench-kernels, bench-decoder, bench-unseen, bench-interfaces,
#     bench-breadth, bench-offload, bench-precision, bench-quantised: see bench/README.md
#   make test-gpu           the long tests of the GPU target, on the double of its driver
#   make gpu-sweep [MODELS='NAME...']   ptxas on every kernel of many models: see docs/testing.md
#   make gpu-kit, gpu-kit-dry-run       an archive that tries onnxc on a card: see bench/README.md
#   make lint, make format, make clean

BENCHMARKS := bench-workloads bench-kernels bench-decoder bench-unseen bench-precision bench-quantised
.PHONY: all install wheel demo test test-all bench $(BENCHMARKS) bench-interfaces bench-breadth
.PHONY: bench-offload lint format clean command configure configure-tests build-tests
.PHONY: test-guarded test-sanitized test-fresh fuzz fuzz-nnsmith fuzz-parsers fuzz-damaged
.PHONY: test-memory configure-sanitized build-probe test-gpu gpu-sweep gpu-kit gpu-kit-dry-run
.NOTPARALLEL:

export ORT_DISABLE_TELEMETRY := 1
# The path reaches the demo through the environment, so that it needs no quoting.
override MODEL := $(value MODEL)
export MODEL

JOBS ?= $(shell nproc)
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/onnxc
PYTHON := "$(CACHE)/venv/bin/python"
BENCH := PYTHONPATH=build/python "$(CACHE)/bench-venv/bin/python" -m bench
PYTEST := $(PYTHON) -m pytest --numprocesses $(JOBS)
FUZZ := PYTHONPATH=build/python:tests:tests/stress/fuzz:. $(PYTHON)
ON_DOUBLE := LD_LIBRARY_PATH="$(CURDIR)/build/cuda-double" ONNXC_GUARD_PAGES=1
PREFIX ?= /usr/local
CONFIGURE := cmake -S . -B build -G Ninja --log-level=WARNING
CLIENTS := -DONNXC_PROVIDER=ON -DONNXC_PYTHON=ON -DONNXC_ONEDNN=ON -DPython_EXECUTABLE=$(PYTHON)
BUILD := cmake --build build --parallel $(JOBS)
ON_CXX_FILES := find bench examples include plugins python src tests -regex '.*\.[ch]\(pp\)?' -print0 | xargs -0
SECONDS ?= 900
FUZZERS ?= model tensor spec ir plan
COUNT ?= 20000
TEST_MODELS := "$$(PYTHONPATH=tests:tests/e2e $(PYTHON) -m conformance.backend_tests)" tests/data/cases
# A report must end in a signal: the sanitizers' usual status, 1, is that of a refusal.
ASAN := abort_on_error=1:allocator_may_return_null=1
UBSAN := abort_on_error=1:print_stacktrace=1
SANITIZED := ASAN_OPTIONS=$(ASAN) UBSAN_OPTIONS=$(UBSAN)
# Python can load a sanitized module only after ASan's runtime, and never frees all that it holds.
SANITIZED_PYTHON := ASAN_OPTIONS=$(ASAN):detect_leaks=0 UBSAN_OPTIONS=$(UBSAN) \
  LD_PRELOAD="$$(cat build-sanitized/preload.txt)"
# The unit tests of the code that reads users' files and owns the memory of a run.
MEMORY_TESTS := tensor onnx format exec session cuda

all: configure
	@$(BUILD) --target products

install: all
	cmake --install build --prefix "$(PREFIX)"

wheel:
	@scripts/setup.sh build python
	@scripts/wheel.sh $(PYTHON) dist

demo: command
	@examples/demo.sh build/bin/onnxc "$$MODEL"

test: build-tests
	ctest --test-dir build --parallel $(JOBS) --output-on-failure --no-tests=error
	$(PYTEST)

test-all: test
	@scripts/setup.sh sanitize
	$(PYTEST) -m slow
	ONNXC_RANDOM_GRAPHS=5000 build/bin/compile_tests --gtest_brief=1 --gtest_filter='*RandomGraph*:Offload*'
	ONNXC_EXHAUSTIVE=1 build/bin/generators_tests --gtest_filter='Math.*'
	$(PYTHON) -m pytest tests/models/zoo tests/models/published

test-gpu: build-tests
	$(ON_DOUBLE) ONNXC_TESTS_ON_GPU=1 $(PYTEST) tests/e2e/operators
	$(ON_DOUBLE) $(FUZZ) -m random_models --gpu 0:1000 --jobs $(JOBS)
	$(ON_DOUBLE) CUDA_DOUBLE_ORDER=reverse $(FUZZ) -m random_models --gpu 1000:2000 --jobs $(JOBS)
	$(PYTEST) tests/models/zoo/test_zoo_on_gpu.py

test-guarded:
	ONNXC_GUARD_PAGES=1 $(MAKE) test

test-fresh:
	@scripts/setup.sh root
	scripts/fresh_root.sh

fuzz: build-probe
	@$(FUZZ) -m random_models $(or $(SEEDS),0:20000) --jobs $(JOBS) --reduce build/fuzz

fuzz-nnsmith: build-probe
	@$(FUZZ) tests/stress/fuzz/nnsmith_run.py build/nnsmith --jobs $(JOBS)

# The short form of test-sanitized and test-guarded. It builds only the library under sanitizers.
test-memory: build-probe configure-sanitized
	@ONNXC_GUARD_PAGES=1 $(FUZZ) -m random_models 1000:1400 --jobs $(JOBS)
	@ONNXC_GUARD_PAGES=1 $(FUZZ) -m random_models 1001000:1001200 --jobs $(JOBS)
	@cmake --build build-sanitized --parallel $(JOBS) --target onnxc_probe $(MEMORY_TESTS:%=%_tests)
	$(SANITIZED) ctest --test-dir build-sanitized --parallel $(JOBS) --output-on-failure \
	  --no-tests=error --tests-regex '^($(subst $() ,|,$(MEMORY_TESTS)))\.'
	$(SANITIZED_PYTHON) ONNXC_GUARD_PAGES=1 PYTHONPATH=build-sanitized/python:tests:tests/stress/fuzz \
	  $(PYTHON) -m random_models 2000:2200 --jobs $(JOBS)

test-sanitized: configure-sanitized
	@cmake --build build-sanitized --parallel $(JOBS)
	$(SANITIZED) ctest --test-dir build-sanitized --parallel $(JOBS) --output-on-failure --no-tests=error
	$(SANITIZED_PYTHON) ONNXC=build-sanitized/bin/onnxc $(PYTEST) -m 'not slow and not unsanitized'

fuzz-parsers: all configure-sanitized
	@cmake --build build-sanitized --parallel $(JOBS) --target $(FUZZERS:%=fuzz_%)
	@$(PYTHON) tests/stress/fuzz/parsers/seeds.py build/bin/onnxc build-sanitized/corpus $(TEST_MODELS)
	@echo $(FUZZERS) | UBSAN_OPTIONS=$(UBSAN) xargs -n 1 -P $(JOBS) tests/stress/fuzz/parsers/run.sh $(SECONDS)

fuzz-damaged: all
	@$(PYTHON) tests/stress/fuzz/damaged_models.py build/bin/onnxc $(TEST_MODELS) --count $(COUNT) --jobs $(JOBS)

bench: all
	@scripts/setup.sh bench
	@$(BENCH) zoo $(MODELS) $(BENCH_FLAGS)

$(BENCHMARKS): bench-%: all
	@scripts/setup.sh bench
	@$(BENCH) $* $(MODELS) $(BENCH_FLAGS)

# These need no OpenVINO, so the tests' Python will do.
bench-interfaces bench-breadth bench-offload: bench-%: all
	@PYTHONPATH=build/python $(PYTHON) -m bench $* $(MODELS) $(BENCH_FLAGS)

gpu-sweep: all
	@$(PYTHON) -m bench gpu-sweep --jobs $(JOBS) $(MODELS) $(BENCH_FLAGS)

gpu-kit:
	@scripts/setup.sh build test python
	@$(PYTHON) -m bench.gpu_kit.pack $(BENCH_FLAGS)

gpu-kit-dry-run: configure-tests
	@$(BUILD) --target products gpu_tests cuda_double
	@$(PYTHON) -m bench.gpu_kit.pack --dry-run $(BENCH_FLAGS)

lint: configure-tests
	@scripts/setup.sh lint
	$(PYTHON) scripts/check_layers.py
	$(ON_CXX_FILES) clang-format-22 --dry-run --Werror
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check
	$(PYTHON) -m mypy
	$(PYTHON) scripts/tidy.py --jobs $(JOBS)

format:
	@scripts/setup.sh lint python
	$(ON_CXX_FILES) clang-format-22 -i
	$(PYTHON) -m ruff check --select I --fix --quiet
	$(PYTHON) -m ruff format

clean:
	rm -rf build build-sanitized build-threads build-wheel dist .mypy_cache .pytest_cache .ruff_cache

# The command alone needs no Python.
command:
	@scripts/setup.sh build
	@test -f build/build.ninja || $(CONFIGURE) -DONNXC_TESTS=OFF
	@$(BUILD) --target onnxc

configure:
	@scripts/setup.sh build python
	@$(CONFIGURE) $(CLIENTS) $(if $(wildcard build/build.ninja),,-DONNXC_TESTS=OFF)

configure-tests:
	@scripts/setup.sh build test python
	@$(CONFIGURE) $(CLIENTS) -DONNXC_TESTS=ON

build-probe: configure-tests
	@$(BUILD) --target onnxc onnxc_probe

configure-sanitized:
	@scripts/setup.sh build test python sanitize
	@$(CONFIGURE) -B build-sanitized $(CLIENTS) -DONNXC_SANITIZERS=address,undefined,fuzzer-no-link

build-tests: configure-tests
	@$(BUILD)
