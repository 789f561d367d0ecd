"""The inputs that the stacks' cases share, and the comparison of their results with NumPy's."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

# Each has a name, the stack's result and NumPy's.
Results = Iterator[tuple[str, ArrayLike, ArrayLike]]

# Odd sizes reach the kernels' edge cases.
_random = np.random.default_rng(1)
A = _random.standard_normal((67, 96), dtype=np.float32)
B = _random.standard_normal((96, 48), dtype=np.float32)
WHOLE = _random.integers(-1000, 1000, 100_003, dtype=np.int32)
HALF_A, HALF_B = A[:64].astype(np.float16), B.astype(np.float16)

HALF_PRODUCT = HALF_A.astype(np.float32) @ HALF_B.astype(np.float32)
SOFTMAX = np.exp(A) / np.exp(A).sum(axis=1, keepdims=True)
# Of mean(tanh(A @ B / 8) ** 2) * 1000, with respect to B. The factor keeps it well above the tolerance.
_activation = np.tanh(A @ B / 8)
GRADIENT = A.T @ (2 * _activation * (1 - _activation**2)) / 8 / _activation.size * 1000


def compare(results: Iterable[tuple[str, ArrayLike, ArrayLike]], device: str) -> None:
    """Raises at the first result that differs. Integers must be exact."""
    count = 0
    for name, actual, expected in results:
        actual, expected = np.asarray(actual), np.asarray(expected)
        tolerance = 1e-4 if np.issubdtype(expected.dtype, np.inexact) else 0
        np.testing.assert_equal(actual.shape, expected.shape, err_msg=name)
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=False, err_msg=name)
        count += 1
    print(f"{count} operations are right on {device}")
