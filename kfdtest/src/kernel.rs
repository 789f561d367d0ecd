//! The kernels of `kernels/shaders.c`, loaded without a runtime.

use object::{Object, ObjectSegment, ObjectSymbol};
use rocr_runner::case::skip;
use zerocopy::IntoBytes;

use crate::*;

/// As the kernels assume.
pub const GROUP_SIZE: u32 = 64;

pub fn code_object(gpu: Node) -> &'static [u8] {
    macro_rules! built_for {
        ($target:literal) => {
            include_bytes!(concat!("../kernels/shaders.", $target, ".hsaco"))
        };
    }
    match gpu.version() {
        [9, 0, 8] => built_for!("gfx908"),
        [9, 0, 10] => built_for!("gfx90a"),
        [9, 0, _] => built_for!("gfx9-generic"),
        [9, _, _] => built_for!("gfx9-4-generic"),
        [10, 1, _] => built_for!("gfx10-1-generic"),
        [10, 3, _] => built_for!("gfx10-3-generic"),
        [11, _, _] => built_for!("gfx11-generic"),
        [12, 0, _] => built_for!("gfx12-generic"),
        _ => skip("has no kernels for this GPU"),
    }
}

/// A kernel with its arguments, in memory that the GPU can use.
pub struct Launch {
    pub gpu: Node,
    pub items: u32,
    pub descriptor: Span,
    pub arguments: Memory,
    _image: Memory,
}

impl Launch {
    pub fn new(gpu: Node, kernel: &str, items: u32, arguments: &[u64]) -> Self {
        Self::in_memory(
            HOST | HsaMemFlags::ExecuteAccess,
            gpu,
            kernel,
            items,
            arguments,
        )
    }

    /// Puts the code in host memory that has these flags.
    pub fn in_memory(flags: u32, gpu: Node, kernel: &str, items: u32, arguments: &[u64]) -> Self {
        assert!(items.is_multiple_of(GROUP_SIZE));
        let file = object::File::parse(code_object(gpu)).unwrap();
        let end = file
            .segments()
            .map(|it| it.address() + it.size())
            .max()
            .unwrap();
        // Instruction fetch reads ahead.
        let image = gpu.allocate(end as usize + PAGE, flags);
        for segment in file.segments() {
            image
                .part(segment.address() as usize, segment.size() as usize)
                .write(segment.data().unwrap());
        }
        let symbol = file.symbol_by_name(&format!("{kernel}.kd")).unwrap();
        Self {
            gpu,
            items,
            descriptor: image.part(symbol.address() as usize, 64),
            arguments: gpu.host_with(arguments.as_bytes()),
            _image: image,
        }
    }

    pub fn copy(gpu: Node, to: Span, from: Span) -> Self {
        assert_eq!(to.size, from.size);
        Self::new(gpu, "copy", to.size as u32 / 4, &[to.address, from.address])
    }

    /// Runs it on a PM4 queue of its own.
    pub fn run(&self) {
        Queue::pm4(self.gpu).run(&pm4::dispatch(self));
    }
}
