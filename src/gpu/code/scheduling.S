// How both handlers start on gfx12, where a wave may have turned off the checks between dependent
// instructions. They are turned on, and the wave's own mode waits in bits 27:26 of ttmp1. A new kernel
// has done the same already, and doing it twice changes nothing.
#ifdef __gfx1200__
#define SCHED_MODE hwreg(HW_REG_WAVE_SCHED_MODE, 0, 2)
#define SCHED_MODE_SHIFT 26
  s_getreg_b32 ttmp2, SCHED_MODE
  s_wait_alu 0
  s_setreg_imm32_b32 SCHED_MODE, 0
  s_lshl_b32 ttmp2, ttmp2, SCHED_MODE_SHIFT
  s_or_b32 ttmp1, ttmp1, ttmp2
#endif
