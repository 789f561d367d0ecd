// The kernels that the probe loads. They use no library, so that one command builds them for any GPU.

#define GROUP 256

static uint item(void) { return __builtin_amdgcn_workgroup_id_x() * GROUP + __builtin_amdgcn_workitem_id_x(); }

// For the attributes of a variable.
constant uint table[5] __attribute__((visibility("protected"))) = {1};

kernel void scale(global uint *data, uint factor) { data[item()] *= factor; }

// Indexing by a value that only the running kernel knows keeps the array in scratch.
#define PRIVATE_ARRAY(name, length)                                                  \
  kernel void name(global uint *data, uint factor) {                                 \
    volatile uint array[length];                                                     \
    for (uint i = 0; i < length; i += length / 64) array[i] = data[item()] * factor + i; \
    uint pick = (item() + factor) % 64 * (length / 64);                              \
    data[item()] = array[pick] - pick;                                               \
  }

PRIVATE_ARRAY(small_array, 64)
PRIVATE_ARRAY(large_array, 8192)

kernel void abort_wave(global uint *data, uint factor) { __builtin_trap(); }

kernel void debug_trap(global uint *data, uint factor) {
  __builtin_debugtrap();
  data[item()] *= factor;
}

// No generation has an encoding whose first word is all ones.
kernel void illegal_instruction(global uint *data, uint factor) { __asm__ volatile(".long 0xffffffff"); }

// The address is in the hole between the two halves of the address space.
kernel void wild_store(global uint *data, uint factor) { *(volatile global uint *)0x4000000000000000ul = factor; }
