# A thin wrapper over CMake that first installs the Debian packages each goal needs.
#
#   make           build/bin/npucc and libnpucc     make lint      formatters and linters
#   make demo      compile and run an example       make bench     benchmarks
#   make test      every test                       make silicon   the timing model's errors
#   make install   into PREFIX                      make fuzz      the long runs of the fuzzers
#   make package   a .deb                           make wheel     a Python wheel
#   make peers     PyTorch and ml_dtypes, for the binding's tests and for `make bench`

BUILD ?= build
JOBS ?= $(shell nproc)
LLVM ?= 19
PREFIX ?= /usr/local
PYTHON ?= /usr/bin/python3
FUZZ_SECONDS ?= 600
FUZZ_PROGRAMS ?= 20000
CMAKE_FLAGS ?=
PEERS := $(abspath $(BUILD))/peers

ifneq ($(origin LLVM),file)
override CMAKE_FLAGS += -DNPUCC_LLVM_CONFIG=/usr/bin/llvm-config-$(LLVM)
endif

BUILD_PACKAGES := build-essential cmake ninja-build pkgconf flex bison libjansson-dev \
    llvm-$(LLVM)-dev
CROSS_PACKAGES := $(if $(filter aarch64,$(shell uname -m)),,gcc-aarch64-linux-gnu libc6-dev-arm64-cross)
TEST_PACKAGES := libcmocka-dev llvm-$(LLVM)-tools python3-numpy python3-pytest python3-pip git \
    chromium qemu-user $(CROSS_PACKAGES)
CLANG_PACKAGES := clang-$(LLVM) libclang-rt-$(LLVM)-dev libomp-$(LLVM)-dev
LINT_PACKAGES := clang-format-19 clang-tidy-19 libomp-19-dev mypy
BENCH_PACKAGES := python3-numpy libopenblas-dev time

need = @scripts/install-packages $(BUILD_PACKAGES) $(1)
configure = CMAKE_GENERATOR=$$(command -v ninja >/dev/null && echo Ninja || echo Unix Makefiles) \
    cmake -B $(1) --log-level=WARNING $(CMAKE_FLAGS)
build = cmake --build $(1) -j $(JOBS)
ctest = ctest --test-dir $(1) -j $(JOBS) --output-on-failure --timeout 900

.PHONY: all demo test sanitize lint peers bench silicon fuzz install package wheel clean
.NOTPARALLEL:

all:
	$(call need)
	@$(call configure,$(BUILD))
	$(call build,$(BUILD)) --target npucc npucc_shared

demo: all
	$(BUILD)/bin/npucc examples/softmax.tile -march=dav-3510 -o $(BUILD)/softmax.npubc
	$(BUILD)/bin/npucc run examples/softmax.tile -march=dav-3510
	$(BUILD)/bin/npucc run examples/softmax.tile -march=dav-2201
	$(BUILD)/bin/npucc run examples/softmax.tile -march=host

test:
	$(call need,$(TEST_PACKAGES))
	@$(call configure,$(BUILD))
	$(call build,$(BUILD))
	$(call ctest,$(BUILD))

sanitize:
	$(call need,$(TEST_PACKAGES) $(CLANG_PACKAGES))
	@CC=clang-$(LLVM) $(call configure,$(BUILD)-sanitize) -DNPUCC_SANITIZE=address,undefined
	$(call build,$(BUILD)-sanitize)
	$(call ctest,$(BUILD)-sanitize)

lint:
	$(call need,$(TEST_PACKAGES) $(LINT_PACKAGES))
	@$(call configure,$(BUILD))
	$(call build,$(BUILD)) --target npucc
	scripts/lint $(BUILD) $(JOBS)

$(PEERS)/bin/python:
	@command -v micromamba >/dev/null || { echo "make peers needs micromamba." >&2; exit 1; }
	micromamba create -q -y -p $(PEERS) -c conda-forge python=3.12 pytorch-cpu ml_dtypes pytest

peers: all $(PEERS)/bin/python
	NPUCC_BUILD_DIR=$(abspath $(BUILD)) $(PEERS)/bin/python -B -m pytest -q -p no:cacheprovider \
	    tests/python/test_binding.py tests/python/test_torch_op.py -k "torch or ml_dtypes"

bench: export NPUCC_TORCH_PYTHON ?= $(PEERS)/bin/python
bench: all
	$(call need,$(BENCH_PACKAGES))
	@failed=0; for script in tests/bench/bench_*.py; do \
	    NPUCC_BUILD_DIR=$(abspath $(BUILD)) $(PYTHON) $$script || failed=1; done; exit $$failed

silicon:
	$(call need,$(TEST_PACKAGES))
	@$(call configure,$(BUILD))
	$(call build,$(BUILD)) --target silicon

fuzz:
	$(call need,$(TEST_PACKAGES) $(CLANG_PACKAGES))
	@$(call configure,$(BUILD)) -DNPUCC_FUZZ_PROGRAMS=$(FUZZ_PROGRAMS)
	$(call build,$(BUILD))
	@CC=clang-$(LLVM) $(call configure,$(BUILD)-fuzz) -DNPUCC_SANITIZE=address,undefined \
	    -DNPUCC_FUZZ=ON -DNPUCC_FUZZ_SECONDS=$(FUZZ_SECONDS)
	$(call build,$(BUILD)-fuzz) --target fuzz
	@failed=0; for build in $(BUILD) $(BUILD)-fuzz; do \
	    ctest --test-dir $$build -j $(JOBS) --output-on-failure -C fuzz -R '^long/' || failed=1; \
	    done; exit $$failed

install: all
	cmake --install $(BUILD) --prefix $(PREFIX)

package: all
	cd $(BUILD) && cpack

wheel: all
	$(call need,python3-pip)
	NPUCC_BUILD_DIR=$(abspath $(BUILD)) $(PYTHON) -m pip wheel --no-deps -w $(BUILD) .

clean:
	rm -rf $(BUILD) $(BUILD)-sanitize $(BUILD)-fuzz
