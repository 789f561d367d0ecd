//! Code objects that the deprecated interface holds and inspects without loading them.

use std::sync::Arc;

use super::symbols::Symbols;
use super::{Origin, PROGRAM, Reader, Symbol};
use crate::code_object::{CodeObject, KernelDescriptor, SymbolKind};
use crate::error::Result;
use crate::gpu::Isa;

pub struct StoredObject {
    reader: Arc<Reader>,
    pub isa: Isa,
    pub version: u32,
    /// Their addresses are offsets in `image`.
    pub symbols: Symbols,
    image: Box<[u8]>,
}

impl StoredObject {
    pub fn new(bytes: &[u8]) -> Result<Self> {
        let reader = Arc::new(Reader::from_copy(bytes));
        // SAFETY: the reader has its own copy.
        let (object, mut symbols) = (
            CodeObject::parse(unsafe { reader.bytes() })?,
            Symbols::default(),
        );
        let defined = object
            .symbols()
            .map(|definition| Ok(definition?.placed(0, PROGRAM, 0)));
        symbols.extend(object.names(), object.symbol_count(), defined)?;
        let (isa, version, image) = (object.isa, object.version, object.image()?);
        Ok(Self {
            reader,
            isa,
            version,
            symbols,
            image,
        })
    }

    /// It has its own copy of the bytes.
    pub fn reader(&self) -> &Arc<Reader> {
        &self.reader
    }

    pub fn kernel(&self, symbol: &Symbol) -> Option<KernelDescriptor> {
        let Origin::Loaded {
            kind: SymbolKind::Kernel,
            size,
            ..
        } = symbol.origin
        else {
            return None;
        };
        KernelDescriptor::read(self.version, &self.image[symbol.address as usize..], size)
    }
}
