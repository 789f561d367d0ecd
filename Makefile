PREFIX ?= /usr/local
# `dist` is what gets installed; PROFILE=release builds faster.
PROFILE ?= dist
CARGO ?= cargo
ARCHIVE ?= hardware-check.tar.gz
export PREFIX DESTDIR ARCHIVE
export CARGO_TARGET_DIR := $(CURDIR)/target

STRIP ?= strip
export STRIP
BUILT := target
CARGO_BUILD := $(CARGO) build --locked
CARGO_RUSTC := $(CARGO) rustc --locked
ifdef PORTABLE
include packaging/portable.mk
endif

SONAME := libhsa-runtime64.so.1
OUT := $(BUILT)/$(PROFILE:dev=debug)
STAGE := $(BUILT)/stage
BUILD := $(CARGO_BUILD) --profile $(PROFILE)
# The suites spend their time waiting for GPUs, so the tests use unoptimised ones. None is worth link-time optimisation.
SUITES := $(BUILT)/debug
SHIPPED_SUITES := $(BUILT)/release
ROCRTST := $(SUITES)/rocrtst --kfdsim $(OUT)/kfdsim
KFDTEST := $(SUITES)/kfdtest --kfdsim $(OUT)/kfdsim
DIFFERENTIAL := scripts/rocm-root -- $(SUITES)/rocr-differential --kfdsim $(OUT)/kfdsim --ours $(STAGE)/lib
USE_OURS := LD_LIBRARY_PATH=$(STAGE)/lib
GENERATIONS := gfx900 gfx906 gfx908 gfx90a gfx90c gfx942 gfx950 gfx1010 gfx1030 gfx1100 gfx1103 gfx1150 gfx1151 gfx1201

.PHONY: all lib kfdsim install uninstall demo test conformance bench lint headers kernels clean
.PHONY: command soak fuzz differential programs shipped packages test-packages test-aarch64 lint-workflows
.PHONY: test-linux test-linux-hidden test-linux-slice
.PHONY: suites rocrtst test-tools test-generations hardware-check
# The recipes share cargo's lock, and the tests time out when they compete for cores.
.NOTPARALLEL:

all: programs shipped

programs: lib kfdsim command suites

shipped: lib kfdsim command $(SHIPPED_SUITES)/suites.built

lib: $(OUT)/$(SONAME) $(OUT)/libhsakmt.so.1
	@mkdir -p $(STAGE)/lib
	@ln -f $^ $(STAGE)/lib/
	@ln -sf $(SONAME) $(STAGE)/lib/libhsa-runtime64.so
	@ln -sf libhsakmt.so.1 $(STAGE)/lib/libhsakmt.so

suites rocrtst: $(SUITES)/suites.built

kfdsim: $(OUT)/kfdsim.built

command: lib $(OUT)/command.built $(OUT)/librocr_redirect.so
	@mkdir -p $(STAGE)/bin $(STAGE)/lib/rocr-rs
	@ln -f $(OUT)/rocr $(STAGE)/bin/
	@ln -f $(OUT)/librocr_trace.so $(OUT)/librocr_redirect.so $(STAGE)/lib/rocr-rs/

# These list their sources so that `sudo make install` after `make` has no need of cargo.
SHARED_SOURCES := Cargo.toml Cargo.lock Makefile $(shell find thunk -type f)

# Linked by cc, because rustc's own list of exports leaves no room for symbol versions.
$(OUT)/$(SONAME): $(SHARED_SOURCES) $(shell find src -type f) packaging/exports.map
	$(CARGO_RUSTC) --profile $(PROFILE) --package rocr --lib --crate-type staticlib
	$(CC) -shared -o $@ $(LDFLAGS) -Wl,-soname,$(SONAME),--version-script=packaging/exports.map \
	  -Wl,--gc-sections,--as-needed,--build-id,-z,nodelete,-z,defs,-z,relro,-z,now \
	  -Wl,--whole-archive $(OUT)/librocr.a -Wl,--no-whole-archive -lpthread -ldl -lm

$(OUT)/libhsakmt.so.1: packaging/hsakmt.c packaging/hsakmt.map $(OUT)/$(SONAME)
	$(CC) -shared -fPIC -O2 -Iinclude -o $@ $(LDFLAGS) $< $(OUT)/$(SONAME) \
	  -Wl,-soname,libhsakmt.so.1,--version-script=packaging/hsakmt.map,--build-id,-z,defs,-rpath,'$$ORIGIN'

$(BUILT)/%/suites.built: $(SHARED_SOURCES) $(shell find src checks/runner tools/client rocrtst kfdtest packaging/headers/src -type f)
	$(CARGO_BUILD) --profile $(*:debug=dev) --package rocrtst --package kfdtest
	@touch $@

$(OUT)/command.built: $(SHARED_SOURCES) $(shell find src tools/cli tools/client packaging/headers/src -type f)
	$(BUILD) --package rocr-cli
	@touch $@

$(OUT)/librocr_redirect.so: tools/cli/redirect.c
	$(CC) -c -fPIC -O2 -Wall -ffreestanding -fno-stack-protector -o $(@:.so=.o) $<
	$(CC) -shared -nostdlib -o $@ $(@:.so=.o) -Wl,-z,defs

$(OUT)/kfdsim.built: $(SHARED_SOURCES) $(shell find tools/sim -type f)
	$(BUILD) --package kfdsim
	@touch $@

install: shipped
	packaging/install $(OUT) $(SHIPPED_SUITES)

uninstall:
	packaging/install --remove

# The ARCHES are x86_64 and aarch64. Each needs Rust's standard library for it.
ARCHES ?= $(shell uname -m)

packages:
	set -e; for arch in $(ARCHES); do packaging/build-packages $$arch; done

test-packages: packages
	packaging/test-packages

test-aarch64:
	packaging/build-packages aarch64
	packaging/test-aarch64
	packaging/test-aarch64-guest

demo: lib $(if $(wildcard /dev/kfd),,kfdsim)
	$(CC) -O2 -Wall -Iinclude examples/axpy.c -L$(STAGE)/lib -lhsa-runtime64 -o target/axpy
ifneq ($(wildcard /dev/kfd),)
	@echo "Running on this machine's GPU."
	@$(USE_OURS) target/axpy rocrtst/kernels
else
	@echo "There is no /dev/kfd, so this runs on kfdsim's simulated MI300X."
	@$(USE_OURS) $(OUT)/kfdsim --gpu gfx942 -- target/axpy rocrtst/kernels
endif

test-tools:
	@scripts/install-tools c++:g++ cmake pkg-config python3 readelf:binutils \
	  clang-22 ld.lld-22:lld-22 llvm-objcopy-22:llvm-22

test: test-tools all
	packaging/build-kernels --check
	KFDSIM=$(OUT)/kfdsim $(CARGO) test --locked --workspace --exclude conformance --features rocr-cli/staged
	$(USE_OURS) $(ROCRTST)
	$(USE_OURS) $(ROCRTST) --gpu gfx1100 image::
	$(USE_OURS) $(ROCRTST) --check --gpu gfx1100 --gtest_filter='caches.*:copy.*:kernels.*:loader.*:reuse.*:image.*'
	$(USE_OURS) $(KFDTEST)
	$(USE_OURS) $(KFDTEST) --gpu gfx1100,gfx1201 --node 2
	scripts/test-hardware-check $(OUT)/kfdsim $(STAGE)/lib $(SUITES)
	packaging/test-install

soak: programs
	ROCRTST_LONG=1 $(USE_OURS) $(ROCRTST) --time-limit 1200 --gtest_filter='soak.*:exit.*:fork.*:idle.*:footprint.*'
	ROCRTST_LONG=1 $(CARGO) test --locked --package rocr-model

fuzz: test-tools kfdsim
	scripts/fuzz $(OUT)/kfdsim

test-generations: programs
	set -e; for gpus in $(GENERATIONS) gfx942,gfx942; do \
	  $(USE_OURS) $(KFDTEST) --quiet --gpu $$gpus; $(USE_OURS) $(ROCRTST) --quiet --gpu $$gpus; \
	done

IN_GUESTS := scripts/rocm-root -- scripts/test-linux $(OUT)/kfdsim $(STAGE)/lib $(SUITES)
releases = $(or $(RELEASES),$(if $(filter gfx90a,$1),6.1 6.12) latest)

test-linux: lib kfdsim suites
	scripts/linux-root
	scripts/rocm-root --add librocm-dbgapi0/experimental amd-dbgapi-dev/experimental
	$(CARGO) test --locked --package kfdsim --features linux-tests --test linux -- --test-threads 1
	$(BUILD) --package kfdsim --example driver-calls
	$(CARGO) build --locked --package conformance
	status=0; $(foreach gpu,$(or $(GPU),gfx90a gfx1100 gfx942),$(IN_GUESTS) all $(gpu) $(call releases,$(gpu)) || status=1;) exit $$status

test-linux-hidden: lib kfdsim suites
	scripts/linux-root
	$(IN_GUESTS) hidden $(or $(GPU),gfx90a) $(call releases,$(or $(GPU),gfx90a))

test-linux-slice: lib kfdsim suites
	scripts/linux-root latest
	$(IN_GUESTS) slice $(or $(GPU),gfx90a) latest

# SIMULATE holds kfdsim's options, to try the check where there is no GPU.
hardware-check: lib $(SHIPPED_SUITES)/suites.built $(if $(SIMULATE),kfdsim)
	@$(if $(SIMULATE),$(OUT)/kfdsim $(SIMULATE) --) \
	  scripts/hardware-check $(STAGE)/lib $(SHIPPED_SUITES) $(SHIPPED_SUITES)/rocr-bench "$$ARCHIVE"

conformance: test-tools programs
	scripts/rocm-root
	KFDSIM=$(OUT)/kfdsim $(CARGO) test --locked --package rocr-headers --features stock --test stock
	scripts/rocm-root -- $(ROCRTST) --stock
	set -e; for gpu in $(GENERATIONS); do \
	  scripts/rocm-root -- $(ROCRTST) --quiet --gpu $$gpu --stock fault::; $(USE_OURS) $(ROCRTST) --quiet --gpu $$gpu fault::; \
	done
	$(CARGO) test --locked --package conformance
	$(CARGO) build --locked --package conformance
	$(DIFFERENTIAL) --seed 1 --count 12

# With SEED alone, that one program. With MINUTES, one after another from SEED or from a random seed.
differential: lib kfdsim
	$(CARGO) build --locked --package conformance
	$(DIFFERENTIAL) $(if $(SEED),--seed $(SEED)) $(if $(MINUTES),--minutes $(MINUTES),$(if $(SEED),,--minutes 5))

bench: test-tools programs
	$(BUILD) --package rocrtst --bin rocr-bench
	@scripts/bench $(OUT)

lint:
	@scripts/install-tools shellcheck flake8 mypy
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets --all-features -- -D warnings
	shellcheck .ci/run checks/software/run checks/software/suites checks/software/provide checks/software/python \
	  scripts/* packaging/build-kernels packaging/install packaging/test-install \
	  packaging/build-packages packaging/bin/portable-cc packaging/set-up-job packaging/test-packages packaging/test-aarch64* \
	  tools/sim/src/launcher/linux/init.sh
	flake8 --max-line-length 120 packaging checks/apps checks/software examples
	mypy --cache-dir target/mypy --disallow-untyped-defs --ignore-missing-imports packaging/notices.py packaging/wheel checks/apps checks/software examples

lint-workflows:
	test -e target/actionlint || micromamba create --quiet --yes --prefix $(CURDIR)/target/actionlint --channel conda-forge actionlint
	target/actionlint/bin/actionlint

headers:
	$(CARGO) run --locked --quiet --package rocr-headers

kernels: test-tools
	packaging/build-kernels

clean:
	rm -rf target

include checks/software/software.mk
include checks/apps/apps.mk
