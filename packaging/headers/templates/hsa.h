/* The core HSA runtime interface. The comment on an info attribute is the type that it writes. */

#ifndef HSA_RUNTIME_INC_HSA_H_
#define HSA_RUNTIME_INC_HSA_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if !defined(__LP64__) || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The HSA runtime needs a 64-bit little-endian machine."
#endif

#define HSA_VERSION_1_0 1
#define HSA_LARGE_MODEL
#define HSA_LITTLE_ENDIAN
#ifndef LITTLEENDIAN_CPU
#define LITTLEENDIAN_CPU
#endif

/* A library that defines these functions itself sets HSA_EXPORT to keep them visible. */
#ifndef HSA_CALL
#define HSA_CALL
#endif
#ifndef HSA_EXPORT_DECORATOR
#define HSA_EXPORT_DECORATOR __attribute__((visibility("default")))
#endif
#define HSA_API_EXPORT HSA_EXPORT_DECORATOR HSA_CALL
#define HSA_API_IMPORT HSA_CALL
#ifndef HSA_API
#ifdef HSA_EXPORT
#define HSA_API HSA_API_EXPORT
#else
#define HSA_API HSA_API_IMPORT
#endif
#endif
#ifndef HSA_DEPRECATED
#define HSA_DEPRECATED
#endif

/* Lets a C++ enum hold the values that extensions add to it. */
#ifdef __cplusplus
#define HSA_ENUM_OF_INT : int
#else
#define HSA_ENUM_OF_INT
#endif

#ifdef __cplusplus
extern "C" {
#endif

@types status system agent signal region queue packet isa executable code_object

@functions

#ifdef __cplusplus
}
#endif

#endif
