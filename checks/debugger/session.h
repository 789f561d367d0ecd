// The debugged process as AMD's debugger library shows it.
#pragma once

#include <amd-dbgapi/amd-dbgapi.h>
#include <string.h>

#include "tracee.h"

#define CALL(name, ...) check_status(__FILE__, __LINE__, #name, amd_dbgapi_##name(__VA_ARGS__))
// An attribute of a wave, a dispatch or the like.
#define INFO(type, kind, id, query)                                          \
  ({                                                                         \
    type value_;                                                             \
    CALL(kind##_get_info, id, AMD_DBGAPI_##query, sizeof value_, &value_);   \
    value_;                                                                  \
  })

static amd_dbgapi_process_id_t process;
// The library's name for the breakpoint at which the runtime announces changes to its code objects.
static amd_dbgapi_breakpoint_id_t loader_breakpoint;

static void check_status(const char *file, int line, const char *name, amd_dbgapi_status_t status) {
  const char *why = "an unknown status";
  if (status == AMD_DBGAPI_STATUS_SUCCESS) return;
  amd_dbgapi_get_status_string(status, &why);
  fail(file, line, name, why);
}

static amd_dbgapi_status_t status_of(bool succeeded) {
  return succeeded ? AMD_DBGAPI_STATUS_SUCCESS : AMD_DBGAPI_STATUS_ERROR_MEMORY_ACCESS;
}

static amd_dbgapi_status_t describe_process(amd_dbgapi_client_process_id_t, amd_dbgapi_client_process_info_t query,
                                            size_t size, void *value) {
  if (query != AMD_DBGAPI_CLIENT_PROCESS_INFO_OS_PID) return AMD_DBGAPI_STATUS_ERROR_NOT_AVAILABLE;
  memcpy(value, &tracee.pid, size);
  return AMD_DBGAPI_STATUS_SUCCESS;
}

static amd_dbgapi_status_t insert_breakpoint(amd_dbgapi_client_process_id_t, amd_dbgapi_global_address_t address,
                                             amd_dbgapi_breakpoint_id_t id) {
  loader_breakpoint = id;
  return status_of(insert_host_breakpoint(address));
}

static amd_dbgapi_status_t remove_breakpoint(amd_dbgapi_client_process_id_t, amd_dbgapi_breakpoint_id_t) {
  // This fails only once the process has ended.
  remove_host_breakpoint();
  return AMD_DBGAPI_STATUS_SUCCESS;
}

static amd_dbgapi_status_t transfer(amd_dbgapi_client_process_id_t, amd_dbgapi_global_address_t address,
                                    amd_dbgapi_size_t *size, void *to, const void *from) {
  ssize_t done = to ? pread(tracee.memory, to, *size, address) : pwrite(tracee.memory, from, *size, address);
  if (done == 0 && *size != 0) return AMD_DBGAPI_STATUS_ERROR_PROCESS_EXITED;
  if (done >= 0) *size = done;
  return status_of(done >= 0);
}

// The library warns of what it finds amiss in a runtime.
static void log_message(amd_dbgapi_log_level_t, const char *message) {
  fail(__FILE__, __LINE__, "the library says", message);
}

static void attach(void) {
  static amd_dbgapi_callbacks_t callbacks = {
      .allocate_memory = malloc,
      .deallocate_memory = free,
      .client_process_get_info = describe_process,
      .insert_breakpoint = insert_breakpoint,
      .remove_breakpoint = remove_breakpoint,
      .xfer_global_memory = transfer,
      .log_message = log_message,
  };
  CALL(initialize, &callbacks);
  amd_dbgapi_set_log_level(AMD_DBGAPI_LOG_LEVEL_WARNING);
  CALL(process_attach, (amd_dbgapi_client_process_id_t)&tracee, &process);
}

static amd_dbgapi_architecture_id_t architecture_of(amd_dbgapi_wave_id_t wave) {
  return INFO(amd_dbgapi_architecture_id_t, wave, wave, WAVE_INFO_ARCHITECTURE);
}

// Numbers are DWARF's, from LLVM's description of the target.
static amd_dbgapi_register_id_t dwarf_register(amd_dbgapi_wave_id_t wave, uint64_t number) {
  amd_dbgapi_register_id_t id;
  CALL(dwarf_register_to_register, architecture_of(wave), number, &id);
  return id;
}

static amd_dbgapi_register_id_t vector_register(amd_dbgapi_wave_id_t wave, unsigned number) {
  return dwarf_register(wave, (INFO(size_t, wave, wave, WAVE_INFO_LANE_COUNT) == 32 ? 1536 : 2560) + number);
}

static void set_pc(amd_dbgapi_wave_id_t wave, uint64_t pc) {
  CALL(write_register, wave, dwarf_register(wave, 16), 0, sizeof pc, &pc);
}

static uint32_t read_lane(amd_dbgapi_wave_id_t wave, unsigned number, unsigned lane) {
  uint32_t value;
  CALL(read_register, wave, vector_register(wave, number), lane * sizeof value, sizeof value, &value);
  return value;
}

static void write_lane(amd_dbgapi_wave_id_t wave, unsigned number, unsigned lane, uint32_t value) {
  CALL(write_register, wave, vector_register(wave, number), lane * sizeof value, sizeof value, &value);
}

// The word that a lane finds at a generic address, which may be in its scratch or its group's LDS.
static uint32_t read_generic(amd_dbgapi_wave_id_t wave, unsigned lane, uint64_t address) {
  amd_dbgapi_address_space_id_t generic;
  CALL(dwarf_address_space_to_address_space, architecture_of(wave), 1, &generic);
  uint32_t value;
  amd_dbgapi_size_t size = sizeof value;
  CALL(read_memory, process, wave, lane, generic, address, &size, &value);
  EXPECT(size == sizeof value);
  return value;
}

static void read_global(uint64_t address, amd_dbgapi_size_t size, void *to) {
  CALL(read_memory, process, AMD_DBGAPI_WAVE_NONE, AMD_DBGAPI_LANE_NONE, AMD_DBGAPI_ADDRESS_SPACE_GLOBAL, address,
       &size, to);
}

static void write_global(uint64_t address, amd_dbgapi_size_t size, const void *from) {
  CALL(write_memory, process, AMD_DBGAPI_WAVE_NONE, AMD_DBGAPI_LANE_NONE, AMD_DBGAPI_ADDRESS_SPACE_GLOBAL, address,
       &size, from);
}
