// From nothing to rocBLAS's first finished matrix product.

#include <rocblas/rocblas.h>

#include "common.h"

enum { SIDE = 512, BYTES = SIDE * SIDE * sizeof(float) };

int main(void) {
    static float host[SIDE * SIDE];
    float *a, *b, *c, one = 1, zero = 0;
    rocblas_handle handle;
    REQUIRE(rocblas_create_handle(&handle) == rocblas_status_success);
    HIP(hipMalloc((void **)&a, BYTES));
    HIP(hipMalloc((void **)&b, BYTES));
    HIP(hipMalloc((void **)&c, BYTES));
    for (int i = 0; i < SIDE * SIDE; i++) host[i] = i % 7;
    HIP(hipMemcpy(a, host, BYTES, hipMemcpyHostToDevice));
    HIP(hipMemcpy(b, host, BYTES, hipMemcpyHostToDevice));
    REQUIRE(rocblas_sgemm(handle, rocblas_operation_none, rocblas_operation_none, SIDE, SIDE, SIDE, &one, a, SIDE, b, SIDE,
                          &zero, c, SIDE) == rocblas_status_success);
    HIP(hipMemcpy(host, c, BYTES, hipMemcpyDeviceToHost));
    REQUIRE(rocblas_destroy_handle(handle) == rocblas_status_success);
}
