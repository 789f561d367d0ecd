//! The card as a PCI function, served to QEMU by the vfio-user protocol.

use crate::physical::DOORBELL_BYTES;
use crate::{Card, Observer, Product, registers};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixListener;
use std::sync::atomic::Ordering::{Relaxed, Release};
use vfio_bindings::bindings::vfio::*;
use vfio_user::{DmaMapFlags, DmaUnmapFlags, IrqInfo, ServerBackend, ServerRegion, SparseArea};

const VRAM: u32 = VFIO_PCI_BAR0_REGION_INDEX;
const DOORBELLS: u32 = VFIO_PCI_BAR2_REGION_INDEX;
const REGISTERS: u32 = VFIO_PCI_BAR5_REGION_INDEX;
const CONFIG: u32 = VFIO_PCI_CONFIG_REGION_INDEX;

const CONFIG_BYTES: usize = 4096;
const AMD: u32 = 0x1002;
const BARS: usize = 0x10;
const EXPRESS: usize = 0x64;
const MSI: usize = 0xa0;

/// The configuration space. QEMU emulates the BARs and MSI over it, and passes every write on.
struct Config {
    bytes: [u8; CONFIG_BYTES],
    writable: [u8; CONFIG_BYTES],
}

impl Config {
    fn new(product: &Product) -> Config {
        let identity = u32::from(product.device_id) << 16 | AMD;
        let (prefetchable_64, gen4_x16) = (0xc, 0x104);
        // The offset of each dword, its value, and the bits that can be written.
        let words = [
            (0, identity, 0),
            // The command, and a status that says there are capabilities.
            (0x04, 0x10 << 16, 0x547),
            // A display controller of no standard kind.
            (0x08, 0x0380_0002, 0),
            (BARS, prefetchable_64, !0xf),
            (BARS + 4, 0, !0),
            (BARS + 8, prefetchable_64, !0xf),
            (BARS + 12, 0, !0),
            (BARS + 20, 0, !0xf),
            (0x2c, identity, 0),
            (0x34, EXPRESS as u32, 0),
            // An endpoint, version 2.
            (EXPRESS, 0x2_0010 | (MSI as u32) << 8, 0),
            (EXPRESS + 0x08, 0, 0xffff),
            (EXPRESS + 0x0c, gen4_x16, 0),
            (EXPRESS + 0x10, gen4_x16 << 16, 0xffff),
            // It completes atomics of 32 and 64 bits.
            (EXPRESS + 0x24, 0x180, 0),
            // It may request them too. With no root port above it, Linux takes the firmware's word.
            (EXPRESS + 0x28, 0x40, 0xffff),
            (EXPRESS + 0x2c, 0x1e, 0),
            // One vector, with a 64-bit address.
            (MSI, 0x80_0005, 0),
        ];
        let mut config = Config {
            bytes: [0; _],
            writable: [0; _],
        };
        for (offset, value, writable) in words {
            config.bytes[offset..][..4].copy_from_slice(&u32::to_le_bytes(value));
            config.writable[offset..][..4].copy_from_slice(&u32::to_le_bytes(writable));
        }
        config
    }

    fn write(&mut self, offset: usize, data: &[u8]) {
        let places = self.bytes.iter_mut().zip(self.writable).skip(offset);
        for ((byte, writable), new) in places.zip(data) {
            *byte = *byte & !writable | new & writable;
        }
    }

    fn bar(&self, index: u32, bytes: usize) -> u64 {
        let mut address = [0; 8];
        address[..bytes].copy_from_slice(&self.bytes[BARS + 4 * index as usize..][..bytes]);
        u64::from_le_bytes(address) & !0xf
    }
}

struct Function {
    card: &'static Card,
    config: Config,
}

fn dword(data: &[u8]) -> io::Result<u32> {
    let bytes = data.try_into().or(Err(ErrorKind::InvalidInput))?;
    Ok(u32::from_le_bytes(bytes))
}

impl Function {
    fn ring(&self, offset: u64, data: &[u8]) -> Option<()> {
        let Card {
            physical,
            scheduler,
            ..
        } = self.card;
        let value = match dword(data) {
            Ok(value) if self.card.acknowledge_interrupts(offset, value) => return Some(()),
            Ok(value) => value.into(),
            Err(_) => u64::from_le_bytes(data.try_into().ok()?),
        };
        physical.doorbells.word64(offset)?.store(value, Release);
        self.card.serve_doorbell(offset);
        self.card.serve_mes(offset, value);
        scheduler.expect_work();
        Some(())
    }
}

impl ServerBackend for Function {
    fn region_read(&mut self, region: u32, offset: u64, data: &mut [u8]) -> io::Result<()> {
        match region {
            CONFIG => {
                let rest = self.config.bytes.get(offset as usize..);
                let bytes = rest.and_then(|rest| rest.get(..data.len()));
                data.copy_from_slice(bytes.ok_or(ErrorKind::InvalidInput)?);
            }
            REGISTERS => {
                for (register, bytes) in (offset as u32 / 4..).zip(data.chunks_mut(4)) {
                    let value = self.card.read_register(register) >> (offset % 4 * 8);
                    bytes.copy_from_slice(&value.to_le_bytes()[..bytes.len()]);
                }
            }
            DOORBELLS => data.fill(0),
            VRAM => self.card.physical.vram_file.read_exact_at(data, offset)?,
            _ => return Err(ErrorKind::InvalidInput.into()),
        }
        Ok(())
    }

    fn region_write(&mut self, region: u32, offset: u64, data: &[u8]) -> io::Result<()> {
        let physical = &self.card.physical;
        match region {
            CONFIG => {
                self.config.write(offset as usize, data);
                let flush_page = self.config.bar(REGISTERS, 4) + registers::FLUSH_PAGE;
                physical.flush_page_at.store(flush_page, Relaxed);
                physical
                    .doorbells_at
                    .store(self.config.bar(DOORBELLS, 8), Relaxed);
            }
            REGISTERS => {
                for (register, bytes) in (offset as u32 / 4..).zip(data.chunks(4)) {
                    self.card.write_register(register, dword(bytes)?);
                }
            }
            DOORBELLS => self.ring(offset, data).ok_or(ErrorKind::InvalidInput)?,
            VRAM => physical.vram_file.write_all_at(data, offset)?,
            _ => return Err(ErrorKind::InvalidInput.into()),
        }
        Ok(())
    }

    /// What comes without a file is not the guest's memory, but a ROM or the like.
    fn dma_map(
        &mut self,
        _: DmaMapFlags,
        offset: u64,
        address: u64,
        size: u64,
        file: Option<File>,
    ) -> io::Result<()> {
        file.map_or(Ok(()), |file| {
            self.card.physical.attach(address, &file, offset, size)
        })
    }

    fn dma_unmap(&mut self, _: DmaUnmapFlags, address: u64, size: u64) -> io::Result<()> {
        self.card
            .physical
            .detach(address..address.saturating_add(size));
        Ok(())
    }

    fn reset(&mut self) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    fn set_irqs(
        &mut self,
        index: u32,
        _: u32,
        _: u32,
        _: u32,
        mut events: Vec<File>,
    ) -> io::Result<()> {
        if index == VFIO_PCI_MSI_IRQ_INDEX {
            *self.card.interrupts.msi.lock().unwrap() = events.pop();
        }
        Ok(())
    }
}

/// A card that waits for QEMU. Its memory and threads last as long as the process.
pub struct Server {
    server: vfio_user::Server,
    function: Function,
}

impl Server {
    pub fn new(
        listener: UnixListener,
        product: Product,
        observer: Box<dyn Observer>,
    ) -> io::Result<Server> {
        let card = Box::leak(Box::new(Card::new(product, observer)?));
        let vram = &card.physical.vram_file;
        let vram_bar = vram.metadata()?.len();
        let region = |index| {
            let size = match index {
                VRAM => vram_bar,
                DOORBELLS => DOORBELL_BYTES,
                REGISTERS => product.layout.register_bytes,
                CONFIG => CONFIG_BYTES as u64,
                _ => 0,
            };
            let access = VFIO_REGION_INFO_FLAG_READ | VFIO_REGION_INFO_FLAG_WRITE;
            let mapped =
                (index == VRAM).then_some(vfio_region_sparse_mmap_area { offset: 0, size });
            ServerRegion {
                region_info: vfio_region_info {
                    argsz: size_of::<vfio_region_info>() as u32,
                    flags: if size == 0 { 0 } else { access }
                        | mapped.map_or(0, |_| VFIO_REGION_INFO_FLAG_MMAP),
                    index,
                    size,
                    ..Default::default()
                },
                sparse_areas: mapped.map(|area| SparseArea { area }).into_iter().collect(),
                mmap_fd: mapped.map(|_| vram.as_raw_fd()),
            }
        };
        let irq = |index| IrqInfo {
            index,
            flags: VFIO_IRQ_INFO_EVENTFD,
            count: (index == VFIO_PCI_MSI_IRQ_INDEX).into(),
        };
        let irqs = (0..VFIO_PCI_NUM_IRQS).map(irq).collect();
        let regions = (0..VFIO_PCI_NUM_REGIONS).map(region).collect();
        Ok(Server {
            server: vfio_user::Server::from_owned_fd(listener.into(), false, irqs, regions),
            function: Function {
                card,
                config: Config::new(&product),
            },
        })
    }

    /// Serves one connection, until it closes.
    pub fn run(mut self) -> io::Result<()> {
        self.server
            .run(&mut self.function)
            .map_err(io::Error::other)
    }
}
