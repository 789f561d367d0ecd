/* The image and sampler extension. */

#ifndef HSA_EXT_IMAGE_H
#define HSA_EXT_IMAGE_H

#include "hsa.h"

/* The versions of the extension that this header declares. */
#define hsa_ext_images_1_00
#define hsa_ext_images_1

#ifdef __cplusplus
extern "C" {
#endif

@types hsa_ext_image image

@functions

@tables image

#ifdef __cplusplus
}
#endif

#endif
