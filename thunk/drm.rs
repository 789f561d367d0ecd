//! What only the render node and libdrm's table of names know about a GPU.

use zerocopy::{FromBytes, IntoBytes};

use super::uapi::drm::{AmdgpuInfo, DeviceInfo, IDS_FLAGS_FUSION, info};
use super::{Device, Result, cpu};

const NAME_TABLES: [&str; 2] = [
    "/usr/share/libdrm/amdgpu.ids",
    "/opt/amdgpu/share/libdrm/amdgpu.ids",
];
const UNLISTED_NAME: &str = "AMD Radeon Graphics";

impl Device {
    fn query<T: FromBytes + IntoBytes>(&self, query: u32) -> Result<T> {
        let mut reply = T::new_zeroed();
        // SAFETY: the kernel writes at most the given size, to `reply`.
        unsafe {
            self.render.call_with_addresses(AmdgpuInfo {
                return_pointer: reply.as_mut_bytes().as_mut_ptr() as u64,
                return_size: size_of::<T>() as u32,
                query,
                arguments: [0; 4],
            })
        }?;
        Ok(reply)
    }

    pub fn info(&self) -> Result<&DeviceInfo> {
        self.info.get_or_try_init(|| self.query(info::DEV_INFO))
    }

    /// By all processes. Unlike KFD's own count, it includes migrated pages.
    pub fn vram_in_use(&self) -> Result<u64> {
        self.query(info::VRAM_USAGE)
    }

    /// Whether the GPU shares a package and its memory with the CPU.
    pub fn is_apu(&self) -> Result<bool> {
        Ok(self.info()?.ids_flags & IDS_FLAGS_FUSION != 0)
    }

    /// The name on the box, such as "AMD Instinct MI300X".
    pub fn marketing_name(&self) -> Result<String> {
        let info = self.info()?;
        let mut tables = NAME_TABLES
            .iter()
            .filter_map(|path| std::fs::read_to_string(path).ok());
        let name = tables
            .find_map(|table| find_name(&table, info.device_id, info.pci_rev).map(String::from));
        let of_apu = self.is_apu()?;
        let name = name.or_else(|| {
            of_apu
                .then(|| cpu::model_name(None))?
                .map(|cpu| apu_name(&cpu))
        });
        Ok(name.unwrap_or_else(|| UNLISTED_NAME.to_owned()))
    }
}

/// An APU that the table lacks goes by the graphics part of its processor's name.
fn apu_name(cpu: &str) -> String {
    cpu.find("Radeon").map_or_else(
        || cpu.to_owned(),
        |at| format!("AMD {}", cpu[at..].trim_end()),
    )
}

/// Looks a GPU up in lines of the form `device id, revision, name`, with hexadecimal numbers.
fn find_name(table: &str, device_id: u32, revision: u32) -> Option<&str> {
    let is = |field: &str, wanted| u32::from_str_radix(field.trim_ascii(), 16) == Ok(wanted);
    table.lines().find_map(|line| {
        let mut fields = line.splitn(3, ',');
        (is(fields.next()?, device_id) && is(fields.next()?, revision))
            .then(|| fields.next())?
            .map(str::trim)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_needs_both_its_device_and_its_revision() {
        let table = "# comment\n1.0.0\n1A2B,\t00,\tFirst\n1A2B,\tC1,\tSecond, revised\r\n";
        assert_eq!(
            super::find_name(table, 0x1a2b, 0xc1),
            Some("Second, revised")
        );
        assert_eq!(super::find_name(table, 0x1a2b, 0x01), None);
    }
}
