# Builds the conformance programs into the current folder. It runs in the ROCm root.

HERE := $(dir $(lastword $(MAKEFILE_LIST)))
VPATH := $(HERE)hip $(HERE)probe $(HERE)opencl
RULES := $(lastword $(MAKEFILE_LIST))

GPUS := gfx900 gfx906 gfx908 gfx90a gfx90c gfx942 gfx950 gfx1010 gfx1030 gfx1100 gfx1103 gfx1150 gfx1151 gfx1201
RDNA := $(filter gfx1%,$(GPUS))
SAMPLER_CALLERS := $(addsuffix .so,old new old-dlsym new-dlsym new-unnamed our-headers old-tool new-tool)
# Fusing is off so that the device rounds as the host does.
HIPCC := hipcc -std=c++17 -ffp-contract=off -Wall -Werror

all: arithmetic arithmetic-O0 arithmetic-wave64 cooperation runtime sharing images mistakes module.hsaco compressed.hsaco attributes calls descriptors samplers $(SAMPLER_CALLERS) buffers pictures probe newest-hip $(GPUS:%=%.hsaco)

%: %.hip check.h $(RULES)
	$(HIPCC) -O2 $(GPUS:%=--offload-arch=%) $< -o $@

# gfx942 and gfx950 have no image hardware.
images: GPUS := $(filter-out gfx942 gfx950,$(GPUS))

mistakes: GPUS := gfx90a gfx942 gfx1100 gfx1201
mistakes: HIPCC += -gline-tables-only

%-O0: %.hip check.h $(RULES)
	$(HIPCC) -O0 $(GPUS:%=--offload-arch=%) $< -o $@

%-wave64: %.hip check.h $(RULES)
	$(HIPCC) -O2 -mwavefrontsize64 $(RDNA:%=--offload-arch=%) $< -o $@

module.hsaco: module.hip $(RULES)
	$(HIPCC) -O2 --genco $(GPUS:%=--offload-arch=%) $< -o $@

compressed.hsaco: module.hip $(RULES)
	$(HIPCC) -O2 --genco --offload-compress --offload-arch=gfx11-generic --offload-arch=gfx942:xnack+ $< -o $@

gfx%.hsaco: kernels.cl $(RULES)
	clang-22 -O2 --target=amdgcn-amd-amdhsa -mcpu=gfx$* -nogpulib $< -o $@

buffers pictures: %: %.c opencl.h $(RULES)
	gcc -O1 -Wall -Werror $< -o $@ -l:libOpenCL.so.1

new.so new-dlsym.so new-tool.so: KIND += -DNEW_LAYOUT -DNEWER_NAME
new-unnamed.so: KIND += -DNEW_LAYOUT
old-dlsym.so new-dlsym.so: KIND += -DBY_DLSYM
old-tool.so new-tool.so: KIND += -DTOOL
our-headers.so: KIND += -DNEWER_NAME -I$(HERE)../../include -Wl,--gc-sections
our-headers.so: $(HERE)../../include/hsa/hsa_ext_image.h

$(SAMPLER_CALLERS): sampler_caller.c $(RULES)
	gcc -O2 -Wall -Werror -shared -fPIC -s $(KIND) $< -o $@

probe attributes calls descriptors samplers: %: %.c harness.h $(RULES)
	gcc -O1 -Wall -Werror $< -o $@ -lhsa-runtime64

# Stock lacks its functions, so it is built against this project's headers and library. It binds at load, as HIP does.
OURS := ../stage/lib
NEWEST_HIP := $(filter-out %/kernels.c,$(wildcard $(HERE)newest_hip/*.c))
newest-hip: $(NEWEST_HIP) $(HERE)newest_hip/client.h $(wildcard $(HERE)../../include/hsa/*.h) $(RULES) | $(GPUS:%=newest-hip.%.hsaco)
	gcc -O1 -g -Wall -Werror -I$(HERE)../../include $(NEWEST_HIP) -o $@ $(OURS)/libhsa-runtime64.so.1 -Wl,-z,now

newest-hip.%.hsaco: $(HERE)newest_hip/kernels.c $(addprefix $(HERE)../../rocrtst/kernels/,basic.c image.c kernel.h) $(RULES)
	clang-22 -O2 -Wall -Werror --target=amdgcn-amd-amdhsa -mcpu=$* -nogpulib -ffreestanding -fvisibility=protected $< -o $@

.DELETE_ON_ERROR:
