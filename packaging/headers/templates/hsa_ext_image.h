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

/* Tells the runtime which layout of hsa_ext_sampler_descriptor_v2_t this program was built with. */
#if defined(__ELF__) && !defined(__AMDGPU__)
static const struct {
  uint32_t name_size, description_size, type;
  char name[28];
} hsa_sampler_v2_note __attribute__((used, aligned(4), section(".note.rocr"))) = {28, 0, 0, "hsa_sampler_v2_has_20_bytes"};
#endif

@functions

@tables image

#ifdef __cplusplus
}
#endif

#endif
