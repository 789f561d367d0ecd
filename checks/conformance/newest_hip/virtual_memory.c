// hipMemCreate and hipMemMap, on which hipMallocAsync rests too, and hipMallocManaged.

#include "client.h"

enum { PIECE = 2 * MIB, CHECKED = 40 * KIB };

static hsa_amd_vmem_alloc_handle_t create_handle(hsa_amd_memory_pool_t pool, uint64_t flags) {
  hsa_amd_vmem_alloc_handle_t handle;
  NEED(hsa_amd_vmem_handle_create(pool, PIECE, MEMORY_TYPE_PINNED, flags, &handle));
  return handle;
}

static void *reserve(size_t size) {
  void *range;
  NEED(hsa_amd_vmem_address_reserve(&range, size, 0, 0));
  EXPECT(describe(range).type == HSA_EXT_POINTER_TYPE_RESERVED_ADDR);
  return range;
}

static void allow(void *place, hsa_agent_t agent) {
  NEED(hsa_amd_vmem_set_access(place, PIECE, &(hsa_amd_memory_access_desc_t){HSA_ACCESS_PERMISSION_RW, agent}, 1));
}

// The owner that HIP learns here, before anyone has access, chooses the agents of its copies.
static struct buffer map(struct stream *stream, void *place, hsa_amd_vmem_alloc_handle_t handle, struct device *owner) {
  struct buffer buffer = {place, owner};
  hsa_access_permission_t access;
  NEED(hsa_amd_vmem_map(place, PIECE, 0, handle, 0));
  hsa_amd_pointer_info_t info = describe(place);
  EXPECT(info.type == HSA_EXT_POINTER_TYPE_HSA_VMEM && info.agentOwner.handle == agent_of(stream, buffer).handle);
  allow(place, stream->device->agent);
  NEED(hsa_amd_vmem_get_access(place, &access, stream->device->agent));
  EXPECT(access == HSA_ACCESS_PERMISSION_RW);
  return buffer;
}

// Plain, uncached and host memory side by side. Each handle is released while it is mapped.
void maps_handles(struct device *device) {
  if (lacks(!platform.has_virtual_memory, "virtual memory")) return;
  struct stream *stream = plain_stream(device);
  hsa_amd_memory_pool_t uncached = device->pools.extended.handle ? device->pools.extended : device->pools.coarse;
  hsa_amd_vmem_alloc_handle_t handles[] = {
      create_handle(device->pools.coarse, 0),
      create_handle(uncached, device->is_gfx12 ? HSA_AMD_MEMORY_POOL_UNCACHED_FLAG : 0),
      create_handle(device->cpu->pools.fine, 0),
  };
  struct buffer pieces[LENGTH(handles)];
  void *range = reserve(LENGTH(handles) * PIECE);
  for (unsigned index = 0; index < LENGTH(handles); index++) {
    pieces[index] = map(stream, range + index * PIECE, handles[index], index < 2 ? device : NULL);
    NEED(hsa_amd_vmem_handle_release(handles[index]));
  }
  allow(pieces[2].data, device->cpu->agent);

  struct buffer across = buffer_at(pieces[0], PIECE - CHECKED / 2), back = buffer_at(pieces[2], CHECKED);
  uint32_t *given = fill_pattern(pieces[2].data, CHECKED, 30), *found = back.data;
  copy(stream, across, pieces[2], CHECKED);
  advance(stream, across.data, CHECKED / sizeof *given, 5);
  copy(stream, back, across, CHECKED);
  destroy_stream(stream);
  for (unsigned index = 0; index < CHECKED / sizeof *given; index++) EXPECT(found[index] == ADVANCED(given[index], 5));
  for (unsigned index = 0; index < LENGTH(handles); index++) NEED(hsa_amd_vmem_unmap(pieces[index].data, PIECE));
  NEED(hsa_amd_vmem_address_free(range, LENGTH(handles) * PIECE));
}

// hipMemGetHandleForAddressRange and hipMemImportFromShareableHandle. A peer uses the import if it can.
static void share(struct stream *stream, struct stream *user, struct device *owner) {
  struct device *device = stream->device;
  hsa_amd_vmem_alloc_handle_t made = create_handle(owner ? device->pools.coarse : device->cpu->pools.fine, 0), retained,
                              imported;
  void *range = reserve(2 * PIECE);
  struct buffer original = map(stream, range, made, owner), pattern = patterned_buffer(stream, CHECKED, 31);
  int descriptor;
  copy(stream, original, pattern, CHECKED);
  synchronize(stream);
  NEED(hsa_amd_vmem_retain_alloc_handle(&retained, range));
  NEED(hsa_amd_vmem_export_shareable_handle(&descriptor, retained, HSA_AMD_DMABUF_MAPPING_TYPE_NONE));
  NEED(hsa_amd_vmem_handle_release(retained));
  EXPECT(retained.handle == made.handle && descriptor > 0);
  NEED(hsa_amd_vmem_unmap(range, PIECE));
  NEED(hsa_amd_vmem_handle_release(made));

  hsa_amd_vmem_handle_info_t info = {.size = sizeof info};
  NEED(hsa_amd_vmem_import_shareable_handle(descriptor, &imported));
  close(descriptor);
  if (TRY(hsa_amd_vmem_get_vmem_info(imported, &info)))
    EXPECT(info.alloc_size == PIECE && info.agent.handle == agent_of(stream, original).handle);
  EXPECT(holds_pattern(user, map(user, range + PIECE, imported, owner), CHECKED, 31));
  NEED(hsa_amd_vmem_unmap(range + PIECE, PIECE));
  NEED(hsa_amd_vmem_handle_release(imported));
  NEED(hsa_amd_vmem_address_free(range, 2 * PIECE));
  release(pattern);
}

void shares_handles(struct device *device) {
  if (lacks(!platform.has_virtual_memory, "virtual memory")) return;
  struct device *other = neighbour_of(device);
  struct stream *stream = plain_stream(device),
                *user = plain_stream(other && can_reach(other, device) ? other : device);
  share(stream, user, device);
  // The kernel files host memory under the first GPU, and does not tell it from an APU's own.
  if (!platform.devices[0].is_apu) share(stream, user, NULL);

  // Memory from hipMalloc leaves by another call.
  struct buffer plain = device_buffer(device, PIECE);
  int descriptor;
  uint64_t offset;
  NEED(hsa_amd_portable_export_dmabuf_v2(plain.data, PIECE, &descriptor, &offset, HSA_AMD_DMABUF_MAPPING_TYPE_NONE));
  EXPECT(lseek(descriptor, 0, SEEK_END) >= (off_t)offset + PIECE);
  NEED(hsa_amd_portable_close_dmabuf(descriptor));
  release(plain);
  destroy_stream(user);
  destroy_stream(stream);
}

// As a batch of two, which share a signal.
static void prefetch(struct stream *stream, void *managed, hsa_agent_t agent) {
  struct waits waits = leave_queue(stream);
  struct mark done = next_mark(stream, 2, false);
  for (size_t offset = 0; offset < PIECE; offset += PIECE / 2)
    NEED(hsa_amd_svm_prefetch_async(managed + offset, PIECE / 2, agent, waits.count, list_of(&waits), done.signal));
}

static uint64_t last_prefetch(struct stream *stream, void *managed) {
  hsa_amd_svm_attribute_pair_t pair = {HSA_AMD_SVM_ATTRIB_PREFETCH_LOCATION};
  synchronize(stream);
  NEED(hsa_amd_svm_attributes_get(managed, PIECE, &pair, 1));
  return pair.value;
}

static void discard(struct stream *stream, void *managed, size_t size) {
  struct waits waits = leave_queue(stream);
  struct mark earlier = stream->last, done = next_mark(stream, 1, false);
  hsa_status_t status = hsa_amd_svm_discard_batch_async(&managed, &size, 1, waits.count, list_of(&waits), done.signal);
  EXPECT(status == (platform.has_xnack ? HSA_STATUS_SUCCESS : (hsa_status_t)HSA_STATUS_ERROR_XNACK_DISABLED));
  if (status) withdraw(stream, done, earlier);
}

void manages_memory(struct device *device) {
  if (lacks(!platform.has_svm, "shared virtual memory")) return;
  struct stream *stream = plain_stream(device);
  hsa_amd_svm_attribute_pair_t access[MOST_AGENTS];
  uint32_t *managed;
  NEED(hsa_amd_vmem_address_reserve_align((void **)&managed, PIECE, 0, PAGE, HSA_AMD_VMEM_ADDRESS_NO_REGISTER));
  for (unsigned index = 0; index < platform.device_count; index++)
    access[index] = (hsa_amd_svm_attribute_pair_t){HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, platform.gpus[index].handle};
  NEED(hsa_amd_svm_attributes_set(managed, PIECE, access, platform.device_count));
  EXPECT(describe(managed).type == HSA_EXT_POINTER_TYPE_SVM);

  *managed = 6;
  advance(stream, managed, 1, 1);
  prefetch(stream, managed, device->agent);
  advance(stream, managed, 1, 2);
  EXPECT(last_prefetch(stream, managed) == device->agent.handle);
  prefetch(stream, managed, device->cpu->agent);
  EXPECT(last_prefetch(stream, managed) == device->cpu->agent.handle);
  // What is discarded can be used again, and its neighbour stays.
  struct buffer pattern = patterned_buffer(stream, KIB, 32);
  void *discarded = (void *)managed + PIECE / 2;
  discard(stream, discarded, PIECE / 2);
  copy_by_kernel(stream, discarded, pattern.data, KIB);
  destroy_stream(stream);
  EXPECT(*managed == ADVANCED(ADVANCED(6, 1), 2) && has_pattern(discarded, KIB, 32));
  NEED(hsa_amd_vmem_address_free(managed, PIECE));
  release(pattern);
}
