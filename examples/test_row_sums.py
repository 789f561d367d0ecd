from collections.abc import Iterator

import cupy as cp
import numpy as np
import pytest

SOURCE = """
extern "C" __global__ void row_sums(const float *rows, int width, float *sums) {
  __shared__ float partial[256];
  float sum = 0;
  for (int i = threadIdx.x; i < width; i += 256) sum += rows[blockIdx.x * width + i];
  partial[threadIdx.x] = sum;
  for (int half = 128; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
}
"""


@pytest.fixture(autouse=True)
def no_memory_pool() -> Iterator[None]:
    """Gives each array a buffer of its own, so that `kfdsim --check` knows where it ends."""
    with cp.cuda.using_allocator(None):
        yield


@pytest.mark.parametrize("width", [1, 255, 256, 1001])
def test_row_sums(width: int) -> None:
    rows = np.random.default_rng(1).random((7, width), dtype=np.float32)
    sums = cp.empty(7, np.float32)
    cp.RawKernel(SOURCE, "row_sums")((7,), (256,), (cp.asarray(rows), np.int32(width), sums))
    np.testing.assert_allclose(sums.get(), rows.sum(axis=1), rtol=1e-5)
