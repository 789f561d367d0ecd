//! The heap for the runtime's own book-keeping: the C library's, whatever replaces `malloc`.
//!
//! A sanitizer's `free` releases quarantined GPU memory by calling back into the runtime. That would
//! deadlock if the runtime had called `free` under one of its locks.

use std::alloc::{GlobalAlloc, Layout};

unsafe extern "C" {
    fn __libc_malloc(size: usize) -> *mut u8;
    fn __libc_calloc(count: usize, size: usize) -> *mut u8;
    fn __libc_realloc(block: *mut u8, size: usize) -> *mut u8;
    fn __libc_free(block: *mut u8);
}

/// What `malloc` guarantees. Sanitizers do replace `__libc_memalign`, so more is made by padding.
const NATURAL: usize = 16;

struct OwnHeap;

#[global_allocator]
static HEAP: OwnHeap = OwnHeap;

// SAFETY: blocks come from and go to one allocator. A padded block starts at least a word into its
// allocation, and that word holds the allocation's address.
unsafe impl GlobalAlloc for OwnHeap {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above; the padding leaves room for the word and for `size` bytes.
        unsafe {
            if layout.align() <= NATURAL {
                return __libc_malloc(layout.size());
            }
            let outer = __libc_malloc(layout.size() + layout.align());
            if outer.is_null() {
                return outer;
            }
            let block = outer.add(layout.align() - outer.addr() % layout.align());
            block.cast::<*mut u8>().sub(1).write(outer);
            block
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe {
            __libc_free(if layout.align() <= NATURAL {
                block
            } else {
                block.cast::<*mut u8>().sub(1).read()
            })
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe {
            if layout.align() <= NATURAL {
                return __libc_calloc(1, layout.size());
            }
            let block = self.alloc(layout);
            if !block.is_null() {
                block.write_bytes(0, layout.size());
            }
            block
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above; the caller promises that `size` makes a valid layout.
        unsafe {
            if layout.align() <= NATURAL {
                return __libc_realloc(block, size);
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}
