/* Vendor extensions: memory pools, asynchronous copies, signal handlers, events and sharing. */

#ifndef HSA_RUNTIME_EXT_AMD_H_
#define HSA_RUNTIME_EXT_AMD_H_

#include "hsa.h"
#include "hsa_ext_image.h"
#include "hsa_ven_amd_pc_sampling.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Sets a bit in an 8-byte flag array, such as the one that hsa_amd_enable_logging takes. */
static inline void hsa_flag_set64(uint8_t* value, uint32_t bit) {
  value[bit >> 3] |= (uint8_t)(1u << (bit & 7));
}

/** Tests a bit in an 8-byte flag array. */
static inline bool hsa_flag_isset64(uint8_t* value, uint32_t bit) {
  return (value[bit >> 3] >> (bit & 7)) & 1;
}

@types hsa_ext_amd amd_agent amd_queue amd_packet amd_memory amd_copy amd_sharing amd_event

@functions

#ifdef __cplusplus
}
#endif

#endif
