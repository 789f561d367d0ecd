// Makes the calls that a file lists, one a line, and prints the status of each, or that it crashed,
// or that the runtime has no such function.
//
//   calls CODE-FOLDER FILE
//
// A line is a function and its arguments. One that starts with `!` gets a process of its own, and one
// that starts with `?` is made before hsa_init. An argument is a number, "text, [32-bit,words], the
// name of an object below, NAME+OFFSET, or &VALUE for an array that starts with the value.

#define _GNU_SOURCE
#pragma GCC diagnostic ignored "-Wunused-function"
#include "harness.h"

#include <hsa/hsa_ext_image.h>
#include <hsa/hsa_ven_amd_pc_sampling.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum { BYTES = 8192, LARGE = 2 << 20, MOST_ARGUMENTS = 12, MOST_CALLS = 10000, PATIENCE_SECONDS = 20 };

// Every argument of these functions goes in a register or a stack slot of its own.
typedef uint64_t word;
typedef hsa_status_t (*function)(word, word, word, word, word, word, word, word, word, word, word, word);

static word value(const char *text);

// Makes a call in the notation of the file.
static hsa_status_t call(const char *line, void (*before)(void)) {
  char *rest = strdup(line);
  function target = dlsym(RTLD_DEFAULT, strsep(&rest, " "));
  word a[MOST_ARGUMENTS] = {0};
  EXPECT(target != NULL);
  for (int i = 0; rest != NULL; i++) a[i] = value(strsep(&rest, " "));
  if (before != NULL) before();
  return target(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11]);
}

// The addresses are the same in each run, since some calls take part of one for a number.
static word *zeros(void) {
  static char *next;
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
  if (next == NULL) next = mmap((void *)0x3a5a00000000, 1 << 30, PROT_READ | PROT_WRITE, flags, -1, 0);
  EXPECT(next != MAP_FAILED);
  return (word *)(next += BYTES);
}

// Objects are made by calls too. `result` is where a call leaves one, and `first` is the one before.
static word *result, first;

static word make(const char *line) {
  word *outer = result, *own = result = zeros();
  hsa_status_t status = call(line, NULL);
  if (status != HSA_STATUS_SUCCESS && status != HSA_STATUS_INFO_BREAK) fail(__FILE__, __LINE__, line, status);
  result = outer;
  return (word)own;
}

static hsa_status_t nothing(void) { return HSA_STATUS_SUCCESS; }
static hsa_status_t keep(word item, word *place) { return *place = item, HSA_STATUS_INFO_BREAK; }
static hsa_status_t keep_last(word item, word *place) { return *place = item, HSA_STATUS_SUCCESS; }
static hsa_status_t keep_second(word owner, word item, word *place) { return keep(item, place); }
static hsa_status_t allocator(size_t size, word data, void **place) { return *place = malloc(size), HSA_STATUS_SUCCESS; }

// Each is the result of its first call, after any second call has been made with it as `first`.
static const char *const RECIPES[][3] = {
    {"vram", "hsa_amd_memory_pool_allocate pool 8192 0 result"},
    {"large", "hsa_amd_memory_pool_allocate pool 0x200000 0 result"},
    {"host", "hsa_amd_memory_pool_allocate host_pool 8192 0 result", "hsa_amd_agents_allow_access 1 &gpu 0 first"},
    {"watched", "hsa_amd_memory_pool_allocate pool 8192 0 result", "hsa_amd_register_deallocation_callback first callback 0"},
    {"group_pool", "hsa_amd_agent_iterate_memory_pools gpu keep_last result"},
    {"region", "hsa_agent_iterate_regions cpu keep result"},
    {"cache", "hsa_agent_iterate_caches gpu keep result"},
    {"isa", "hsa_agent_iterate_isas gpu keep result"},
    {"wavefront", "hsa_isa_iterate_wavefronts isa keep result"},
    {"signal", "hsa_signal_create 1 0 0 result"},
    {"done", "hsa_signal_create 0 0 0 result"},
    {"gpu_signal", "hsa_amd_signal_create 1 0 0 1 result"},
    {"ipc_signal", "hsa_amd_signal_create 1 0 0 2 result"},
    {"group", "hsa_signal_group_create 1 &done 1 &cpu result"},
    {"batch", "hsa_amd_signal_batch_create 1 &0 0 0 0 host_pool result out"},
    {"new_queue", "hsa_queue_create gpu 64 0 0 0 -1 -1 result"},
    {"counted_queue", "hsa_amd_counted_queue_acquire gpu 0 1 0 0 0 result"},
    {"reader", "hsa_code_object_reader_create_from_memory elf elf_size result"},
    {"bad_reader", "hsa_code_object_reader_create_from_memory junk 4096 result"},
    {"executable", "hsa_executable_create_alt 0 0 0 result"},
    {"symbol", "hsa_executable_get_symbol_by_name frozen \"small_array.kd &gpu result"},
    {"code_object", "hsa_code_object_deserialize elf elf_size 0 result"},
    {"code_symbol", "hsa_code_object_iterate_symbols code_object keep_second result"},
    {"image", "hsa_ext_image_create_with_layout gpu [1,0,64,0,4,0,0,0,0,0,2,8] large 3 1 256 0 result"},
    {"sampler", "hsa_ext_sampler_create gpu [0,0,1] result"},
    {"attached", "hsa_amd_ipc_memory_attach ipc_memory 8192 1 &gpu result"},
    {"dmabuf", "hsa_amd_portable_export_dmabuf large 4096 result out"},
    {"interop", "hsa_amd_interop_map_buffer 1 &gpu dmabuf 0 out result 0 0"},
    {"handle", "hsa_amd_vmem_handle_create pool 0x200000 0 0 result"},
    {"reserved", "hsa_amd_vmem_address_reserve result 0x200000 0 0"},
    {"mapped", "hsa_amd_vmem_address_reserve result 0x200000 0 0", "hsa_amd_vmem_map first 0x200000 0 handle 0"},
    {"session", "hsa_ven_amd_pcs_create gpu 0 0 1000 0 128 callback 0 result"},
};

static word pair_of(word one, word other) {
  word *words = zeros();
  words[0] = one, words[1] = other;
  return (word)words;
}

static int code_file(void) {
  char path[4096];
  snprintf(path, sizeof path, "%s/gfx90a.hsaco", code_folder);
  return open(path, O_RDONLY);
}

static word named(const char *name) {
  static word queue, frozen, elf, elf_size;
#define IS(text) (strcmp(name, text) == 0)
  for (size_t i = 0; i < sizeof RECIPES / sizeof *RECIPES; i++) {
    if (!IS(RECIPES[i][0])) continue;
    word made = first = *(word *)make(RECIPES[i][1]);
    if (RECIPES[i][2] != NULL) make(RECIPES[i][2]);
    return made;
  }
  if (elf == 0) {
    int file = code_file();
    elf_size = lseek(file, 0, SEEK_END);
    elf = (word)mmap(NULL, elf_size, PROT_READ, MAP_PRIVATE, file, 0);
  }
  const struct { const char *name; word value; } CONSTANTS[] = {
      {"gpu", gpu->handle.handle}, {"cpu", cpu.handle.handle}, {"pool", gpu->coarse.handle}, {"host_pool", cpu.fine.handle},
      {"result", (word)result}, {"first", first}, {"elf", elf}, {"elf_size", elf_size}, {"unmapped", 0x12345000},
      {"callback", (word)nothing}, {"malloc", (word)malloc}, {"allocator", (word)allocator},
      {"keep", (word)keep}, {"keep_last", (word)keep_last}, {"keep_second", (word)keep_second}};
  for (size_t i = 0; i < sizeof CONSTANTS / sizeof *CONSTANTS; i++)
    if (IS(CONSTANTS[i].name)) return CONSTANTS[i].value;
  // As a handle, junk is the address of something that is no object.
  if (IS("junk") || IS("out") || IS("heap")) return (word)zeros();
  if (IS("queue")) return queue = queue ? queue : value("new_queue");
  if (IS("frozen")) return frozen = frozen ? frozen : load_kernels().handle;
  if (IS("file")) return code_file();
  if (IS("new_file")) return fileno(tmpfile());
  if (IS("access")) return pair_of(HSA_ACCESS_PERMISSION_RW, value("gpu"));
  if (IS("ipc_memory")) return make("hsa_amd_ipc_memory_create vram 8192 result");
  if (IS("ipc_signal_handle")) return make("hsa_amd_ipc_signal_create ipc_signal result");
  if (IS("locked")) return first = value("heap"), make("hsa_amd_memory_lock first 8192 0 0 out"), first;
  if (IS("idle_gpu")) return hsa_amd_spm_release(gpu->handle), value("gpu");
  if (IS("streaming_gpu")) return hsa_amd_spm_acquire(gpu->handle), value("gpu");
  if (IS("copy_operation")) {
    const word fields[] = {1, value("signal"), value("host"), value("cpu"), value("gpu"), value("vram"), BYTES};
    return (word)memcpy(zeros(), fields, sizeof fields);
  }
  if (IS("pitched")) {
    hsa_pitched_ptr_t *pitched = (void *)zeros();
    *pitched = (hsa_pitched_ptr_t){(void *)value("vram"), 256, 1024};
    return (word)pitched;
  }
  EXPECT(IS("metadata"));
  word *metadata = (word *)pair_of(1 | (0x10020000 | *(word *)make("hsa_agent_get_info gpu 0xa000 result")) << 32, 0);
  return (word)memcpy(metadata + 1, (void *)value("image"), 32) - sizeof(word);
}

static word value(const char *text) {
  char *rest = strdup(text);
  if (*text == '"') return (word)(rest + 1);
  if (*text == '&') return pair_of(value(text + 1), 0);
  if (*text == '[') {
    uint32_t *words = (uint32_t *)zeros();
    for (int i = 0; *rest != ']'; i++) words[i] = strtoll(rest + 1, &rest, 0);
    return (word)words;
  }
  if (*text < 'a') return strtoll(text, NULL, 0);
  word base = named(strsep(&rest, "+"));
  return base + (rest != NULL ? atoi(rest) : 0);
}

// What a process that makes calls shares with the one that restarts it.
static struct {
  size_t next;
  bool is_calling;
  char outcomes[MOST_CALLS][16];
} *progress;

static void begin_call(void) { progress->is_calling = true; }

static void make_calls(char **lines, size_t count) {
  char kind = *lines[progress->next];
  if (kind != '?') start_runtime();
  do {
    const char *line = lines[progress->next];
    alarm(PATIENCE_SECONDS);
    line += strspn(line, "!?");
    char *outcome = progress->outcomes[progress->next];
    if (dlsym(RTLD_DEFAULT, strndup(line, strcspn(line, " "))) == NULL) strcpy(outcome, "absent");
    else sprintf(outcome, "%#x", call(line, begin_call));
  } while (++progress->next < count && kind != '!' && *lines[progress->next] != '!' && (*lines[progress->next] == '?') == (kind == '?'));
  _exit(0);
}

int main(int count, char **arguments) {
  static char *lines[MOST_CALLS];
  size_t line_count = 0;
  EXPECT(count == 3);
  code_folder = arguments[1];
  FILE *list = fopen(arguments[2], "r");
  while (fscanf(list, " %m[^\n]", &lines[line_count]) == 1) line_count++;
  progress = mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  // Runtimes print things too.
  int output = dup(STDOUT_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  while (progress->next < line_count) {
    size_t start = progress->next;
    progress->is_calling = false;
    if (fork() == 0) make_calls(lines, line_count);
    wait(NULL);
    // An earlier call may have done the damage, so only a process's first call takes the blame.
    if (progress->next > start) continue;
    strcpy(progress->outcomes[progress->next++], progress->is_calling ? "crash" : "no arguments");
  }
  for (size_t i = 0; i < line_count; i++) dprintf(output, "%s\n", progress->outcomes[i]);
}
