// The debugged process as ptrace shows it. Only its first thread is traced, which loads all its code.
#pragma once

#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition, "is false"))

static struct {
  pid_t pid;
  int memory;
  // The one breakpoint in host code, and the byte that it replaces.
  uint64_t breakpoint;
  uint8_t replaced;
} tracee;

static _Noreturn void fail(const char *file, int line, const char *what, const char *how) {
  fflush(stdout);
  fprintf(stderr, "%s:%d: %s: %s\n", file, line, what, how);
  _Exit(1);
}

static void await_trap(void) {
  int status;
  EXPECT(waitpid(tracee.pid, &status, 0) == tracee.pid && WIFSTOPPED(status) && WSTOPSIG(status) == SIGTRAP);
}

static void continue_tracee(long signal) { EXPECT(ptrace(PTRACE_CONT, tracee.pid, 0, signal) == 0); }

// Leaves it stopped before its first instruction, or running once it has written to its output.
static void start_tracee(char **command, bool from_the_start) {
  int output[2];
  EXPECT(pipe2(output, O_CLOEXEC) == 0 && (tracee.pid = fork()) >= 0);
  if (tracee.pid == 0) {
    EXPECT(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
    EXPECT(from_the_start ? ptrace(PTRACE_TRACEME, 0, 0, 0) == 0 : dup2(output[1], STDOUT_FILENO) >= 0);
    EXPECT(execv(command[0], command) == 0);
  }
  close(output[1]);
  char text[32];
  if (from_the_start)
    await_trap();
  else
    EXPECT(read(output[0], text, 1) == 1 && ptrace(PTRACE_SEIZE, tracee.pid, 0, 0) == 0);
  snprintf(text, sizeof text, "/proc/%d/mem", tracee.pid);
  EXPECT((tracee.memory = open(text, O_RDWR)) >= 0);
}

static bool set_code_byte(uint8_t byte) { return pwrite(tracee.memory, &byte, 1, tracee.breakpoint) == 1; }

static bool insert_host_breakpoint(uint64_t address) {
  const uint8_t INT3 = 0xcc;
  tracee.breakpoint = address;
  return pread(tracee.memory, &tracee.replaced, 1, address) == 1 && set_code_byte(INT3);
}

static bool remove_host_breakpoint(void) { return set_code_byte(tracee.replaced); }

static void step_over_host_breakpoint(void) {
  struct user_regs_struct registers;
  EXPECT(ptrace(PTRACE_GETREGS, tracee.pid, 0, &registers) == 0 && --registers.rip == tracee.breakpoint);
  EXPECT(ptrace(PTRACE_SETREGS, tracee.pid, 0, &registers) == 0 && remove_host_breakpoint());
  EXPECT(ptrace(PTRACE_SINGLESTEP, tracee.pid, 0, 0) == 0);
  await_trap();
  EXPECT(insert_host_breakpoint(tracee.breakpoint));
}
