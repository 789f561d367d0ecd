"""Kernels that Triton compiles, loads and launches, on CuPy's arrays."""

import cupy as cp
import numpy as np
import triton
import triton.language as tl
from against_numpy import HALF_A, HALF_B, HALF_PRODUCT, SOFTMAX, WHOLE, A, B, Results, compare
from triton.backends.amd.driver import HIPDriver, HIPLauncher, HIPUtils


class CuPyDriver(HIPDriver):
    """Triton's own driver, except that it asks CuPy for the device and stream. It would ask PyTorch."""

    def __init__(self) -> None:
        self.utils, self.launcher_cls = HIPUtils(), HIPLauncher
        self.get_current_device = cp.cuda.runtime.getDevice
        self.get_current_stream = lambda device: cp.cuda.get_current_stream(device).ptr


class Buffer:
    """A copy of an array on the GPU, with what Triton needs of a tensor."""

    def __init__(self, contents: np.ndarray) -> None:
        self.array, self.dtype = cp.asarray(contents), contents.dtype

    def data_ptr(self) -> int:
        return self.array.data.ptr


@triton.jit
def scale_and_sum(values: tl.tensor, total: tl.tensor, count: tl.tensor, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    scaled = tl.load(values + at, at < count, other=0) * 3
    tl.store(values + at, scaled, at < count)
    tl.atomic_add(total, tl.sum(scaled))


@triton.jit
def softmax(rows: tl.tensor, width: tl.tensor, BLOCK: tl.constexpr) -> None:
    column = tl.arange(0, BLOCK)
    cells = rows + tl.program_id(0) * width + column
    row = tl.load(cells, column < width, other=-float("inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(cells, weights / tl.sum(weights), column < width)


@triton.jit
def multiply(a: tl.tensor, b: tl.tensor, c: tl.tensor, m: tl.tensor, n: tl.tensor, k: tl.tensor) -> None:
    """Each program makes a 32 by 32 tile. `k` is a multiple of 32."""
    side = tl.arange(0, 32)
    row = tl.program_id(0) * 32 + side[:, None]
    column = tl.program_id(1) * 32 + side[None, :]
    tile = tl.zeros((32, 32), tl.float32)
    for start in range(0, k, 32):
        left = tl.load(a + row * k + start + side[None, :], row < m, other=0)
        right = tl.load(b + (start + side[:, None]) * n + column, column < n, other=0)
        tile = tl.dot(left, right, tile, input_precision="ieee")
    tl.store(c + row * n + column, tile, (row < m) & (column < n))


def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    (m, k), n = a.shape, b.shape[1]
    buffers = Buffer(a), Buffer(b), Buffer(np.zeros((m, n), np.float32))
    multiply[triton.cdiv(m, 32), triton.cdiv(n, 32)](*buffers, m, n, k)
    return buffers[2].array.get()


def kernels() -> Results:
    values, total = Buffer(WHOLE), Buffer(np.zeros(1, np.int32))
    scale_and_sum[(triton.cdiv(WHOLE.size, 1024),)](values, total, WHOLE.size, BLOCK=1024)
    yield "elementwise", values.array.get(), WHOLE * 3
    yield "atomic sum", total.array.get(), [WHOLE.sum() * 3]

    with cp.cuda.Stream(non_blocking=True):
        rows = Buffer(A)
        softmax[(A.shape[0],)](rows, A.shape[1], BLOCK=128)
        yield "softmax on a stream", rows.array.get(), SOFTMAX

    yield "product", product(A, B), A @ B
    yield "half product", product(HALF_A, HALF_B), HALF_PRODUCT


if __name__ == "__main__":
    triton.runtime.driver.set_active(CuPyDriver())
    compare(kernels(), triton.runtime.driver.active.get_current_target().arch)
