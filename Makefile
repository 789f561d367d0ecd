# `dist` is what gets installed; `make lib PROFILE=release` builds faster.
PROFILE ?= dist
CARGO ?= cargo

SONAME := libhsa-runtime64.so.1
STAGE := target/stage
export CARGO_TARGET_DIR := target

.PHONY: lib

# Linked by cc, because rustc's own list of exports leaves no room for symbol versions.
lib:
	$(CARGO) rustc --locked --package rocr --lib --crate-type staticlib --profile $(PROFILE)
	mkdir -p $(STAGE)/lib
	$(CC) -shared -o $(STAGE)/lib/$(SONAME).new $(LDFLAGS) \
	  -Wl,-soname,$(SONAME),--version-script=packaging/exports.map \
	  -Wl,--gc-sections,--as-needed,--build-id,-z,nodelete,-z,defs,-z,relro,-z,now \
	  -Wl,--whole-archive target/$(PROFILE:dev=debug)/librocr.a -Wl,--no-whole-archive \
	  -lpthread -ldl -lm
	mv $(STAGE)/lib/$(SONAME).new $(STAGE)/lib/$(SONAME)
	ln -sf $(SONAME) $(STAGE)/lib/libhsa-runtime64.so
