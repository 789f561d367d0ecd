/* ELF constants and notes of AMD GPU code objects. */

/* <elf.h> has a macro of this name, which would hide ELF::EM_AMDGPU. */
#undef EM_AMDGPU

#ifndef AMD_HSA_ELF_H
#define AMD_HSA_ELF_H

#include <stdint.h>

/* The parts of a symbol's st_other. */
#define ELF64_ST_AMDGPU_ALLOCATION(other) (3 & (other) >> 2)
#define ELF64_ST_AMDGPU_FLAGS(other) ((other) >> 4)
#define ELF64_ST_AMDGPU_OTHER(flags, allocation, visibility) \
  ((flags) << 4 | (3 & (allocation)) << 2 | (3 & (visibility)))

#ifdef __cplusplus
namespace ELF {
#endif

@types elf_header

#ifdef __cplusplus
}
#endif

@types elf

#endif
