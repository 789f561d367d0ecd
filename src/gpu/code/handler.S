// The second-level trap handler, to which the kernel's own passes every trap but a context save.
// It tells the host why the wave trapped, and leaves the wave halted where debuggers expect it.
//
// build-kernels: text gfx900 gfx942 gfx1010 gfx1030 gfx1100 gfx1200 gfx1250
//
// On entry ttmp0-1 hold the PC and the trap id, and ttmp12 the status to restore. Only ttmp2 and
// ttmp3 are free: the others belong to debuggers. The message for the host is built in ttmp3.

#if defined(__gfx900__) || defined(__gfx942__)
#define GENERATION 9
#elif defined(__gfx1010__) || defined(__gfx1030__)
#define GENERATION 10
#elif defined(__gfx1100__)
#define GENERATION 11
#else
#define GENERATION 12
#endif

// The second operand of s_bfe_u32.
#define FIELD(shift, width) ((shift) | ((width) << 16))

// The message has the queue's doorbell number in its low 10 bits, and above them a bit for each cause.
#define DOORBELL_MASK 0x3ff
#define ABORT (1 << 10)
#define TRAP (1 << 11)
#define MATH_ERROR (1 << 12)
#define ILLEGAL_INSTRUCTION (1 << 13)
#define MEMORY_VIOLATION (1 << 14)
#define APERTURE_VIOLATION (1 << 15)

#define ABORT_ID 2
#define DEBUG_ID 3
#define DEBUGGER_ATTACHED_BIT 23

// Where the kernel keeps that bit, and the replay counters that it saved from IB_STS.
#ifdef __gfx942__
#define KERNEL_FLAGS ttmp13
#else
#define KERNEL_FLAGS ttmp11
#endif

#if GENERATION < 12
#define TRAP_ID FIELD(16, 8)
#define HALT_BIT 13
#define CAUSES HW_REG_TRAPSTS
#define BAD_ADDRESS_BIT 8
#define BAD_INSTRUCTION_BIT 11
#define PAGE_FAULT_BIT 28
#define MATH_FLAGS hwreg(HW_REG_TRAPSTS, 0, 7)
#define MATH_ENABLES hwreg(HW_REG_MODE, 12, 7)
#define PARKED_PC ttmp7
#define WAIT_FOR_MESSAGES s_waitcnt lgkmcnt(0)
#else
#define TRAP_ID FIELD(28, 4)
#define HALT_BIT 14
#define CAUSES HW_REG_EXCP_FLAG_PRIV
#define BAD_ADDRESS_BIT 4
#define BAD_INSTRUCTION_BIT 6
#define PAGE_FAULT_BIT 12
#define MATH_FLAGS hwreg(HW_REG_EXCP_FLAG_USER, 0, 7)
#define MATH_ENABLES hwreg(HW_REG_TRAP_CTRL, 0, 7)
#define PARKED_PC ttmp10
#define WAIT_FOR_MESSAGES s_wait_kmcnt 0
#endif

.macro wait_for_memory
  s_waitcnt vmcnt(0) lgkmcnt(0)
#if GENERATION >= 10
  s_waitcnt_vscnt null, 0
#endif
.endm

// Stores ttmp3 where ttmp14-15 point. Only v0 is borrowed, so it is the offset as well as the value.
.macro store_message
  s_sub_u32 ttmp14, ttmp14, ttmp3
  s_subb_u32 ttmp15, ttmp15, 0
  v_mov_b32 v0, ttmp3
  global_store_dword v0, v0, ttmp[14:15]
  wait_for_memory
  s_add_u32 ttmp14, ttmp14, ttmp3
  s_addc_u32 ttmp15, ttmp15, 0
.endm

// Adds a cause to the message if SCC is set.
.macro report_if_scc cause
  s_cselect_b32 ttmp2, \cause, 0
  s_or_b32 ttmp3, ttmp3, ttmp2
.endm

.macro report_if_flagged bit, cause
  s_getreg_b32 ttmp2, hwreg(CAUSES, \bit, 1)
  s_cmp_eq_u32 ttmp2, 1
  report_if_scc \cause
.endm

.macro stop_if_both first, second
  s_getreg_b32 ttmp2, \first
  s_getreg_b32 ttmp3, \second
  s_mul_i32 ttmp2, ttmp2, ttmp3
  s_cmp_lg_u32 ttmp2, 0
  s_cbranch_scc1 stop
.endm

.macro restore_replay_field saved_at, first, width
  s_lshr_b32 ttmp2, KERNEL_FLAGS, \saved_at
  s_setreg_b32 hwreg(HW_REG_XNACK_STATE_PRIV, \first, \width), ttmp2
.endm

.text
entry:
#include "scheduling.S"
  s_bfe_u32 ttmp2, ttmp1, TRAP_ID
  s_cbranch_scc0 no_breakpoint
#if GENERATION < 12
  // A trap that the host raised has an id too, but no s_trap instruction to step over.
  s_bitcmp1_b32 ttmp1, 24
  s_cbranch_scc1 stop
#endif
  s_add_u32 ttmp0, ttmp0, 4
  s_addc_u32 ttmp1, ttmp1, 0
  s_cmp_lg_u32 ttmp2, DEBUG_ID
  s_cbranch_scc1 stop
  s_bitcmp0_b32 KERNEL_FLAGS, DEBUGGER_ATTACHED_BIT
#if GENERATION < 12
  s_cbranch_scc1 resume
no_breakpoint:
#else
  s_cbranch_scc0 stop
no_breakpoint:
  // The kernel also passes on flags that are left from a debugger's step or a profiler's sample.
  // A wave stops only for a fault, or for what is asked for now: its start, a step, a maths
  // exception, a watchpoint or its end.
  s_getreg_b32 ttmp2, hwreg(CAUSES)
  s_and_b32 ttmp2, ttmp2, 1 << BAD_ADDRESS_BIT | 1 << BAD_INSTRUCTION_BIT | 1 << PAGE_FAULT_BIT | 1 << 8
  s_cbranch_scc1 stop
  s_getreg_b32 ttmp2, hwreg(HW_REG_TRAP_CTRL)
  s_getreg_b32 ttmp3, MATH_FLAGS
  s_bitset1_b32 ttmp3, 9
  s_and_b32 ttmp2, ttmp2, ttmp3
  s_cbranch_scc1 stop
  stop_if_both "hwreg(HW_REG_EXCP_FLAG_PRIV, 0, 4)", "hwreg(HW_REG_TRAP_CTRL, 7, 1)"
  stop_if_both "hwreg(HW_REG_EXCP_FLAG_PRIV, 9, 1)", "hwreg(HW_REG_TRAP_CTRL, 8, 1)"
  s_setreg_imm32_b32 hwreg(CAUSES, 7, 1), 0
  s_branch resume
#endif

stop:
  // For debuggers, ttmp6 has the trap id in bits 28:25, the wave's own halt bit in 29, and "stopped" in 30.
  s_bfe_u32 ttmp2, ttmp1, TRAP_ID
  s_min_u32 ttmp2, ttmp2, 15
#ifdef __gfx1250__
  // Here a cluster's coordinates have those bits, and the id goes in the top of ttmp11.
  s_lshl_b32 ttmp2, ttmp2, 28
  s_andn2_b32 ttmp11, ttmp11, 0xf << 28
  s_or_b32 ttmp11, ttmp11, ttmp2
  s_bfe_u32 ttmp2, ttmp6, FIELD(25, 4)
#endif
  s_bitcmp1_b32 ttmp12, HALT_BIT
  s_cselect_b32 ttmp3, 0x30, 0x20
  s_or_b32 ttmp2, ttmp2, ttmp3
  s_lshl_b32 ttmp2, ttmp2, 25
  s_andn2_b32 ttmp6, ttmp6, 0x3f << 25
  s_or_b32 ttmp6, ttmp6, ttmp2

#if GENERATION < 11
  // The answer replaces all of exec, and the top bit of exec_lo stays set until it comes.
  s_mov_b64 ttmp[2:3], exec
  s_mov_b32 exec_lo, 1 << 31
  s_sendmsg sendmsg(MSG_GET_DOORBELL)
await_doorbell:
  s_nop 7
  s_cmp_lt_i32 exec_lo, 0
  s_cbranch_scc1 await_doorbell
  s_mov_b32 exec_hi, ttmp3
  s_mov_b32 ttmp3, exec_lo
  s_mov_b32 exec_lo, ttmp2
#else
  s_sendmsg_rtn_b32 ttmp3, sendmsg(MSG_RTN_GET_DOORBELL)
  WAIT_FOR_MESSAGES
#endif

  // Maths exceptions count only where the wave has enabled them. For want of a third register, their
  // flags pass through the top of the message.
  s_getreg_b32 ttmp2, MATH_FLAGS
  s_pack_ll_b32_b16 ttmp3, ttmp3, ttmp2
  s_getreg_b32 ttmp2, MATH_ENABLES
  s_lshl_b32 ttmp2, ttmp2, 16
  s_and_b32 ttmp2, ttmp2, ttmp3
  s_cselect_b32 ttmp2, MATH_ERROR, 0
  s_and_b32 ttmp3, ttmp3, DOORBELL_MASK
  s_or_b32 ttmp3, ttmp3, ttmp2

  // A page fault also flags a bad address, but only the fault is reported.
  report_if_flagged BAD_ADDRESS_BIT, APERTURE_VIOLATION
  report_if_flagged PAGE_FAULT_BIT, MEMORY_VIOLATION
  s_lshl_b32 ttmp2, ttmp2, 1
  s_andn2_b32 ttmp3, ttmp3, ttmp2
  report_if_flagged BAD_INSTRUCTION_BIT, ILLEGAL_INSTRUCTION
  s_bfe_u32 ttmp2, ttmp1, TRAP_ID
  s_cmp_eq_u32 ttmp2, ABORT_ID
  report_if_scc ABORT
  // Breakpoints, single steps and watchpoints are all plain traps.
  s_cmp_le_u32 ttmp3, DOORBELL_MASK
  report_if_scc TRAP

#if GENERATION < 12
  // An old kernel takes every message for the id of an event. There the runtime gives us memory in
  // ttmp14-15 to leave it in. No debugger works on such a kernel, so more ttmps are free.
  s_cmp_eq_u64 ttmp[14:15], 0
  s_cbranch_scc1 send
  wait_for_memory
  s_mov_b64 ttmp[4:5], exec
  s_mov_b64 exec, 1
  v_readlane_b32 ttmp7, v0, 0
  s_and_b32 ttmp2, ttmp3, DOORBELL_MASK
  s_lshl2_add_u32 ttmp2, ttmp2, 16
  s_add_u32 ttmp14, ttmp14, ttmp2
  s_addc_u32 ttmp15, ttmp15, 0
  store_message
  s_sub_u32 ttmp14, ttmp14, ttmp2
  s_subb_u32 ttmp15, ttmp15, 0
  s_load_dword ttmp3, ttmp[14:15], 8
  wait_for_memory
  s_load_dwordx2 ttmp[14:15], ttmp[14:15], 0
  wait_for_memory
  store_message
  v_writelane_b32 v0, ttmp7, 0
  s_mov_b64 exec, ttmp[4:5]
send:
#endif

  s_mov_b32 ttmp2, m0
  s_mov_b32 m0, ttmp3
  // A message may not follow a write to m0 directly.
  s_nop 0
  s_sendmsg sendmsg(MSG_INTERRUPT)
  WAIT_FOR_MESSAGES
  s_mov_b32 m0, ttmp2

#if !defined(__gfx942__) && !defined(__gfx1030__) && !defined(__gfx1250__)
  // These chips cannot halt a wave at an s_endpgm, so it halts in the loop below instead.
  // Debuggers find its real PC in PARKED_PC and in bits 22:7 of ttmp11.
  s_mov_b32 PARKED_PC, ttmp0
  s_lshl_b32 ttmp2, ttmp1, 7
  s_xor_b32 ttmp2, ttmp2, ttmp11
  s_and_b32 ttmp2, ttmp2, 0xffff << 7
  s_xor_b32 ttmp11, ttmp11, ttmp2
  s_getpc_b64 ttmp[2:3]
after_getpc:
  s_add_u32 ttmp0, ttmp2, parking - after_getpc
  s_addc_u32 ttmp3, ttmp3, 0
#if GENERATION < 12
  s_mov_b32 ttmp1, ttmp3
#else
  s_and_b32 ttmp1, ttmp1, 3 << SCHED_MODE_SHIFT
  s_pack_lh_b32_b16 ttmp1, ttmp3, ttmp1
#endif
#endif

#if GENERATION < 12
  // Bit 18 skips exports, which a halted wave must not wait for.
  s_or_b32 ttmp12, ttmp12, (1 << HALT_BIT) | (1 << 18)
#else
  s_bitset1_b32 ttmp12, HALT_BIT
#endif

#if defined(__gfx942__) || GENERATION == 12
  // Here the hardware leaves ttmp4-5 unset. Bit 31 tells debuggers that they can be trusted.
#ifdef __gfx942__
#define TRUSTED ttmp11
#else
#define TRUSTED ttmp8
#endif
  s_bitcmp1_b32 TRUSTED, 31
  s_cbranch_scc1 resume
  s_bitset1_b32 TRUSTED, 31
  s_mov_b64 ttmp[4:5], 0
#ifdef __gfx942__
  s_bitset0_b32 ttmp6, 31
#endif
#endif

resume:
#if GENERATION == 9
  s_bfe_u32 ttmp2, KERNEL_FLAGS, FIELD(26, 6)
  s_lshl_b32 ttmp2, ttmp2, 15
  s_setreg_b32 hwreg(HW_REG_IB_STS), ttmp2
#elif defined(__gfx1010__)
  s_bfe_u32 ttmp2, KERNEL_FLAGS, FIELD(24, 7)
  s_lshl_b32 ttmp2, ttmp2, 15
  s_bitcmp1_b32 KERNEL_FLAGS, 31
  s_cselect_b32 ttmp3, 1 << 25, 0
  s_or_b32 ttmp2, ttmp2, ttmp3
  s_setreg_b32 hwreg(HW_REG_IB_STS), ttmp2
#elif defined(__gfx1250__)
  s_and_b32 ttmp1, ttmp1, (1 << 25) - 1
  s_wait_idle
  // A pending context save is asked for again, so that the wave comes back for it.
  s_getreg_b32 ttmp2, hwreg(CAUSES, 5, 1)
  s_cmp_eq_u32 ttmp2, 0
  s_cbranch_scc1 restore_replay
  s_setreg_imm32_b32 hwreg(CAUSES, 5, 1), 1
restore_replay:
  restore_replay_field 14, 0, 7
  restore_replay_field 21, 16, 1
  restore_replay_field 22, 18, 1
#endif
  // Writing the registers is the only way to restore their "is zero" flags.
  s_and_b64 exec, exec, exec
  s_and_b64 vcc, vcc, vcc
#if GENERATION < 12
  s_setreg_b32 hwreg(HW_REG_STATUS), ttmp12
#else
  // Only the bits from SCC to the poison flag, as in the kernel's handler. The others may have
  // changed meanwhile, as when a barrier completes or another wave wakes this one.
#ifdef SCHED_MODE
  s_lshr_b32 ttmp2, ttmp1, SCHED_MODE_SHIFT
#endif
  s_lshr_b32 ttmp12, ttmp12, 9
  s_setreg_b32 hwreg(HW_REG_STATE_PRIV, 9, 7), ttmp12
#ifdef SCHED_MODE
  s_setreg_b32 SCHED_MODE, ttmp2
#endif
#endif
  s_rfe_b64 ttmp[0:1]

parking:
  s_trap ABORT_ID
  s_branch parking

#if GENERATION >= 10
  // The instruction prefetcher reads ahead of the last instruction.
.rept 96
  s_code_end
.endr
#endif
