# Each target does its own set-up: Python packages go into .venv, and Debian's through apt-get.
PYTHON ?= python3
BUILD := build/main
JOBS := $(shell nproc)
unexport PYTHONDONTWRITEBYTECODE  # or each process compiles PyTorch's sources again
export PATH := $(CURDIR)/.venv/bin:$(PATH)

# $(call debian,packages) installs those that are missing.
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo)
debian = dpkg -s $(1) >/dev/null 2>&1 || { $(AS_ROOT) apt-get update -qq && $(AS_ROOT) apt-get install -qq -y $(1); }

.PHONY: demo test install lint format test-cpp test-python test-fuzz wheel test-packages bench sweep clean
.NOTPARALLEL:

demo: .venv/demo.done install
	python examples/demo.py

test: lint test-cpp test-python test-fuzz

.venv/%.done: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet 'pip>=25.1'
	.venv/bin/python -m pip install --quiet --no-compile --group $*
	touch $@

# Builds in $(BUILD), so that the C++ tests and later builds reuse the objects.
install: .venv/build.done
	.venv/bin/python -m pip install --quiet --no-build-isolation --force-reinstall --no-deps \
	  -C build-dir=$(BUILD) -C cmake.define.CMAKE_COMPILE_WARNING_AS_ERROR=ON .

.PHONY: develop
develop: .venv/dev.done install
	$(call debian,libgtest-dev libgmock-dev libsleef-dev)
	cmake -B $(BUILD) -DLASTBIT_DEVELOP=ON -DLASTBIT_BENCH=ON --log-level=WARNING

SOURCES = $(shell git ls-files '*.h' '*.cc' '*.cu' '*.cuh')

lint: develop
	clang-format --dry-run --Werror $(SOURCES)
	ruff format --check
	ruff check
	mypy
	python -m tools.tidy $(BUILD)

format: .venv/dev.done
	clang-format -i $(SOURCES)
	ruff format

test-cpp: develop
	cmake --build $(BUILD) --target lastbit_tests
	ctest --test-dir $(BUILD) --output-on-failure
	python -m tools.audit_symbols $(BUILD)
	cmake --install $(BUILD) --prefix build/prefix --component Unspecified >/dev/null
	cmake -S tests/package -B build/package -DCMAKE_PREFIX_PATH=$(CURDIR)/build/prefix --log-level=WARNING
	cmake --build build/package --parallel $(JOBS)
	build/package/quantiles

test-python: develop
	pytest --quiet --numprocesses $(JOBS) --dist loadfile

# The slow checks, which docs/testing.md describes.
.PHONY: check check-memory check-threads check-targets clang
check: check-memory check-threads check-targets

# $(call configure,folder,compiler,flags): a build with assertions, optimised just enough to run.
configure = cmake -B build/$(1) -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Check \
  -DCMAKE_CXX_COMPILER=$(2) -DCMAKE_CXX_FLAGS='-O1 $(3)' -DPython_EXECUTABLE=$(CURDIR)/.venv/bin/python
SANITISE := -g1 -fno-sanitize-recover=all -Wno-pass-failed -D_GLIBCXX_ASSERTIONS -fsanitize
JIT_CALLS := -fno-sanitize=function  # it looks for a type in front of the code, and compiled loops have none
FUZZ_RUNS := 10000

clang: .venv/build.done
	$(call debian,clang-19 llvm-19 libomp-19-dev libclang-rt-19-dev libgtest-dev libgmock-dev)

# $(call fuzz,folder) shows the fuzzer's last line, or its finding.
fuzz = cd build/$(1) && tests/check/lastbit_fuzz -seed=1 -runs=$(FUZZ_RUNS) -max_len=256 -len_control=0 \
  2> fuzz.log && tail -n 1 fuzz.log || { tail -n 80 fuzz.log; false; }

test-fuzz: FUZZ_RUNS = 2000
test-fuzz: clang
	$(call configure,fuzz,clang++-19,-Wno-pass-failed -D_GLIBCXX_ASSERTIONS) \
	  -DLASTBIT_CHECK=ON -DLASTBIT_FUZZ=ON -DLASTBIT_VECTOR_TARGETS=
	cmake --build build/fuzz --parallel $(JOBS) --target lastbit_fuzz
	$(call fuzz,fuzz)

check-memory: clang
	$(call configure,memory,clang++-19,$(SANITISE)=address -fsanitize=undefined $(JIT_CALLS)) \
	  -DLASTBIT_DEVELOP=ON -DLASTBIT_FUZZ=ON -DLASTBIT_VECTOR_TARGETS=avx2
	cmake --build build/memory --parallel $(JOBS) --target lastbit_tests lastbit_fuzz lastbit_checksums
	build/memory/tests/cpp/lastbit_tests --gtest_brief=1
	build/memory/tests/check/lastbit_checksums > build/memory/avx2.txt
	LASTBIT_TARGET=scalar build/memory/tests/check/lastbit_checksums | diff build/memory/avx2.txt -
	$(call fuzz,memory)

check-threads: clang
	$(call configure,threads,clang++-19,$(SANITISE)=thread) -DLASTBIT_DEVELOP=ON -DLASTBIT_VECTOR_TARGETS=
	cmake --build build/threads --parallel $(JOBS) --target lastbit_thread_tests
	OMP_TOOL_LIBRARIES=/usr/lib/llvm-19/lib/libarcher.so TSAN_OPTIONS=ignore_noninstrumented_modules=1 \
	  build/threads/tests/cpp/lastbit_thread_tests

CHECKSUMS := tests/check/lastbit_checksums
check-targets: develop
	$(call debian,qemu-user g++-aarch64-linux-gnu)
	$(call configure,arm,aarch64-linux-gnu-g++) -DLASTBIT_CHECK=ON \
	  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64
	cmake --build build/arm --parallel $(JOBS) --target lastbit_checksums
	cmake --build $(BUILD) --parallel $(JOBS) --target lastbit_checksums
	$(BUILD)/$(CHECKSUMS) > build/checksums.txt
	qemu-x86_64 -cpu Nehalem $(BUILD)/$(CHECKSUMS) scalar | diff build/checksums.txt -
	qemu-x86_64 -cpu Haswell,check=off $(BUILD)/$(CHECKSUMS) avx2 | diff build/checksums.txt -
	qemu-aarch64 -cpu cortex-a53 -L /usr/aarch64-linux-gnu build/arm/$(CHECKSUMS) neon | diff build/checksums.txt -

# A manylinux wheel for PYTHON and the sdist, in dist. It needs micromamba, for an older glibc.
wheel:
	$(PYTHON) -m venv --clear build/wheel
	build/wheel/bin/pip install --quiet 'pip>=25.1'
	build/wheel/bin/pip install --quiet --group wheel
	PATH=$(CURDIR)/build/wheel/bin:$$PATH python -m tools.wheel

# That wheel, the sdist and a git URL, each used away from this checkout.
test-packages: wheel
	tests/package/install.sh

# Run it on an idle machine. The page takes the GPU's figures from bench/results.
RESULTS := build/bench
SCRIPTS := workloads chains reductions override
bench: develop
	cmake --build $(BUILD) --target lastbit_bench
	mkdir -p $(RESULTS)
	python -m lastbit bench all --json $(RESULTS)/suites.json
	python -m lastbit bench --draw 500 --seed 2 --json $(RESULTS)/draw.json
	$(foreach name,$(SCRIPTS),python bench/$(name).py --json $(RESULTS)/$(name).json &&) true
	python bench/page.py $(patsubst %,$(RESULTS)/%.json,suites draw $(SCRIPTS))
	$(BUILD)/bench/cpp/lastbit_bench
	$(BUILD)/bench/cpp/lastbit_bench --draw 100 1

# Every function, or those in FUNCTIONS, on each CPU target and the GPU. All of it takes hours.
SWEPT := tools/sweep/results.jsonl
sweep: .venv/dev.done install
	python -m tools.sweep $(FUNCTIONS) --results $(SWEPT) --page docs/accuracy.md

clean:
	rm -rf build dist .venv
