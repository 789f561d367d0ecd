// A tool that prints each allocation and each dispatch of the program that it is loaded into.
//
//   c++ -shared -fPIC tracer.cpp -o libtracer.so
//   HSA_TOOLS_LIB=./libtracer.so PROGRAM

// Only AMD's own version of the header needs this.
#define AMD_INTERNAL_BUILD
#include <hsa/hsa_api_trace.h>

#include <cstdio>

namespace {

// The functions as they were before this tool replaced them.
HsaApiTableContainer next;

hsa_status_t allocate(hsa_amd_memory_pool_t pool, size_t size, uint32_t flags, void** address) {
  printf("tracer: allocating %zu bytes\n", size);
  return next.amd_ext.hsa_amd_memory_pool_allocate_fn(pool, size, flags, address);
}

void on_packets(const void* packets, uint64_t count, uint64_t, void*, hsa_amd_queue_intercept_packet_writer write) {
  for (uint64_t i = 0; i < count; i++) {
    const auto& packet = static_cast<const hsa_kernel_dispatch_packet_t*>(packets)[i];
    if ((packet.header & 0xff) == HSA_PACKET_TYPE_KERNEL_DISPATCH) {
      printf("tracer: dispatching %u work-items\n", packet.grid_size_x);
    }
  }
  write(packets, count);
}

hsa_status_t create_queue(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                          void (*callback)(hsa_status_t, hsa_queue_t*, void*), void* data, uint32_t private_size,
                          uint32_t group_size, hsa_queue_t** queue) {
  hsa_status_t status =
      next.amd_ext.hsa_amd_queue_intercept_create_fn(agent, size, type, callback, data, private_size, group_size, queue);
  if (status != HSA_STATUS_SUCCESS) return status;
  return next.amd_ext.hsa_amd_queue_intercept_register_fn(*queue, on_packets, nullptr);
}

}  // namespace

extern "C" bool OnLoad(HsaApiTable* tables, uint64_t, uint64_t, const char* const*) {
  copyTables(tables, &next.root);
  tables->amd_ext_->hsa_amd_memory_pool_allocate_fn = allocate;
  tables->core_->hsa_queue_create_fn = create_queue;
  return true;
}
