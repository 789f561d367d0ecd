// The trap handler while PC sampling is in use. It records a sample, or goes on to the usual handler.
//
// build-kernels: text gfx90a gfx942 gfx1200
//
// The runtime puts the address of each method's ring after the code; src/sampling/ring.rs has the
// ring's layout and rules. No debugger can attach meanwhile, so more ttmps are free than usual.

#ifdef __gfx90a__
#define __gfx900__
#endif

// Offsets in a ring's header, and in its counters.
#define COUNTERS 0
#define LIMIT 8
#define MASK 12
#define LOST 64
#define FIRST_SAMPLE 128
#define CLAIMED_COUNT 0
#define SAMPLE_COUNT 4
#define LOST_COUNT 8

// Offsets in a sample.
#define PC 0x00
#define EXEC_MASK 0x08
#define GROUP 0x10
#define WAVE 0x1c
#define HARDWARE_ID 0x20
#define SNAPSHOT_DATA 0x24
#define STAMP 0x2c
#define TIME 0x30
#define PACKET 0x38
#define DOORBELL 0x3c

// ttmp14-15 point to the ring and then to the sample, and ttmp2-3 to the counters until that is known.
#ifdef __gfx1200__
#define A ttmp6
#define B ttmp13

// Only vector instructions can store, so lane 0 of v0 and v1 is borrowed.
.macro in_v1 value
  s_wait_alu 0xfffe
  v_mov_b32 v1, \value
.endm

.macro put offset, value
  in_v1 \value
  global_store_b32 v0, v1, ttmp[14:15] offset:\offset scope:SCOPE_SYS
.endm

.macro get register, offset
  global_load_b32 v1, v0, ttmp[14:15] offset:\offset scope:SCOPE_SYS
  s_wait_loadcnt 0
  v_readlane_b32 \register, v1, 0
.endm

.macro fetch_add register, counter, amount
  in_v1 \amount
  global_atomic_add_u32 v1, v0, v1, ttmp[2:3] offset:\counter th:TH_ATOMIC_RETURN scope:SCOPE_SYS
  s_wait_loadcnt 0
  v_readlane_b32 \register, v1, 0
.endm

.macro finish_stores
  s_wait_storecnt 0
.endm

// Moves a field of a hardware register to bit `to` of A.
.macro gather register, from, width, to
  s_getreg_b32 ttmp2, hwreg(\register, \from, \width)
  s_lshl_b32 ttmp2, ttmp2, \to
  s_or_b32 A, A, ttmp2
.endm

#define WAIT_FOR_SCALARS s_wait_kmcnt 0
#define FRESH
#else
#define A ttmp4
#define B ttmp5

.macro put offset, value
  s_store_dword \value, ttmp[14:15], \offset
.endm

.macro get register, offset
  s_load_dword \register, ttmp[14:15], \offset glc
  s_waitcnt lgkmcnt(0)
.endm

.macro fetch_add register, counter, amount
  s_mov_b32 \register, \amount
  s_atomic_add \register, ttmp[2:3], \counter glc
  s_waitcnt lgkmcnt(0)
.endm

.macro finish_stores
  s_dcache_wb
  s_waitcnt lgkmcnt(0)
.endm

#define WAIT_FOR_SCALARS s_waitcnt lgkmcnt(0)
#define FRESH glc
#endif

.macro put_field offset, register, shift, width
  s_bfe_u32 A, \register, \shift | \width << 16
  put \offset, A
.endm

.macro put_hardware_register offset, register
  s_getreg_b32 A, hwreg(\register)
  put \offset, A
.endm

// Goes on if a flag of the trap is set, and clears it.
.macro take_flag register, bit, otherwise
  s_getreg_b32 ttmp2, hwreg(\register, \bit, 1)
  s_cmp_eq_u32 ttmp2, 0
  s_cbranch_scc1 \otherwise
  s_setreg_imm32_b32 hwreg(\register, \bit, 1), 0
.endm

.text
#include "scheduling.S"
  // A gets the offset of the method's ring in the table.
#ifdef __gfx1200__
  take_flag HW_REG_EXCP_FLAG_PRIV, 7, entry
  s_mov_b32 A, 0
  // A wave that has given up its vector registers is about to end, and has none to lend.
  s_getreg_b32 ttmp2, hwreg(HW_REG_STATUS, 24, 1)
  s_cmp_eq_u32 ttmp2, 1
  s_cbranch_scc1 sampled
#elif defined(__gfx942__)
  s_bitcmp1_b32 ttmp1, 24
  s_cbranch_scc1 host_trap
  take_flag HW_REG_TRAPSTS, 26, entry
  s_mov_b32 A, 8
  s_branch find_ring
host_trap:
  s_setreg_imm32_b32 hwreg(HW_REG_TRAPSTS, 22, 1), 0
  s_mov_b32 A, 0
#else
  s_bitcmp1_b32 ttmp1, 24
  s_cbranch_scc0 entry
  s_mov_b32 A, 0
#endif

find_ring:
  s_getpc_b64 ttmp[2:3]
after_own_address:
  s_add_u32 A, A, rings - after_own_address
  s_add_u32 ttmp2, ttmp2, A
  s_addc_u32 ttmp3, ttmp3, 0
  s_load_dwordx2 ttmp[14:15], ttmp[2:3], 0 FRESH
  WAIT_FOR_SCALARS
  s_cmp_eq_u64 ttmp[14:15], 0
  s_cbranch_scc1 sampled
  s_load_dwordx2 ttmp[2:3], ttmp[14:15], COUNTERS FRESH
  WAIT_FOR_SCALARS

#ifdef __gfx1200__
  // The wave's own loads may still be on their way to v0 and v1.
  s_wait_idle
  s_mov_b64 ttmp[10:11], exec
  s_mov_b64 exec, 1
  v_readlane_b32 ttmp4, v0, 0
  v_readlane_b32 ttmp5, v1, 0
  v_mov_b32 v0, 0
#endif

  get B, LIMIT
  fetch_add A, CLAIMED_COUNT, 1
  s_sub_u32 B, B, A
  s_cmp_gt_i32 B, 0
  s_cbranch_scc1 has_room
  fetch_add A, CLAIMED_COUNT, -1
  fetch_add A, LOST_COUNT, 1
  s_add_u32 A, A, 1
  put LOST, A
  s_branch stored

has_room:
  fetch_add B, SAMPLE_COUNT, 1
  get A, MASK
  s_and_b32 A, A, B
  s_lshl_b32 A, A, 6
  s_add_u32 A, A, FIRST_SAMPLE
  s_add_u32 ttmp14, ttmp14, A
  s_addc_u32 ttmp15, ttmp15, 0

#ifdef __gfx942__
  s_bitcmp1_b32 ttmp1, 24
  s_cbranch_scc1 put_trapped_pc
  put_hardware_register PC, HW_REG_SQ_PERF_SNAPSHOT_PC_LO
  put_hardware_register PC + 4, HW_REG_SQ_PERF_SNAPSHOT_PC_HI
  put_hardware_register SNAPSHOT_DATA + 4, HW_REG_SQ_PERF_SNAPSHOT_DATA1
  put_hardware_register SNAPSHOT_DATA, HW_REG_SQ_PERF_SNAPSHOT_DATA
  s_branch put_the_rest
put_trapped_pc:
#endif
  put PC, ttmp0
  put_field PC + 4, ttmp1, 0, 16
put_the_rest:

#ifdef __gfx1200__
  s_sendmsg_rtn_b64 ttmp[2:3], sendmsg(MSG_RTN_GET_REALTIME)
#else
  s_memrealtime ttmp[2:3]
#endif
  WAIT_FOR_SCALARS
  put TIME, ttmp2
  put TIME + 4, ttmp3

#ifdef __gfx1200__
  put EXEC_MASK, ttmp10
  put EXEC_MASK + 4, ttmp11
  put GROUP, ttmp9
  // The other two ids are left unset in a grid of one dimension, and a bit says so.
  s_bitcmp1_b32 ttmp8, 30
  s_cselect_b32 ttmp2, ttmp7, 0
  put_field GROUP + 4, ttmp2, 0, 16
  put_field GROUP + 8, ttmp2, 16, 16
  put_field WAVE, ttmp8, 25, 5
  put_field PACKET, ttmp8, 0, 25
  // Profilers expect the two id registers in one word: the wave, queue, WGP, SIMD, shader array,
  // micro-engine, shader engine, pipe, workgroup slot and VM.
  s_getreg_b32 A, hwreg(HW_REG_HW_ID1, 0, 5)
  gather HW_REG_HW_ID2, 0, 4, 5
  gather HW_REG_HW_ID1, 10, 4, 10
  gather HW_REG_HW_ID1, 8, 2, 14
  gather HW_REG_HW_ID1, 16, 1, 16
  gather HW_REG_HW_ID2, 8, 1, 17
  gather HW_REG_HW_ID1, 18, 2, 18
  gather HW_REG_HW_ID2, 4, 2, 20
  gather HW_REG_HW_ID2, 16, 5, 23
  gather HW_REG_HW_ID2, 24, 4, 28
  put HARDWARE_ID, A
  s_sendmsg_rtn_b32 ttmp2, sendmsg(MSG_RTN_GET_DOORBELL)
  WAIT_FOR_SCALARS
  put_field DOORBELL, ttmp2, 0, 10
#else
  put GROUP, ttmp8
  put GROUP + 4, ttmp9
  put GROUP + 8, ttmp10
  put_hardware_register HARDWARE_ID, HW_REG_HW_ID
#ifdef __gfx942__
  s_getreg_b32 ttmp2, hwreg(HW_REG_XCC_ID)
  s_lshl_b32 ttmp2, ttmp2, 8
  s_and_b32 A, ttmp11, 0x3f
  s_or_b32 A, A, ttmp2
  put WAVE, A
  put_field PACKET, ttmp11, 6, 25
#else
  put_field WAVE, ttmp11, 0, 6
  put_field PACKET, ttmp6, 0, 25
#endif
  s_mov_b64 ttmp[2:3], exec
  put EXEC_MASK, ttmp2
  put EXEC_MASK + 4, ttmp3
  s_mov_b32 exec_lo, 1 << 31
  s_sendmsg sendmsg(MSG_GET_DOORBELL)
await_sampled_doorbell:
  s_nop 7
  s_cmp_lt_i32 exec_lo, 0
  s_cbranch_scc1 await_sampled_doorbell
  put_field DOORBELL, exec_lo, 0, 10
  s_mov_b64 exec, ttmp[2:3]
#endif

  finish_stores
  s_add_u32 B, B, 1
  put STAMP, B
stored:
  finish_stores
#ifdef __gfx1200__
  v_writelane_b32 v0, ttmp4, 0
  v_writelane_b32 v1, ttmp5, 0
  s_mov_b64 exec, ttmp[10:11]
#endif

sampled:
  // An s_trap that came at the same moment runs again. An exception that did is reported now.
  s_mov_b64 ttmp[14:15], 0
#ifdef __gfx1200__
  s_and_b32 ttmp1, ttmp1, 3 << SCHED_MODE_SHIFT | 0xffff
  s_mov_b32 A, 0
#else
  s_and_b32 ttmp1, ttmp1, 0xffff
  s_getreg_b32 ttmp2, hwreg(HW_REG_TRAPSTS)
  s_getreg_b32 ttmp3, hwreg(HW_REG_MODE, 12, 7)
  s_or_b32 ttmp3, ttmp3, 1 << 8 | 1 << 11 | 1 << 28
  s_and_b32 ttmp2, ttmp2, ttmp3
  s_cbranch_scc0 resume
#endif

#include "handler.S"

.p2align 6
rings:
