"""JAX's operations, compiled by XLA."""

import jax
import jax.numpy as jnp
import numpy as np
from against_numpy import GRADIENT, HALF_A, HALF_B, HALF_PRODUCT, SOFTMAX, WHOLE, A, B, Results, compare


def loss(weights: jax.Array, inputs: jax.Array) -> jax.Array:
    return jnp.mean(jnp.tanh(inputs @ weights / 8) ** 2) * 1000


def running_sum(total: jax.Array, row: jax.Array) -> tuple[jax.Array, jax.Array]:
    return total + row, total + row


def operations() -> Results:
    a, b, whole = jax.device_put((A, B, WHOLE))
    yield "elementwise", jax.jit(lambda x: jnp.maximum(x * 2 + 1, 0))(a), np.maximum(A * 2 + 1, 0)
    yield "integer sum", whole.sum(), WHOLE.sum()
    yield "softmax", jax.jit(jax.nn.softmax)(a), SOFTMAX
    yield "mapped sort", jax.jit(jax.vmap(jnp.sort))(a), np.sort(A)
    yield "loop", jax.lax.scan(running_sum, np.zeros_like(A[0]), a)[1], A.cumsum(axis=0)
    yield "product", a @ b, A @ B
    yield "half product", jnp.matmul(HALF_A, HALF_B, preferred_element_type=jnp.float32), HALF_PRODUCT
    yield "gradient", jax.jit(jax.grad(loss))(b, a), GRADIENT


if __name__ == "__main__":
    compare(operations(), str(jax.devices()[0]))
