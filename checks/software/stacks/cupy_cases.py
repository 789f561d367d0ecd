"""CuPy's operations. The argument names a group of them."""

import sys

import cupy as cp
import cupyx
import numpy as np
from against_numpy import SOFTMAX, WHOLE, A, B, Results, compare

HISTOGRAM = """
extern "C" __global__ void histogram(const int *values, int count, int *bins) {
  __shared__ int partial[64];
  if (threadIdx.x < 64) partial[threadIdx.x] = 0;
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
    atomicAdd(&partial[values[i] & 63], 1);
  __syncthreads();
  if (threadIdx.x < 64) atomicAdd(&bins[threadIdx.x], partial[threadIdx.x]);
}
"""


def arrays() -> Results:
    """Kernels that CuPy compiles as it runs, and rocThrust's sort."""
    a, whole = cp.asarray(A), cp.asarray(WHOLE)
    yield "elementwise", cp.maximum(a * 2 + 1, 0).get(), np.maximum(A * 2 + 1, 0)
    yield "integer sum", whole.sum().get(), WHOLE.sum()
    yield "argmax", a.argmax(axis=1).get(), A.argmax(axis=1)
    yield "softmax", (cp.exp(a) / cp.exp(a).sum(axis=1, keepdims=True)).get(), SOFTMAX
    yield "scan", whole.cumsum().get(), WHOLE.cumsum()
    yield "mask", whole[whole > 900].get(), WHOLE[WHOLE > 900]
    yield "sort", cp.sort(whole).get(), np.sort(WHOLE)

    bins = cp.zeros(64, np.int32)
    cp.RawKernel(HISTOGRAM, "histogram")((7,), (256,), (whole, np.int32(whole.size), bins))
    yield "custom kernel", bins.get(), np.bincount(WHOLE & 63)


def libraries() -> Results:
    """rocBLAS, rocSOLVER and rocFFT."""
    a = cp.asarray(A)
    yield "product", (a @ cp.asarray(B)).get(), A @ B
    batch = A[:64].reshape(4, 16, 96).astype(np.float64)
    yield "batched product", (cp.asarray(batch) @ cp.asarray(B, np.float64)).get(), batch @ B
    square, right = A[:33, :33] + 20 * np.eye(33), 100 * B[:33].astype(np.float64)
    yield "solve", cp.linalg.solve(cp.asarray(square), cp.asarray(right)).get(), np.linalg.solve(square, right)
    yield "Fourier transform", cp.fft.rfft(a).get(), np.fft.rfft(A)


def streams() -> Results:
    """Transfers, and work that is ordered by events or replayed from a graph."""
    large = np.tile(WHOLE, 50)
    yield "pageable transfer", cp.asarray(large).get(), large

    source, target = cupyx.empty_like_pinned(WHOLE), cupyx.zeros_like_pinned(WHOLE)
    source[:] = WHOLE
    values = cp.zeros(WHOLE.shape, WHOLE.dtype)
    cp.cuda.Device().synchronize()
    upload, compute, download = (cp.cuda.Stream(non_blocking=True) for _ in range(3))
    values.set(source, upload)
    compute.wait_event(upload.record())
    with compute:
        values *= 3
    download.wait_event(compute.record())
    values.get(download, out=target, blocking=False)
    download.synchronize()
    yield "three streams", target, WHOLE * 3

    with compute:
        compute.begin_capture()
        values *= 3
        values += 1
        graph = compute.end_capture()
        graph.launch()
        graph.launch()
    yield "graph", values.get(compute), (WHOLE * 9 + 1) * 3 + 1

    with cp.cuda.using_allocator(cp.cuda.malloc_managed):
        yield "managed memory", (cp.asarray(WHOLE) * 3).get(), WHOLE * 3

    with cp.cuda.Device(1):
        peer = values.copy()
        peer += 1
        yield "second GPU", peer.get(), (WHOLE * 9 + 1) * 3 + 2


if __name__ == "__main__":
    group = {"arrays": arrays, "libraries": libraries, "streams": streams}[sys.argv[1]]
    compare(group(), cp.cuda.runtime.getDeviceProperties(0)["gcnArchName"].decode())
