"""Python runs this at start-up under `kfdsim --check`.

The checker knows only the bounds of what the runtime allocates, and CuPy's pool puts many arrays in one
such buffer. No variable turns that pool off, so this sets another allocator once CuPy is imported.
"""

import gc
import importlib.util
import os
import sys
from importlib.machinery import PathFinder

OUT_OF_MEMORY = 2
MOST_HELD_BYTES = 256 << 20
MOST_HELD_BUFFERS = 4096


class ExactAllocator:
    """Gives each array its own buffer. A free waits for every stream, which hides races, so they come in batches."""

    def __init__(self, cuda):
        self.cuda = cuda
        self.sizes = {}
        self.held = []
        self.held_bytes = 0

    def release(self):
        if self.cuda.get_current_stream().is_capturing():
            return
        held, self.held, self.held_bytes = self.held, [], 0
        for address in held:
            self.cuda.runtime.free(address)

    def try_allocate(self, size):
        try:
            return self.cuda.runtime.malloc(size)
        except self.cuda.runtime.CUDARuntimeError as error:
            if error.status != OUT_OF_MEMORY:
                raise
            return None

    def allocate(self, size, _device):
        if self.held_bytes > MOST_HELD_BYTES or len(self.held) > MOST_HELD_BUFFERS:
            self.release()
        address = self.try_allocate(size)
        if address is None:
            gc.collect()
            self.release()
            address = self.try_allocate(size)
        if address is None:
            raise self.cuda.memory.OutOfMemoryError(size, sum(self.sizes.values()), 0)
        self.sizes[address] = size
        return address

    def free(self, address, _device):
        self.held_bytes += self.sizes.pop(address)
        self.held.append(address)


class CupyFinder:
    is_searching = False

    def find_spec(self, name, _path, _target=None):
        if name != "cupy" or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        if spec is None or spec.origin is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_set_allocator(module):
            execute(module)
            if module.__name__ == name:
                cuda, exact = module.cuda, ExactAllocator(module.cuda)
                cuda.set_allocator(cuda.PythonFunctionAllocator(exact.allocate, exact.free).malloc)

        spec.loader.exec_module = execute_and_set_allocator
        return spec


def run_the_module_that_this_hides():
    folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    spec = PathFinder.find_spec(__name__)
    if spec is not None:
        module = sys.modules[__name__] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


sys.meta_path.insert(0, CupyFinder())
run_the_module_that_this_hides()
