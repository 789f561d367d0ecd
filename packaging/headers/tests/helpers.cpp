// Uses the macros and inline functions of the headers, and prints their results.
#define AMD_INTERNAL_BUILD
#include <stdio.h>

#include "amd_hsa_kernel_code.h"
#include "amd_hsa_elf.h"
#include "hsa_api_trace.h"

static hsa_status_t patched() { return HSA_STATUS_INFO_BREAK; }

static void print(const char* name, const ApiTableVersion& version) {
  printf("%s %u %u %u\n", name, version.major_id, version.minor_id, version.step_id);
}

int main() {
  uint8_t flags[8] = {};
  hsa_flag_set64(flags, 13);
  printf("flags %d %d %d\n", flags[1], hsa_flag_isset64(flags, 13), hsa_flag_isset64(flags, 5));

  uint32_t word = ~0u;
  AMD_HSA_BITS_SET(word, AMD_COMPUTE_PGM_RSRC_TWO_USER_SGPR_COUNT, 10);
  printf("bits %x %u\n", word, AMD_HSA_BITS_GET(word, AMD_COMPUTE_PGM_RSRC_TWO_USER_SGPR_COUNT));

  int other = ELF64_ST_AMDGPU_OTHER(1, 6, 7);
  printf("other %d %d %d\n", other, ELF64_ST_AMDGPU_FLAGS(other), ELF64_ST_AMDGPU_ALLOCATION(other));

  // An older runtime: one core function, an incompatible image table, no tools or sampling tables.
  static HsaApiTableContainer runtime, tool;
  runtime.core.hsa_init_fn = runtime.core.hsa_shut_down_fn = patched;
  runtime.core.version.minor_id = offsetof(CoreApiTable, hsa_shut_down_fn);
  runtime.image_ext.version.major_id = 1;
  runtime.root.version.minor_id = offsetof(HsaApiTable, tools_);
  runtime.root.tools_ = nullptr;
  copyTables(&runtime.root, &tool.root);
  printf("copied %d %d\n", tool.core.hsa_init_fn == patched, tool.core.hsa_shut_down_fn == patched);
  print("root", tool.root.version);
  print("core", tool.core.version);
  print("amd", tool.amd_ext.version);
  print("finalizer", tool.finalizer_ext.version);
  print("image", tool.image_ext.version);
  print("tools", tool.tools.version);
  print("sampling", tool.pc_sampling_ext.version);
}
