// Debugs debuggee.hip through AMD's debugger library, and fails at the first thing that is amiss.
//
//   debugger DEBUGGEE launched    is there before the runtime starts, and passes a kernel's abort on to it
//   debugger DEBUGGEE attached    comes in the middle of a kernel, and leaves in the middle of another
//   debugger DEBUGGEE faulting    finds the wave that has had a page fault, and passes that on
//
// In the first two, each wave of one kernel stops at a breakpoint, is examined and changed, and steps over it.

#define _GNU_SOURCE
#include <poll.h>

#include "debuggee.h"
#include "session.h"
#include "symbols.h"

enum { ITEMS = GROUPS_X * GROUPS_Y * GROUP_SIZE, SECONDS = 300 };

static enum { LAUNCHED, ATTACHED, FAULTING, MODES } mode;
static bool has_left;
// In the debuggee's code object, once it is loaded.
static Elf64_Sym linger, released, inspect, compute, stray;
static uint8_t replaced_code[32];

// A step over the breakpoint, for each wave that has reached it.
static struct step {
  amd_dbgapi_wave_id_t wave;
  amd_dbgapi_displaced_stepping_id_t id;
} steps[ITEMS];

static struct {
  unsigned runtimes, lists, interrupted, breakpoints, items, steps, debug_traps, aborts, faults;
} seen;

static uint64_t pc_of(amd_dbgapi_wave_id_t wave) { return INFO(uint64_t, wave, wave, WAVE_INFO_PC); }

static void resume(amd_dbgapi_wave_id_t wave) {
  CALL(wave_resume, wave, AMD_DBGAPI_RESUME_MODE_NORMAL, AMD_DBGAPI_EXCEPTION_NONE);
}

static void set_gpu_breakpoint(const Elf64_Ehdr *image) {
  amd_dbgapi_architecture_id_t gpu;
  CALL(get_architecture, image->e_flags & 0xff, &gpu);
  void *trap = INFO(void *, architecture, gpu, ARCHITECTURE_INFO_BREAKPOINT_INSTRUCTION);
  uint64_t size = INFO(uint64_t, architecture, gpu, ARCHITECTURE_INFO_BREAKPOINT_INSTRUCTION_SIZE);
  read_global(inspect.st_value, sizeof replaced_code, replaced_code);
  write_global(inspect.st_value, size, trap);
  free(trap);
}

// Every URI must lead to a code object. The debuggee's is the one that has its symbols.
static void list_code_objects(void) {
  size_t count;
  amd_dbgapi_code_object_id_t *objects;
  CALL(process_code_object_list, process, &count, &objects, NULL);
  seen.lists++;
  for (size_t index = 0; index < count; index++) {
    char *uri = INFO(char *, code_object, objects[index], CODE_OBJECT_INFO_URI_NAME), *image = read_code_object(uri);
    if (inspect.st_size == 0 && find_symbol(image, "inspect").st_size != 0) {
      Elf64_Sym *symbols[] = {&linger, &released, &inspect, &compute, &stray};
      const char *names[] = {"linger", "released", "inspect", "compute", "stray"};
      for (size_t which = 0; which < sizeof names / sizeof *names; which++) {
        *symbols[which] = find_symbol(image, names[which]);
        symbols[which]->st_value += INFO(ptrdiff_t, code_object, objects[index], CODE_OBJECT_INFO_LOAD_ADDRESS);
      }
      set_gpu_breakpoint((void *)image);
    }
    free(image);
    free(uri);
  }
  free(objects);
}

static void interrupt_the_only_wave(void) {
  size_t count;
  amd_dbgapi_wave_id_t *waves;
  CALL(process_wave_list, process, &count, &waves, NULL);
  EXPECT(count == 1);
  CALL(wave_stop, waves[0]);
  free(waves);
}

static void on_interruption(amd_dbgapi_wave_id_t wave) {
  EXPECT(pc_of(wave) - linger.st_value < linger.st_size);
  seen.interrupted++;
  write_global(released.st_value, sizeof(uint32_t), &(uint32_t){1});
  resume(wave);
}

// The library finds the packet by the wave's ttmps.
static amd_dbgapi_dispatch_id_t dispatch_of(amd_dbgapi_wave_id_t wave, Elf64_Sym kernel) {
  amd_dbgapi_dispatch_id_t dispatch = INFO(amd_dbgapi_dispatch_id_t, wave, wave, WAVE_INFO_DISPATCH);
  EXPECT(INFO(uint64_t, dispatch, dispatch, DISPATCH_INFO_KERNEL_CODE_ENTRY_ADDRESS) == kernel.st_value);
  return dispatch;
}

static void check_grid(amd_dbgapi_dispatch_id_t dispatch) {
  uint32_t grid[3];
  CALL(dispatch_get_info, dispatch, AMD_DBGAPI_DISPATCH_INFO_GRID_SIZES, sizeof grid, grid);
  EXPECT(grid[0] == GROUPS_X * GROUP_SIZE && grid[1] == GROUPS_Y && grid[2] == 1);
}

static void examine_and_change_lanes(amd_dbgapi_wave_id_t wave) {
  uint32_t group[3], lanes = INFO(size_t, wave, wave, WAVE_INFO_LANE_COUNT);
  CALL(wave_get_info, wave, AMD_DBGAPI_WAVE_INFO_WORKGROUP_COORD, sizeof group, group);
  uint32_t first = item_of(group[0], group[1], lanes * INFO(uint32_t, wave, wave, WAVE_INFO_WAVE_NUMBER_IN_WORKGROUP));
  for (uint32_t lane = 0; lane < lanes; lane++, seen.items++) {
    EXPECT(read_lane(wave, 0, lane) == value_of(first + lane, IN_REGISTER));
    for (enum place place = IN_SCRATCH; place < PLACES; place++) {
      uint64_t address = read_lane(wave, 2 * place - 1, lane) | (uint64_t)read_lane(wave, 2 * place, lane) << 32;
      EXPECT(read_generic(wave, lane, address) == value_of(first + lane, place));
    }
    write_lane(wave, 0, lane, value_of(first + lane, IN_REGISTER) + GIFT);
  }
}

static void on_breakpoint(amd_dbgapi_wave_id_t wave) {
  amd_dbgapi_architecture_id_t gpu = architecture_of(wave);
  uint64_t adjustment = INFO(uint64_t, architecture, gpu, ARCHITECTURE_INFO_BREAKPOINT_INSTRUCTION_PC_ADJUST);
  EXPECT(pc_of(wave) - adjustment == inspect.st_value && seen.breakpoints < ITEMS);
  check_grid(dispatch_of(wave, compute));
  examine_and_change_lanes(wave);
  set_pc(wave, inspect.st_value);
  struct step *step = &steps[seen.breakpoints++];
  step->wave = wave;
  CALL(displaced_stepping_start, wave, replaced_code, &step->id);
  CALL(wave_resume, wave, AMD_DBGAPI_RESUME_MODE_SINGLE_STEP, AMD_DBGAPI_EXCEPTION_NONE);
}

static void on_step(amd_dbgapi_wave_id_t wave) {
  struct step *step = steps;
  while (step->wave.handle != wave.handle) EXPECT(++step < steps + seen.breakpoints);
  CALL(displaced_stepping_complete, wave, step->id);
  amd_dbgapi_size_t size = sizeof replaced_code;
  CALL(disassemble_instruction, architecture_of(wave), inspect.st_value, &size, replaced_code, NULL, NULL, NULL);
  EXPECT(pc_of(wave) == inspect.st_value + size);
  seen.steps++;
  resume(wave);
}

static void on_stop(amd_dbgapi_wave_id_t wave) {
  // Otherwise each access to the wave would save and restore all of its queue.
  CALL(process_set_progress, process, AMD_DBGAPI_PROGRESS_NO_FORWARD);
  amd_dbgapi_wave_stop_reasons_t reason = INFO(amd_dbgapi_wave_stop_reasons_t, wave, wave, WAVE_INFO_STOP_REASON);
  switch (reason) {
    case AMD_DBGAPI_WAVE_STOP_REASON_NONE:
      on_interruption(wave);
      break;
    case AMD_DBGAPI_WAVE_STOP_REASON_BREAKPOINT:
      on_breakpoint(wave);
      break;
    case AMD_DBGAPI_WAVE_STOP_REASON_SINGLE_STEP:
      on_step(wave);
      break;
    case AMD_DBGAPI_WAVE_STOP_REASON_DEBUG_TRAP:
      seen.debug_traps++;
      has_left = mode == ATTACHED;
      if (has_left)
        CALL(process_detach, process);
      else
        resume(wave);
      break;
    case AMD_DBGAPI_WAVE_STOP_REASON_MEMORY_VIOLATION:
      dispatch_of(wave, stray);
      EXPECT(pc_of(wave) - stray.st_value < stray.st_size);
      seen.faults++;
      CALL(wave_resume, wave, AMD_DBGAPI_RESUME_MODE_NORMAL, AMD_DBGAPI_EXCEPTION_WAVE_MEMORY_VIOLATION);
      break;
    default:
      EXPECT(reason == AMD_DBGAPI_WAVE_STOP_REASON_ASSERT_TRAP);
      seen.aborts++;
      CALL(wave_resume, wave, AMD_DBGAPI_RESUME_MODE_NORMAL, AMD_DBGAPI_EXCEPTION_WAVE_ABORT);
  }
}

static void handle_events(void) {
  while (!has_left) {
    amd_dbgapi_event_id_t event;
    amd_dbgapi_event_kind_t kind;
    CALL(process_next_pending_event, process, &event, &kind);
    if (kind == AMD_DBGAPI_EVENT_KIND_NONE) break;
    if (kind == AMD_DBGAPI_EVENT_KIND_RUNTIME) {
      amd_dbgapi_runtime_state_t state = INFO(amd_dbgapi_runtime_state_t, event, event, EVENT_INFO_RUNTIME_STATE);
      EXPECT(state != AMD_DBGAPI_RUNTIME_STATE_LOADED_ERROR_RESTRICTION);
      seen.runtimes += state == AMD_DBGAPI_RUNTIME_STATE_LOADED_SUCCESS;
      if (state == AMD_DBGAPI_RUNTIME_STATE_LOADED_SUCCESS) list_code_objects();
    }
    if (kind == AMD_DBGAPI_EVENT_KIND_CODE_OBJECT_LIST_UPDATED) list_code_objects();
    amd_dbgapi_wave_id_t wave = AMD_DBGAPI_WAVE_NONE;
    if (kind == AMD_DBGAPI_EVENT_KIND_WAVE_STOP) wave = INFO(amd_dbgapi_wave_id_t, event, event, EVENT_INFO_WAVE);
    CALL(event_processed, event);
    if (wave.handle != 0) on_stop(wave);
  }
  if (!has_left) CALL(process_set_progress, process, AMD_DBGAPI_PROGRESS_NORMAL);
}

// Gives the debuggee's wait status.
static int follow_to_the_end(void) {
  struct pollfd notifier = {INFO(int, process, process, PROCESS_INFO_NOTIFIER), POLLIN, 0};
  for (;;) {
    int status;
    char byte;
    if (waitpid(tracee.pid, &status, has_left ? 0 : WNOHANG) != tracee.pid) {
      if (poll(&notifier, 1, 20) == 1) {
        while (read(notifier.fd, &byte, 1) == 1) continue;
        handle_events();
      }
    } else if (!WIFSTOPPED(status)) {
      return status;
    } else if (WSTOPSIG(status) != SIGTRAP) {
      continue_tracee(WSTOPSIG(status));
    } else {
      amd_dbgapi_breakpoint_action_t action;
      CALL(report_breakpoint_hit, loader_breakpoint, (amd_dbgapi_client_thread_id_t)&tracee, &action);
      if (action == AMD_DBGAPI_BREAKPOINT_ACTION_HALT) handle_events();
      step_over_host_breakpoint();
      continue_tracee(0);
    }
  }
}

static void give_up(int) { fail(__FILE__, __LINE__, "the debuggee", "has not ended in time"); }

int main(int count, char **arguments) {
  const char *names[MODES] = {"launched", "attached", "faulting"};
  while (mode < MODES && (count != 3 || strcmp(arguments[2], names[mode]) != 0)) mode++;
  if (mode == MODES) {
    fprintf(stderr, "usage: debugger DEBUGGEE launched|attached|faulting\n");
    return 2;
  }
  signal(SIGALRM, give_up);
  alarm(SECONDS);
  start_tracee(arguments + 1, mode != ATTACHED);
  attach();
  handle_events();
  if (mode == ATTACHED)
    interrupt_the_only_wave();
  else
    continue_tracee(0);
  int status = follow_to_the_end();
  CALL(finalize);
  printf("%s: %u lists of code objects, %u waves at the breakpoint, wait status %#x\n", names[mode], seen.lists,
         seen.breakpoints, status);
  EXPECT(seen.runtimes == 1 && seen.interrupted == (mode == ATTACHED));
  EXPECT(seen.items == (mode == FAULTING ? 0 : ITEMS) && seen.steps == seen.breakpoints);
  EXPECT(seen.debug_traps == (mode == LAUNCHED ? 2 : mode == ATTACHED));
  EXPECT(seen.aborts == (mode == LAUNCHED) && seen.faults == (mode == FAULTING));
  EXPECT(WIFEXITED(status) && WEXITSTATUS(status) == (mode == ATTACHED ? 0 : ERROR_REPORTED));
  return 0;
}
