/* The thunk: the kernel driver's nodes, memory, queues and events. Link with -lhsakmt. */

#ifndef _HSAKMT_H_
#define _HSAKMT_H_

#include "hsakmttypes.h"

#ifdef __cplusplus
extern "C" {
#endif

@functions

#ifdef __cplusplus
}
#endif

#endif
