/* Events that are reported to tools. */

#ifndef HSA_RUNTIME_AMD_TOOL_EVENTS_H_
#define HSA_RUNTIME_AMD_TOOL_EVENTS_H_

#include "hsa.h"

@types tool_event

#endif
