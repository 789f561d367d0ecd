/* Lists the GPUs through the thunk's own interface.
 *
 *   cc nodes.c $(pkg-config --cflags --libs libhsakmt)
 */

#include <hsakmt/hsakmt.h>
#include <stdio.h>

int main(void) {
  HsaSystemProperties system;
  if (hsaKmtOpenKFD() != HSAKMT_STATUS_SUCCESS) return 1;
  if (hsaKmtAcquireSystemProperties(&system) != HSAKMT_STATUS_SUCCESS) return 1;

  for (unsigned id = 0; id < system.NumNodes; id++) {
    HsaNodeProperties node;
    if (hsaKmtGetNodeProperties(id, &node) != HSAKMT_STATUS_SUCCESS) return 1;
    if (node.NumFComputeCores == 0) continue;
    printf("node %u: gfx%u%x%x, %u compute units\n", id, node.EngineId.ui32.Major,
           node.EngineId.ui32.Minor, node.EngineId.ui32.Stepping,
           node.NumFComputeCores / node.NumSIMDPerCU);
  }
  hsaKmtReleaseSystemProperties();
  return hsaKmtCloseKFD() != HSAKMT_STATUS_SUCCESS;
}
