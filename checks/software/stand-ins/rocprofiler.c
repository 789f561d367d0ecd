// What JAX links to in rocprofiler-sdk, for its profiler alone.

#include "absent.h"

// JAX calls this as it loads, and carries on after ROCPROFILER_STATUS_ERROR.
int rocprofiler_force_configure(void *configure) { return 1; }

ABSENT(rocprofiler_assign_callback_thread)
ABSENT(rocprofiler_configure_buffer_tracing_service)
ABSENT(rocprofiler_configure_callback_tracing_service)
ABSENT(rocprofiler_context_is_valid)
ABSENT(rocprofiler_create_buffer)
ABSENT(rocprofiler_create_callback_thread)
ABSENT(rocprofiler_create_context)
ABSENT(rocprofiler_flush_buffer)
ABSENT(rocprofiler_get_status_string)
ABSENT(rocprofiler_get_timestamp)
ABSENT(rocprofiler_iterate_callback_tracing_kind_operations)
ABSENT(rocprofiler_iterate_callback_tracing_kinds)
ABSENT(rocprofiler_query_available_agents)
ABSENT(rocprofiler_query_callback_tracing_kind_name)
ABSENT(rocprofiler_query_callback_tracing_kind_operation_name)
ABSENT(rocprofiler_start_context)
ABSENT(rocprofiler_stop_context)
