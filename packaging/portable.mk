# With PORTABLE=x86_64 or aarch64, the build is for any glibc from 2.28 on that processor. It needs the tools
# that pyproject.toml lists on the path.

export PORTABLE
export OLDEST_GLIBC := 2.28
TRIPLE := $(PORTABLE)-unknown-linux-gnu
CROSS := $(if $(filter $(shell uname -m),$(PORTABLE)),,$(PORTABLE)-linux-gnu-)

BUILT := target/$(TRIPLE)
CARGO_BUILD := cargo-zigbuild build --locked --target $(TRIPLE).$(OLDEST_GLIBC)
CARGO_RUSTC := cargo-zigbuild rustc --locked --target $(TRIPLE).$(OLDEST_GLIBC)
STRIP := $(CROSS)strip
export PATH := $(CURDIR)/packaging/bin:$(PATH)
export CC := portable-cc
export CARGO_TARGET_$(shell echo $(TRIPLE) | tr a-z- A-Z_)_LINKER := $(CC)

# Zig would link an unwinder of its own. Cancelling a thread then crashes, as libgcc's unwinds our frames with it.
# Only the names come from this copy of libgcc, so its own need of a newer glibc does not matter.
LDFLAGS := $(realpath $(shell $(CROSS)gcc -print-file-name=libgcc_s.so.1)) -Wl,--allow-shlib-undefined
export RUSTFLAGS := $(LDFLAGS:%=-Clink-arg=%)

# What each package holds.
.PHONY: portable-tree
portable-tree: shipped
	rm -rf $(BUILT)/tree
	DESTDIR= PREFIX=$(BUILT)/tree packaging/install $(OUT) $(SHIPPED_SUITES)
	python3 -X utf8 packaging/notices.py $(TRIPLE) >$(BUILT)/tree/share/doc/rocr-rs/THIRD-PARTY

.DEFAULT_GOAL := all
