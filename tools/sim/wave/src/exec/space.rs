//! Address spaces: where in host memory each lane's address leads.

use super::Tlb;
use super::transfer::Lanes;
use crate::simd::{lanes_of, vectorised};
use crate::{Access, Cause, Mapping};

pub type Addresses = [u64; 64];

pub enum Space {
    Global,
    Lds,
    Private,
    /// Global, but for the two apertures.
    Flat,
    /// An address is an index in its high half and an offset in its low half.
    Buffer(Buffer),
}

/// A buffer descriptor, with the scalar offset added to its base.
pub struct Buffer {
    pub base: u64,
    stride: u64,
    records: u64,
    /// The bytes per element, and the records whose elements are interleaved.
    swizzle: Option<(u64, u64)>,
    adds_lane: bool,
    check: RangeCheck,
}

enum RangeCheck {
    None,
    Offset,
    Index,
    IndexAndStride,
    NotEmpty,
}

impl Buffer {
    pub fn new(words: [u32; 4], offset: u64, indexed: bool, major: u32) -> Self {
        let stride = u64::from(words[1] >> 16 & 0x3fff);
        let element = match major {
            ..=10 => (words[1] >> 31 != 0).then_some(4),
            _ => (words[1] >> 30 != 0).then_some(2 << (words[1] >> 30)),
        };
        let adds_lane = words[3] & 1 << 23 != 0;
        let check = match (major, words[3] >> 28 & 3) {
            (9, _) if adds_lane && !indexed => RangeCheck::None,
            (9, _) if indexed && stride != 0 => RangeCheck::Index,
            (9, _) => RangeCheck::Offset,
            (_, 1) => RangeCheck::Index,
            (_, 2) => RangeCheck::NotEmpty,
            (_, 3) if element.is_none() || stride == 0 => RangeCheck::Offset,
            _ => RangeCheck::IndexAndStride,
        };
        Self {
            base: (u64::from(words[0]) | u64::from(words[1] & 0xffff) << 32) + offset,
            stride,
            // The scalar offset counts against the size of a raw buffer.
            records: u64::from(words[2]).saturating_sub(if matches!(check, RangeCheck::Offset) {
                offset
            } else {
                0
            }),
            swizzle: element.map(|element| (element, 8 << (words[3] >> 21 & 3))),
            adds_lane,
            check,
        }
    }

    /// As scalar loads see it.
    pub fn bytes(&self) -> u64 {
        self.records * self.stride.max(1)
    }

    /// The address of a formatted element, unless it is out of range.
    pub fn record(&self, index: u64, offset: u64) -> Option<u64> {
        self.in_range(index, offset)
            .then(|| self.base + index * self.stride + offset)
    }

    /// The address of `bytes` bytes that are all in range, unless the buffer is swizzled as scratch is.
    pub fn plain_address(&self, address: u64, bytes: u64) -> Option<u64> {
        let (index, offset) = (address >> 32, u64::from(address as u32));
        let is_plain = self.swizzle.is_none() && !self.adds_lane;
        (is_plain && self.in_range(index, offset + bytes - 1))
            .then(|| self.base.wrapping_add(index * self.stride + offset))
    }

    fn in_range(&self, index: u64, offset: u64) -> bool {
        match self.check {
            RangeCheck::None => true,
            RangeCheck::Offset => offset < self.records,
            RangeCheck::Index => index < self.records,
            RangeCheck::IndexAndStride => index < self.records && offset < self.stride,
            RangeCheck::NotEmpty => self.records != 0,
        }
    }
}

/// What the address spaces of one wave are made of.
pub struct Memories<'a, 'm> {
    pub tlb: &'a mut Tlb<'m>,
    pub lds: &'a mut [u64],
    pub located: &'a mut Located,
    pub lanes: usize,
    pub flat_scratch: u64,
    pub shared_aperture: u64,
    pub private_aperture: u64,
}

enum Found {
    Host(*mut u8),
    /// Reads give zero, and writes are dropped.
    OutOfRange,
    /// The bytes are not together, and must be accessed in smaller pieces.
    Scattered,
}

/// The lanes that are in range, and their host addresses.
#[repr(C)]
pub struct Located {
    pub hosts: [*mut u8; 64],
    pub mask: u64,
}

/// One contiguous piece of what each lane accesses.
#[derive(Clone, Copy)]
pub struct Piece {
    pub offset: usize,
    pub bytes: usize,
    pub access: Access,
}

impl Memories<'_, '_> {
    /// Fills `located` with those of `lanes` that are in range. `false` asks for smaller pieces; a
    /// byte is never split.
    #[inline(always)]
    pub fn locate(&mut self, lanes: &Lanes, piece: Piece) -> Result<bool, Cause> {
        self.located.mask = lanes.mask;
        let first = lanes.addresses[lanes.mask.trailing_zeros() as usize % 64];
        if let Some(window) = self.window(lanes.space, first, piece.access)
            && self
                .located
                .fill_from(window, lanes.addresses, piece, self.lanes)
        {
            return Ok(true);
        }
        self.locate_each(lanes, piece)
    }

    #[inline(never)]
    fn locate_each(&mut self, lanes: &Lanes, piece: Piece) -> Result<bool, Cause> {
        let Lanes {
            mask,
            space,
            addresses,
        } = *lanes;
        // Registers are spilled at one address in every lane, which makes them neighbours in memory.
        let first = addresses[mask.trailing_zeros() as usize % 64];
        if self.interleaves_dwords(space, first)
            && lanes_of(mask).all(|lane| addresses[lane] == first)
            && self.locate_neighbours(space, first, piece)
        {
            return Ok(true);
        }
        for lane in lanes_of(mask) {
            match self.find(space, lane, addresses[lane], piece)? {
                Found::Host(host) => self.located.hosts[lane] = host,
                Found::OutOfRange => self.located.mask &= !(1 << lane),
                Found::Scattered => return Ok(false),
            }
        }
        Ok(true)
    }

    fn interleaves_dwords(&self, space: &Space, address: u64) -> bool {
        match space {
            Space::Private => true,
            Space::Flat => address >> 32 == self.private_aperture >> 32,
            Space::Buffer(buffer) => {
                buffer.adds_lane
                    && address >> 32 == 0
                    && buffer.swizzle == Some((4, self.lanes as u64))
            }
            Space::Global | Space::Lds => false,
        }
    }

    /// Succeeds if the first and last lanes, and so all between, are in range and in one mapping.
    fn locate_neighbours(&mut self, space: &Space, address: u64, piece: Piece) -> bool {
        let last = self.lanes - 1;
        let ends = [0, last].map(|lane| self.find(space, lane, address, piece));
        let [Ok(Found::Host(low)), Ok(Found::Host(high))] = ends else {
            return false;
        };
        vectorised(self.lanes, &mut self.located.hosts, move |hosts, lane| {
            hosts[lane] = low.wrapping_add(4 * lane)
        });
        self.located.hosts[last] == high
    }

    #[inline(always)]
    fn find(
        &mut self,
        space: &Space,
        lane: usize,
        address: u64,
        piece: Piece,
    ) -> Result<Found, Cause> {
        let within =
            |aperture: u64| matches!(space, Space::Flat) && address >> 32 == aperture >> 32;
        match space {
            Space::Lds => Ok(self.shared(address, piece)),
            Space::Private => self.private(lane, address, piece),
            Space::Buffer(buffer) => self.buffer(buffer, lane, address, piece),
            _ if within(self.shared_aperture) => Ok(self.shared(address, piece)),
            _ if within(self.private_aperture) => self.private(lane, address, piece),
            _ => self.global(address.wrapping_add(piece.offset as u64), piece),
        }
    }

    /// Plain memory around one lane's address, which usually holds the other lanes' too.
    #[inline(always)]
    fn window(&mut self, space: &Space, address: u64, access: Access) -> Option<Mapping> {
        let mut lds = |start| Mapping {
            start,
            len: size_of_val(self.lds) as u64,
            host: self.lds.as_mut_ptr().cast(),
        };
        match space {
            Space::Lds => Some(lds(0)),
            Space::Flat if address >> 32 == self.shared_aperture >> 32 => {
                Some(lds(self.shared_aperture))
            }
            Space::Global | Space::Flat => self.tlb.cached(address, access),
            Space::Buffer(
                buffer @ Buffer {
                    swizzle: None,
                    adds_lane: false,
                    check: RangeCheck::Offset,
                    ..
                },
            ) => {
                let mapping = self.tlb.cached(buffer.base, access)?;
                let skipped = buffer.base - mapping.start;
                Some(Mapping {
                    start: 0,
                    len: buffer.records.min(mapping.len - skipped),
                    host: mapping.host.wrapping_add(skipped as usize),
                })
            }
            _ => None,
        }
    }

    #[inline(always)]
    fn global(&mut self, address: u64, piece: Piece) -> Result<Found, Cause> {
        Ok(self
            .tlb
            .host(address, piece.bytes, piece.access)?
            .map_or(Found::Scattered, Found::Host))
    }

    #[inline(always)]
    fn shared(&mut self, address: u64, piece: Piece) -> Found {
        let (offset, size) = (
            address as u32 as usize + piece.offset,
            size_of_val(self.lds),
        );
        if offset + piece.bytes <= size {
            Found::Host(self.lds.as_mut_ptr().cast::<u8>().wrapping_add(offset))
        } else if offset < size {
            Found::Scattered
        } else {
            Found::OutOfRange
        }
    }

    /// The lanes of a wave are interleaved dword by dword.
    #[inline(always)]
    fn private(&mut self, lane: usize, address: u64, piece: Piece) -> Result<Found, Cause> {
        let offset = u64::from((address as u32).wrapping_add(piece.offset as u32));
        if offset % 4 + piece.bytes as u64 > 4 {
            return Ok(Found::Scattered);
        }
        let interleaved = (offset & !3) * self.lanes as u64 + 4 * lane as u64 + offset % 4;
        self.global(self.flat_scratch.wrapping_add(interleaved), piece)
    }

    #[inline(always)]
    fn buffer(
        &mut self,
        buffer: &Buffer,
        lane: usize,
        address: u64,
        piece: Piece,
    ) -> Result<Found, Cause> {
        let index = (address >> 32) + if buffer.adds_lane { lane as u64 } else { 0 };
        let (offset, bytes) = (
            u64::from(address as u32) + piece.offset as u64,
            piece.bytes as u64,
        );
        if !buffer.in_range(index, offset + bytes - 1) {
            // Each dword has its own check.
            return Ok(if bytes > 4 && buffer.in_range(index, offset) {
                Found::Scattered
            } else {
                Found::OutOfRange
            });
        }
        let position = match buffer.swizzle {
            None => index * buffer.stride + offset,
            Some((element, _)) if (offset & (element - 1)) + bytes > element => {
                return Ok(Found::Scattered);
            }
            Some((element, records)) => {
                let (record, byte) = (index & (records - 1), offset & (element - 1));
                (index - record) * buffer.stride
                    + (offset - byte) * records
                    + record * element
                    + byte
            }
        };
        self.global(buffer.base.wrapping_add(position), piece)
    }
}

impl Located {
    /// Succeeds if every lane's piece lies within `window`.
    #[inline(always)]
    fn fill_from(
        &mut self,
        window: Mapping,
        addresses: &Addresses,
        piece: Piece,
        lanes: usize,
    ) -> bool {
        let Some(last) = window.len.checked_sub((piece.offset + piece.bytes) as u64) else {
            return false;
        };
        let (mask, host) = (self.mask, window.host.wrapping_add(piece.offset));
        // With `last` below 2^63, an offset is outside if it or its distance from `last` is negative.
        let outside = move |lane: usize| {
            let offset = addresses[lane].wrapping_sub(window.start);
            offset | last.wrapping_sub(offset)
        };
        let mut signs = 0;
        vectorised(lanes, &mut self.hosts, move |hosts, lane| {
            hosts[lane] = host.wrapping_add(addresses[lane].wrapping_sub(window.start) as usize);
        });
        if mask == u64::MAX >> (64 - lanes) {
            vectorised(lanes, &mut signs, move |signs, lane| {
                *signs |= outside(lane)
            });
        } else {
            vectorised(lanes, &mut signs, move |signs, lane| {
                *signs |= outside(lane) & mask << (63 - lane)
            });
        }
        (signs | last) >> 63 == 0
    }
}
