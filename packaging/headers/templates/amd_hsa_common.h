/* Alignment and bit-field macros for the layouts that firmware reads. */

#ifndef AMD_HSA_COMMON_H
#define AMD_HSA_COMMON_H

#include <stddef.h>
#include <stdint.h>

#define __ALIGNED__(bytes) __attribute__((aligned(bytes)))

/* Declares the enumerators FIELD (the mask), FIELD_SHIFT and FIELD_WIDTH. */
#define AMD_HSA_BITS_CREATE_ENUM_ENTRIES(field, shift, width) \
  field##_SHIFT = (shift), field##_WIDTH = (width), field = (int)(~0u >> (32 - (width)) << (shift))

#define AMD_HSA_BITS_GET(word, field) (((word) & field) >> field##_SHIFT)

#define AMD_HSA_BITS_SET(word, field, value) \
  ((word) = ((word) & ~field) | (((value) << field##_SHIFT) & field))

#endif
