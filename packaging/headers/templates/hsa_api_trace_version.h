/* Versions of the tables in hsa_api_trace.h. */

#ifndef HSA_RUNTIME_INC_HSA_API_TRACE_VERSION_H
#define HSA_RUNTIME_INC_HSA_API_TRACE_VERSION_H

@types api_table_version

#endif
