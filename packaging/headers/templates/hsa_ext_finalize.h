/* The HSAIL finalizer extension. */

#ifndef HSA_RUNTIME_INC_HSA_EXT_FINALIZE_H_
#define HSA_RUNTIME_INC_HSA_EXT_FINALIZE_H_

#include "hsa.h"

/* The versions of the extension that this header declares. */
#define hsa_ext_finalizer_1_00

#ifdef __cplusplus
extern "C" {
#endif

@types hsa_ext_finalize finalizer

@functions

@tables finalizer

#ifdef __cplusplus
}
#endif

#endif
