// The kernels that copy and fill memory where no SDMA engine does.
//
// build-kernels: hsaco gfx9-generic gfx908 gfx90a gfx9-4-generic gfx10-1-generic gfx10-3-generic gfx11-generic gfx12-generic gfx1250

typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long u64;
typedef u32 Chunk __attribute__((vector_size(16)));
// The kernel driver puts every queue in the mode that allows unaligned loads.
typedef Chunk UnalignedChunk __attribute__((aligned(1)));

#define GLOBAL __attribute__((address_space(1)))
#define GROUP_SIZE 64
#define KERNEL __attribute__((amdgpu_kernel, amdgpu_flat_work_group_size(GROUP_SIZE, GROUP_SIZE))) void

// A range, cut into the bytes before its first whole aligned chunk, the chunks, and the bytes after.
typedef struct {
  u64 head, chunks, tail_start;
} Cut;

static Cut cut(u64 address, u64 bytes) {
  u64 head = -address % sizeof(Chunk);
  head = head < bytes ? head : bytes;
  u64 chunks = (bytes - head) / sizeof(Chunk);
  return (Cut){head, chunks, head + chunks * sizeof(Chunk)};
}

static u32 thread_id(void) {
  return __builtin_amdgcn_workgroup_id_x() * GROUP_SIZE + __builtin_amdgcn_workitem_id_x();
}

// One thread's share of a copy.
__attribute__((always_inline)) static void share(GLOBAL u8 *to, const GLOBAL u8 *from, u64 bytes, u64 id, u64 threads) {
  Cut parts = cut((u64)to, bytes);
  if (id < parts.head) to[id] = from[id];
  if (parts.tail_start + id < bytes) to[parts.tail_start + id] = from[parts.tail_start + id];
  GLOBAL Chunk *to_chunks = (GLOBAL Chunk *)(to + parts.head);
  const GLOBAL UnalignedChunk *from_chunks = (const GLOBAL UnalignedChunk *)(from + parts.head);
  for (u64 chunk = id; chunk < parts.chunks; chunk += threads) to_chunks[chunk] = from_chunks[chunk];
}

KERNEL copy(GLOBAL u8 *to, const GLOBAL u8 *from, u64 bytes, u64 threads) {
  share(to, from, bytes, thread_id(), threads);
}

// Each workgroup takes whole rows.
KERNEL copy_rows(GLOBAL u8 *to, const GLOBAL u8 *from, u64 bytes, u64 threads, u64 to_pitch, u64 from_pitch, u64 rows) {
  for (u64 row = __builtin_amdgcn_workgroup_id_x(); row < rows; row += threads / GROUP_SIZE)
    share(to + row * to_pitch, from + row * from_pitch, bytes, __builtin_amdgcn_workitem_id_x(), GROUP_SIZE);
}

// The address and the length are multiples of 4.
KERNEL fill(GLOBAL u32 *to, u64 value, u64 bytes, u64 threads) {
  Cut parts = cut((u64)to, bytes);
  u64 id = thread_id();
  u32 word = (u32)value;
  if (id < parts.head / 4) to[id] = word;
  if (parts.tail_start / 4 + id < bytes / 4) to[parts.tail_start / 4 + id] = word;
  GLOBAL Chunk *to_chunks = (GLOBAL Chunk *)(to + parts.head / 4);
  for (u64 chunk = id; chunk < parts.chunks; chunk += threads) to_chunks[chunk] = (Chunk){word, word, word, word};
}

#include "texels.h"
