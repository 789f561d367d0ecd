/* The interface of the AQL profiling library, which is installed separately. */

#ifndef OPENSRC_HSA_RUNTIME_INC_HSA_VEN_AMD_AQLPROFILE_H_
#define OPENSRC_HSA_RUNTIME_INC_HSA_VEN_AMD_AQLPROFILE_H_

#include "hsa.h"

#define hsa_ven_amd_aqlprofile_LIB(bits) "libhsa-amd-aqlprofile" bits ".so"
static const char kAqlProfileLib[] = hsa_ven_amd_aqlprofile_LIB("64");

#ifdef __cplusplus
extern "C" {
#endif

@types aqlprofile

@functions

@tables aqlprofile

#ifdef __cplusplus
}
#endif

#endif
