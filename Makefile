PREFIX ?= /usr/local
# `dist` is what gets installed; PROFILE=release builds faster.
PROFILE ?= dist
CARGO ?= cargo
export PREFIX DESTDIR
export CARGO_TARGET_DIR := $(CURDIR)/target

SONAME := libhsa-runtime64.so.1
OUT := target/$(PROFILE:dev=debug)
STAGE := target/stage
BUILD := $(CARGO) build --locked --profile $(PROFILE)
ROCRTST := target/debug/rocrtst --kfdsim $(OUT)/kfdsim
USE_OURS := LD_LIBRARY_PATH=$(STAGE)/lib

.PHONY: all lib kfdsim install uninstall demo test conformance bench lint headers kernels clean
.PHONY: rocrtst test-tools
# The recipes share cargo's lock, and the tests time out when they compete for cores.
.NOTPARALLEL:

all: lib kfdsim

lib: $(OUT)/$(SONAME)
	@mkdir -p $(STAGE)/lib
	@ln -f $< $(STAGE)/lib/
	@ln -sf $(SONAME) $(STAGE)/lib/libhsa-runtime64.so

kfdsim: $(OUT)/kfdsim.built

# These two list their sources so that `sudo make install` after `make` has no need of cargo.
SHARED_SOURCES := Cargo.toml Cargo.lock Makefile $(shell find thunk -type f)

# Linked by cc, because rustc's own list of exports leaves no room for symbol versions.
$(OUT)/$(SONAME): $(SHARED_SOURCES) $(shell find src -type f) packaging/exports.map
	$(CARGO) rustc --locked --profile $(PROFILE) --package rocr --lib --crate-type staticlib
	$(CC) -shared -o $@ $(LDFLAGS) -Wl,-soname,$(SONAME),--version-script=packaging/exports.map \
	  -Wl,--gc-sections,--as-needed,--build-id,-z,nodelete,-z,defs,-z,relro,-z,now \
	  -Wl,--whole-archive $(OUT)/librocr.a -Wl,--no-whole-archive -lpthread -ldl -lm

$(OUT)/kfdsim.built: $(SHARED_SOURCES) $(shell find sim -type f)
	$(BUILD) --package kfdsim
	@touch $@

install: all
	packaging/install $(OUT)

uninstall:
	packaging/install --remove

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
	@scripts/install-tools c++:g++ cmake pkg-config readelf:binutils \
	  clang-22 ld.lld-22:lld-22 llvm-objcopy-22:llvm-22

rocrtst:
	$(CARGO) build --locked --package rocrtst --bin rocrtst

test: test-tools all rocrtst
	scripts/build-kernels --check
	$(CARGO) test --locked --workspace --exclude conformance
	$(USE_OURS) $(ROCRTST)
	$(USE_OURS) $(ROCRTST) --gpu gfx1100 image::
	packaging/test-install

conformance: test-tools all rocrtst
	scripts/rocm-root
	KFDSIM=$(OUT)/kfdsim $(CARGO) test --locked --package rocr-headers --features stock --test stock
	scripts/rocm-root -- $(ROCRTST) --stock
	$(CARGO) test --locked --package conformance

bench: test-tools all
	$(BUILD) --package rocrtst --bin rocr-bench
	@scripts/bench $(OUT)

lint:
	@scripts/install-tools shellcheck
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets --all-features -- -D warnings
	shellcheck .ci/run scripts/* packaging/install packaging/test-install

headers:
	$(CARGO) run --locked --quiet --package rocr-headers

kernels: test-tools
	scripts/build-kernels

clean:
	rm -rf target
