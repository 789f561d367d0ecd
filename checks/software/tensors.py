"""Compares a few of tinygrad's operations with NumPy's, on the device that DEV names."""

import numpy as np
from numpy.typing import ArrayLike
from tinygrad import Device, Tensor, TinyJit


@TinyJit
def step(state: Tensor) -> Tensor:
    """Two kernels, which from the third call are replayed from a recorded command buffer."""
    return (state - state.mean(axis=0).realize() + 1).realize()


def main() -> None:
    random = np.random.default_rng(1)
    a = random.standard_normal((67, 96), dtype=np.float32)
    b = random.standard_normal((96, 48), dtype=np.float32)
    whole = random.integers(-1000, 1000, 100_003, dtype=np.int32)
    half_a, half_b = a[:64].astype(np.float16), b.astype(np.float16)

    state, expected_state = Tensor(a).realize(), a
    for scale in range(2, 7):
        state = step((state * scale / 4).realize())
        expected_state = expected_state * scale / 4
        expected_state = expected_state - expected_state.mean(axis=0) + 1

    cases: dict[str, tuple[Tensor, ArrayLike]] = {
        "elementwise": ((Tensor(a) * 2 + 1).relu(), np.maximum(a * 2 + 1, 0)),
        "integer sum": (Tensor(whole).sum(), whole.sum()),
        "argmax": (Tensor(a).argmax(axis=1), a.argmax(axis=1)),
        "softmax": (Tensor(a).softmax(), np.exp(a) / np.exp(a).sum(axis=1, keepdims=True)),
        "product": (Tensor(a) @ Tensor(b), a @ b),
        "half product": (
            Tensor(half_a).matmul(Tensor(half_b), dtype="float32"),
            half_a.astype(np.float32) @ half_b.astype(np.float32),
        ),
        "replay": (state, expected_state),
    }
    for name, (tensor, expected) in cases.items():
        tolerance = 1e-4 if tensor.is_floating_point() else 0
        np.testing.assert_allclose(tensor.numpy(), expected, rtol=tolerance, atol=tolerance, err_msg=name)
    print(f"{len(cases)} operations are right on {Device.DEFAULT}")


if __name__ == "__main__":
    main()
