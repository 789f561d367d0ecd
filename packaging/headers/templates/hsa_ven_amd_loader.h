/* The loader extension. Get its functions from hsa_system_get_major_extension_table. */

#ifndef HSA_VEN_AMD_LOADER_H
#define HSA_VEN_AMD_LOADER_H

#include "hsa.h"

/* The versions of the extension that this header declares. */
#define hsa_ven_amd_loader 001003

#ifdef __cplusplus
extern "C" {
#endif

@types loader

@functions

@tables loader

#ifdef __cplusplus
}
#endif

#endif
