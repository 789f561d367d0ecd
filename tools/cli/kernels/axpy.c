// The kernel that `rocr doctor` runs. One object serves each GPU family.
//
// build-kernels: hsaco gfx9-generic gfx908 gfx90a gfx942 gfx950
// build-kernels: hsaco gfx10-1-generic gfx10-3-generic gfx11-generic gfx12-generic

#define GLOBAL __attribute__((address_space(1)))
#define GROUP_SIZE 256

__attribute__((amdgpu_kernel)) void axpy(GLOBAL unsigned *y, GLOBAL const unsigned *x, unsigned a, unsigned count) {
  unsigned i = __builtin_amdgcn_workgroup_id_x() * GROUP_SIZE + __builtin_amdgcn_workitem_id_x();
  if (i < count) y[i] += a * x[i];
}
