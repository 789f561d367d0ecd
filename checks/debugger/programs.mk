# Builds the debugger and its debuggee for GPU, into the current folder. It runs in the ROCm root.

VPATH := $(dir $(lastword $(MAKEFILE_LIST)))

all: debugger debuggee

debugger: debugger.c debuggee.h session.h symbols.h tracee.h
	gcc -std=gnu23 -O1 -Wall -Wextra -Werror $< -o $@ -lrocm-dbgapi

debuggee: debuggee.hip debuggee.h ../conformance/hip/check.h
	hipcc -std=c++17 -O2 -Wall -Werror --offload-arch=$(GPU) $< -o $@

.DELETE_ON_ERROR:
