/* The dispatch tables that tools read and patch. C++ only. */

#ifndef HSA_RUNTIME_INC_HSA_API_TRACE_H
#define HSA_RUNTIME_INC_HSA_API_TRACE_H

#include <assert.h>
#include <string.h>

#include "hsa.h"
#include "hsa_amd_tool.h"
#include "hsa_api_trace_version.h"
#include "hsa_ext_amd.h"
#include "hsa_ext_finalize.h"

typedef struct amd_aql_intercept_marker_s amd_aql_intercept_marker_t;

@types api_table

@functions

@tables api_table

/** Storage for a full set of tables, with versions filled in and `root` pointing at the others. */
struct HsaApiTableContainer {
  HsaApiTable root;
  CoreApiTable core;
  AmdExtTable amd_ext;
  FinalizerExtTable finalizer_ext;
  ImageExtTable image_ext;
  ToolsApiTable tools;
  PcSamplingExtTable pc_sampling_ext;

  HsaApiTableContainer() {
#define HSA_STAMP_(table, NAME) \
  stamp(table, HSA_##NAME##_TABLE_MAJOR_VERSION, HSA_##NAME##_TABLE_STEP_VERSION)
    HSA_STAMP_(root, API);
    root.core_ = HSA_STAMP_(core, CORE_API);
    root.amd_ext_ = HSA_STAMP_(amd_ext, AMD_EXT_API);
    root.finalizer_ext_ = HSA_STAMP_(finalizer_ext, FINALIZER_API);
    root.image_ext_ = HSA_STAMP_(image_ext, IMAGE_API);
    root.tools_ = HSA_STAMP_(tools, TOOLS_API);
    root.pc_sampling_ext_ = HSA_STAMP_(pc_sampling_ext, PC_SAMPLING_API);
#undef HSA_STAMP_
  }

 private:
  template <typename Table>
  static Table* stamp(Table& table, uint32_t major, uint32_t step) {
    table.version = ApiTableVersion{major, sizeof(Table), step, 0};
    return &table;
  }
};

static inline uint32_t Min(uint32_t left, uint32_t right) { return left < right ? left : right; }

/** Copies the first `size` bytes of a table, except its version. */
static inline void copyApi(void* to, void* from, size_t size) {
  assert(size >= sizeof(ApiTableVersion));
  memcpy(static_cast<ApiTableVersion*>(to) + 1, static_cast<ApiTableVersion*>(from) + 1,
         size - sizeof(ApiTableVersion));
}

/** Narrows `to` to what both versions have. With different major versions that is nothing. */
static inline bool hsa_narrow_table_version_(ApiTableVersion* to, const ApiTableVersion* from) {
  const bool compatible = from->major_id != 0 && from->major_id == to->major_id;
  to->major_id = compatible ? from->major_id : 0;
  to->minor_id = compatible ? Min(to->minor_id, from->minor_id) : 0;
  to->step_id = compatible ? from->step_id : 0;
  return compatible;
}

/** Copies the slots that two versions of one table have in common. */
static inline void copyElement(ApiTableVersion* to, ApiTableVersion* from) {
  if (hsa_narrow_table_version_(to, from)) copyApi(to, from, to->minor_id);
}

/** Copies every table that both roots have. The source comes first. */
static inline void copyTables(const HsaApiTable* from, HsaApiTable* to) {
  hsa_narrow_table_version_(&to->version, &from->version);
  // After its version a root holds only pointers to tables, each of which starts with a version.
  for (size_t at = sizeof(ApiTableVersion); at < to->version.minor_id; at += sizeof(void*)) {
    ApiTableVersion *to_table, *from_table;
    memcpy(&to_table, reinterpret_cast<const char*>(to) + at, sizeof to_table);
    memcpy(&from_table, reinterpret_cast<const char*>(from) + at, sizeof from_table);
    copyElement(to_table, from_table);
  }
}

#endif
