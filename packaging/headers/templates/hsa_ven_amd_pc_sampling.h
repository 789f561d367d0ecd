/* The PC sampling extension. */

#ifndef HSA_VEN_AMD_PC_SAMPLING_H
#define HSA_VEN_AMD_PC_SAMPLING_H

#include "hsa.h"

/* The versions of the extension that this header declares. */
#define hsa_ven_amd_pc_sampling_1_00

#ifdef __cplusplus
extern "C" {
#endif

@types pc_sampling

@functions

@tables pc_sampling

#ifdef __cplusplus
}
#endif

#endif
