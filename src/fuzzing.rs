//! What the fuzz targets run: each parser of untrusted input, with what must hold of its result.

use crate::code_object::{CodeObject, KernelDescriptor, SymbolKind};
use crate::config::{self, Config, REFERENCE};
use crate::gpu::{Processor, Version};
use crate::loader::Symbols;
use crate::scratch::Geometry;
use crate::thunk::context_save::Layout;
use crate::thunk::{Cache, Link, NodeProperties};

pub fn code_object(file: &[u8]) {
    let Ok(mut object) = CodeObject::parse(file) else {
        return;
    };
    for _ in 0..2 {
        let (mut symbols, agent) = (Symbols::default(), Default::default());
        let placed = object
            .symbols()
            .map(|definition| Ok(definition?.placed(0, agent, 0)));
        let _ = symbols.extend(object.names(), object.symbol_count(), placed);
        for (index, symbol) in symbols.all().iter().enumerate() {
            assert_eq!(symbols.find(symbols.name(symbol), agent), Some(index));
        }
        for kernel in object
            .symbols()
            .flatten()
            .filter(|symbol| matches!(symbol.kind, SymbolKind::Kernel))
        {
            assert!(kernel.offset + KernelDescriptor::bytes(object.version) <= object.image_size);
        }
        object.ignore_symtab();
    }
    // A larger image needs as much VRAM before it is made.
    if object.image_size < 1 << 24 {
        let _ = object.relocate(&mut object.image().unwrap(), 1 << 40, |name| {
            name.first().map(|byte| (*byte).into())
        });
    }
}

/// A node that passes its check gives sizes that can be allocated.
pub fn sysfs(text: &[u8]) {
    let text = String::from_utf8_lossy(text);
    let (properties, _, _) = (
        NodeProperties::parse(&text),
        Link::parse(&text),
        Cache::parse(&text),
    );
    let chip = Processor::by_version(Version::from_sysfs(properties.gfx_target_version));
    let Some(chip) = chip.filter(|_| properties.check().is_ok()) else {
        return;
    };
    for layout in Layout::candidates(&properties) {
        assert!((1..1 << 48).contains(&layout.total()));
    }
    let geometry = Geometry::new(chip.traits, &properties);
    assert!(geometry.pool_bytes(2048, 128) <= geometry.most_bytes());
    let demand = geometry.demand(4096, [1 << 20, 1, 1], [256, 1, 1], 64);
    let sizes = Vec::from_iter(geometry.reduced_sizes(demand, demand.dispatch_bytes));
    assert!(sizes.is_sorted_by(|larger, smaller| larger > smaller));
    for bytes in sizes {
        geometry.registers(1 << 40, bytes, demand.wave_bytes);
    }
}

/// The first line is a name, and the rest a value that every variable is given.
pub fn variables(text: &[u8]) {
    let text = String::from_utf8_lossy(text).replace('\0', "");
    let (name, value) = text.split_once('\n').unwrap_or(("", &text));
    let mut config = Config::default();
    REFERENCE
        .iter()
        .map(|row| row[0])
        .chain([name])
        .for_each(|name| config.set(name, value));
    assert!((1..=128).contains(&config.queues_max()));
    let uuids = ["GPU-ab12000000000000", "GPU-ab34000000000000", "GPU-XX"].map(String::from);
    let selected = config::visible_gpus(value, &uuids);
    assert!(
        selected
            .iter()
            .enumerate()
            .all(|(place, gpu)| *gpu < uuids.len() && !selected[..place].contains(gpu))
    );
    for (gpu, mask) in config::cu_masks(value, 3, 304) {
        assert!(gpu < 3 && mask.iter().any(|word| *word != 0));
    }
    let _ = crate::loader::LoadOptions::parse([value, name]);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    fn corrupted(sample: &'static [u8]) -> impl Strategy<Value = Vec<u8>> {
        let byte = prop_oneof![any::<u8>(), b'0'..=b'9'];
        prop::collection::vec((0..sample.len(), byte), 0..12).prop_map(|changes| {
            let mut bytes = sample.to_vec();
            changes
                .into_iter()
                .for_each(|(place, byte)| bytes[place] = byte);
            bytes
        })
    }

    proptest! {
        #![proptest_config(proptest::test_runner::Config { cases: 2000, ..crate::seeded_cases() })]

        #[test]
        fn corrupt_code_objects(file in corrupted(include_bytes!("gpu/code/kernels.gfx9-4-generic.hsaco"))) {
            super::code_object(&file);
        }

        #[test]
        fn corrupt_properties(text in corrupted(include_bytes!("../checks/fuzz/seeds/sysfs/properties"))) {
            super::sysfs(&text);
        }

        #[test]
        fn corrupt_values(text in corrupted(include_bytes!("../checks/fuzz/seeds/variables/cu-mask"))) {
            super::variables(&text);
        }
    }
}
