// A code object of version 2, which compilers have stopped making. Only Mesa's triple still takes
// its directives, and its notes are written out.
//
// build-kernels: flags --target=amdgcn-mesa-mesa3d
// build-kernels: hsaco gfx900 gfx906

.macro note kind, size
.p2align 2
.long 4, \size, \kind
.asciz "AMD"
.endm

.section .note, "a", @note
note 1, 8
.long 2, 1
note 3, 27
.short 4, 7
#ifdef __gfx900__
.long 9, 0, 0
#else
.long 9, 0, 6
#endif
.asciz "AMD"
.asciz "AMDGPU"
.p2align 2

.text
.p2align 8
.globl old
.amdgpu_hsa_kernel old
old:
.amd_kernel_code_t
  kernarg_segment_byte_size = 40
  kernarg_segment_alignment = 5
  workgroup_group_segment_byte_size = 512
  workitem_private_segment_byte_size = 24
  is_dynamic_callstack = 1
.end_amd_kernel_code_t
  s_endpgm
.size old, . - old

.data
.globl answer
.type answer, @object
answer:
.long 42
.size answer, 4
