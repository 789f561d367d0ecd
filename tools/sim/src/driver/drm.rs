//! The ioctls of a render node.

use super::gem::Client;
use super::ioctl::Call;
use super::{Device, Outcome, Process, refuse, require, user_array};
use crate::host;
use libc::{EINVAL, ENODEV};
use rocr_uapi::drm::{AmdgpuInfo, DeviceInfo, GetClient, IDS_FLAGS_FUSION, Version, info};
use zerocopy::IntoBytes;

const UNSIMULATED: [(u8, &str); 2] = [(0x0c, "GET_CAP"), (0x42, "AMDGPU_CTX")];

/// The register that describes how images are tiled.
const GB_ADDR_CONFIG: u32 = 0x263e;

impl Device {
    pub(super) fn address_config(&self) -> u32 {
        match self.gpu.major() {
            9 => 0x2a11_4042,
            10 => 0x0000_0444,
            11 => 0x0000_0545,
            _ => 0x0820_0545,
        }
    }

    fn info(&self) -> DeviceInfo {
        let gpu = &self.gpu;
        DeviceInfo {
            device_id: gpu.device_id,
            family: gpu.family,
            external_rev: gpu.external_revision,
            num_shader_engines: gpu.shader_engines / gpu.xccs,
            num_shader_arrays_per_engine: gpu.arrays_per_engine,
            gpu_counter_freq: kfdsim_gpu::CLOCK_KHZ,
            max_engine_clock: u64::from(gpu.clock_mhz) * 1000,
            cu_active_number: gpu.compute_units,
            ids_flags: if gpu.apu != 0 { IDS_FLAGS_FUSION } else { 0 },
            virtual_address_offset: 0x1_0000,
            virtual_address_max: 1 << 47,
            virtual_address_alignment: 4096,
            pte_fragment_size: 2 << 20,
            gart_page_size: 4096,
            wave_front_size: if gpu.major() == 9 { 64 } else { 32 },
            high_va_offset: 0xffff_8000_0000_0000,
            high_va_max: 0xffff_ffff_ffbf_0000,
            ..DeviceInfo::default()
        }
    }
}

/// Copies as much of `answer` as fits.
fn reply(address: u64, room: u64, answer: &[u8]) -> Outcome {
    let length = answer.len().min(room as usize);
    // SAFETY: the caller of the ioctl gave `room` bytes at `address`.
    unsafe { user_array(address, length) }?.copy_from_slice(&answer[..length]);
    Ok(())
}

fn version(arguments: &mut Version) -> Outcome {
    (arguments.major, arguments.minor, arguments.patch_level) = (3, 64, 0);
    let texts = [
        (arguments.name, &mut arguments.name_len, "amdgpu"),
        (arguments.date, &mut arguments.date_len, "0"),
        (arguments.desc, &mut arguments.desc_len, "AMD GPU"),
    ];
    for (address, length, text) in texts {
        if address != 0 {
            reply(address, *length, text.as_bytes())?;
        }
        *length = text.len() as u64;
    }
    Ok(())
}

impl Process {
    pub(super) fn render_device(&self, minor: u32) -> Outcome<&Device> {
        let found = self
            .devices
            .iter()
            .find(|device| device.gpu.render_minor == minor);
        found.ok_or(refuse(ENODEV, "no GPU has this render node"))
    }

    pub(super) fn drm_ioctl(&'static self, minor: u32, identity: u64, call: Call) -> Outcome {
        let device = self.render_device(minor)?;
        super::power::wake(minor);
        let client = |arguments: &mut GetClient| {
            require(arguments.idx == 0, EINVAL, "only client 0 can be asked for")?;
            *arguments = GetClient {
                pid: self.pid.into(),
                ..GetClient::default()
            };
            Ok(())
        };
        let gem = Client {
            process: self,
            device,
            identity,
        };
        self.serve(call, version)
            .or_else(|| self.serve(call, |arguments| gem.create(arguments)))
            .or_else(|| self.serve(call, |arguments| gem.import(arguments)))
            .or_else(|| self.serve(call, |arguments| gem.export(arguments)))
            .or_else(|| self.serve(call, |arguments| gem.close(arguments)))
            .or_else(|| self.serve(call, |arguments| gem.mmap_offset(arguments)))
            .or_else(|| self.serve(call, |arguments| gem.metadata(arguments)))
            .or_else(|| self.serve(call, |arguments| gem.operate(arguments)))
            .or_else(|| self.serve(call, |arguments| gem.change_mapping(arguments)))
            .or_else(|| self.serve(call, client))
            .or_else(|| self.serve(call, |arguments| self.amdgpu_info(device, arguments)))
            .unwrap_or_else(|| {
                let command = call.command();
                let name = UNSIMULATED
                    .iter()
                    .find(|entry| entry.0 == command)
                    .map_or("of unknown name", |entry| entry.1);
                self.unsimulated(&format!("DRM ioctl {name} ({command:#04x})"), EINVAL)
            })
    }

    fn amdgpu_info(&self, device: &Device, arguments: &mut AmdgpuInfo) -> Outcome {
        require(
            arguments.return_size != 0 && arguments.return_pointer != 0,
            EINVAL,
            "there is no room for an answer",
        )?;
        let answer = |bytes: &[u8]| {
            reply(
                arguments.return_pointer,
                arguments.return_size.into(),
                bytes,
            )
        };
        match (arguments.query, arguments.arguments) {
            (info::ACCEL_WORKING, _) => answer(1u32.as_bytes()),
            // The blocks are graphics, compute and SDMA. No video block is simulated.
            (info::HW_IP_COUNT, [block, ..]) => {
                let gpu = &device.gpu;
                let counts = [
                    u32::from(gpu.major() >= 10),
                    gpu.xccs,
                    gpu.sdma_engines + gpu.xgmi_engines,
                ];
                answer(counts.get(block as usize).unwrap_or(&0).as_bytes())
            }
            (info::HW_IP_INFO, [0..=2, 0, ..]) => {
                let (major, minor) = (device.gpu.major(), device.gpu.version / 100 % 100);
                // The version, no capabilities, the alignments of commands, one ring, and the version again.
                answer([major, minor, 0, 0, 256, 256, 1, major << 16 | minor << 8].as_bytes())
            }
            (info::TIMESTAMP, _) => answer(host::gpu_clock(device.index).as_bytes()),
            (info::VRAM_USAGE, _) => answer(self.budget.usage(device.index).bytes.as_bytes()),
            (info::DEV_INFO, _) => answer(device.info().as_bytes()),
            (info::READ_MMR_REG, [GB_ADDR_CONFIG, 1, ..]) => {
                answer(device.address_config().as_bytes())
            }
            (info::READ_MMR_REG, [register, ..]) => {
                self.unsimulated(&format!("GPU register {register:#x}"), EINVAL)
            }
            (query, _) => self.unsimulated(&format!("AMDGPU_INFO query {query:#x}"), EINVAL),
        }
    }
}
