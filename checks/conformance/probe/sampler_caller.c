// A library that makes samplers. It is built once for each kind of caller that the runtime must tell apart:
//
//   NEW_LAYOUT   its descriptor has the mipmap filter
//   NEWER_NAME   it names a function that came with that layout
//   BY_DLSYM     it imports nothing from the runtime
//   TOOL         it traces the function

#define _GNU_SOURCE
#include <dlfcn.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_image.h>
#include <stdlib.h>

#ifdef NEW_LAYOUT
typedef struct {
  uint32_t coordinate_mode, filter_mode, mipmap_filter_mode, address_modes[3];
} descriptor;
#define MIPMAP_FILTER .mipmap_filter_mode = HSA_EXT_SAMPLER_FILTER_MODE_LINEAR
#else
typedef hsa_ext_sampler_descriptor_v2_t descriptor;
#define MIPMAP_FILTER
#endif

typedef __typeof__(hsa_ext_sampler_create_v2) create_function;

#ifdef BY_DLSYM
#define FIND(name) dlsym(RTLD_DEFAULT, #name)
#else
#define FIND(name) name
#endif
#define CREATE(agent, modes, sampler) ((create_function *)FIND(hsa_ext_sampler_create_v2))(agent, (const void *)(modes), sampler)

#ifdef NEWER_NAME
hsa_status_t hsa_ext_image_destroy_v2(hsa_agent_t agent, hsa_ext_image_t image);
void *newer_function(void) { return FIND(hsa_ext_image_destroy_v2); }
#endif

// Each mode is valid in the other layout too, and so is the word after the descriptor.
static const struct padded {
  descriptor modes;
  uint32_t next;
} WANTED = {{.coordinate_mode = HSA_EXT_SAMPLER_COORDINATE_MODE_NORMALIZED,
             .address_modes = {HSA_EXT_SAMPLER_ADDRESSING_MODE_CLAMP_TO_EDGE, HSA_EXT_SAMPLER_ADDRESSING_MODE_CLAMP_TO_BORDER,
                               HSA_EXT_SAMPLER_ADDRESSING_MODE_MIRRORED_REPEAT},
             MIPMAP_FILTER}};

hsa_status_t from_the_stack(hsa_agent_t agent, hsa_ext_sampler_t *sampler) {
  struct padded copy = WANTED;
  return CREATE(agent, &copy, sampler);
}

hsa_status_t by_the_table(hsa_agent_t agent, hsa_ext_sampler_t *sampler) {
  struct padded copy = WANTED;
  hsa_ext_images_1_pfn_t table;
  __typeof__(hsa_system_get_major_extension_table) *get_table = FIND(hsa_system_get_major_extension_table);
  hsa_status_t status = get_table(HSA_EXTENSION_IMAGES, 1, sizeof table, &table);
  return status ? status : table.hsa_ext_sampler_create_v2(agent, (const void *)&copy, sampler);
}

// These two end in a jump, so the runtime returns straight to their caller.
hsa_status_t constant_in_a_tail_call(hsa_agent_t agent, hsa_ext_sampler_t *sampler) { return CREATE(agent, &WANTED, sampler); }

hsa_status_t heap_in_a_tail_call(hsa_agent_t agent, hsa_ext_sampler_t *sampler) {
  struct padded *copy = malloc(sizeof *copy);
  *copy = WANTED;
  return CREATE(agent, copy, sampler);
}

#ifdef TOOL
// As a tool, it comes between every caller and the runtime.
static create_function *untraced;
int traced_calls;

static hsa_status_t traced(hsa_agent_t agent, const hsa_ext_sampler_descriptor_v2_t *modes, hsa_ext_sampler_t *sampler) {
  hsa_status_t status = untraced(agent, modes, sampler);
  traced_calls++;
  return status;
}

// Each table starts with two words of version. The images' is the fourth, and this slot is its last.
bool OnLoad(void ***tables) {
  void **slot = &tables[2 + 3][2 + 13];
  untraced = *slot;
  *slot = traced;
  return true;
}
#endif
