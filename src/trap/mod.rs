//! The trap handlers, assembled from `handler.S`.

use crate::gpu::Family;

pub fn handler(family: Family) -> &'static [u8] {
    match family {
        Family::Gfx9 | Family::Gfx908 | Family::Gfx90a => include_bytes!("handler.gfx900.bin"),
        Family::Gfx94 => include_bytes!("handler.gfx942.bin"),
        Family::Gfx101 => include_bytes!("handler.gfx1010.bin"),
        Family::Gfx103 => include_bytes!("handler.gfx1030.bin"),
        Family::Gfx11 => include_bytes!("handler.gfx1100.bin"),
        Family::Gfx12 => include_bytes!("handler.gfx1200.bin"),
    }
}
