"""transfers.py cupy|jax: an import, a first result, then steps that each send an array, compute and fetch."""

import sys
from collections.abc import Callable

import numpy

KIB, MIB = 1 << 10, 1 << 20
STEPS = {4 * KIB: 200, 64 * KIB: 100, MIB: 40, 16 * MIB: 6, 256 * MIB: 1}

Step = Callable[[numpy.ndarray], numpy.ndarray]


def with_cupy() -> Step:
    import cupy

    return lambda array: cupy.asnumpy(cupy.asarray(array) * 2 + 1)


def with_jax() -> Step:
    import jax

    assert jax.default_backend() == "gpu"
    compute = jax.jit(lambda array: array * 2 + 1)
    return lambda array: numpy.asarray(compute(jax.device_put(array)))


step = {"cupy": with_cupy, "jax": with_jax}[sys.argv[1]]()
for size, count in STEPS.items():
    for _ in range(count):
        assert step(numpy.ones(size // 4, numpy.float32)).nbytes == size
