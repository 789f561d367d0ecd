"""tinygrad's operations, on the device that DEV names."""

import numpy as np
from against_numpy import GRADIENT, HALF_A, HALF_B, HALF_PRODUCT, SOFTMAX, WHOLE, A, B, Results, compare
from tinygrad import Device, Tensor, TinyJit


@TinyJit
def step(state: Tensor) -> Tensor:
    """Two kernels, which from the third call are replayed from a recording."""
    return (state - state.mean(axis=0).realize() + 1).realize()


def operations() -> Results:
    a, b = Tensor(A), Tensor(B)
    yield "elementwise", (a * 2 + 1).relu().numpy(), np.maximum(A * 2 + 1, 0)
    yield "integer sum", Tensor(WHOLE).sum().numpy(), WHOLE.sum()
    yield "argmax", a.argmax(axis=1).numpy(), A.argmax(axis=1)
    yield "softmax", a.softmax().numpy(), SOFTMAX
    yield "product", (a @ b).numpy(), A @ B
    yield "half product", Tensor(HALF_A).matmul(Tensor(HALF_B), dtype="float32").numpy(), HALF_PRODUCT
    yield "gradient", ((a @ b / 8).tanh().square().mean() * 1000).gradient(b)[0].numpy(), GRADIENT

    state, expected = Tensor(A).realize(), A
    for scale in range(2, 7):
        state = step((state * scale / 4).realize())
        expected = expected * scale / 4
        expected = expected - expected.mean(axis=0) + 1
    yield "replay", state.numpy(), expected


if __name__ == "__main__":
    compare(operations(), Device.DEFAULT)
