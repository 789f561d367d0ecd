//! Turning the kernel's nodes into agents, as the variables ask.

use std::sync::OnceLock;

use super::{Agent, Gpu, Machine};
use crate::config::{self, Config};
use crate::gpu::{Isa, Processor, SramEcc, Version};
use crate::thunk::uapi::kfd::Capability;
use crate::thunk::{self, Device, Driver, Node, NodeProperties};

/// Doorbells that take a 64-bit index.
const DOORBELL_TYPE: u32 = 2;

pub(super) fn gpu_uuid(properties: &NodeProperties) -> String {
    match properties.unique_id {
        0 => "GPU-XX".to_owned(),
        id => format!("GPU-{id:016x}"),
    }
}

/// The processor that the GPU is, and the one that it is presented as.
fn identify(node: &Node, config: &Config) -> Result<[&'static Processor; 2], String> {
    let real = Version::from_sysfs(node.properties.gfx_target_version);
    let for_node = config
        .node_overrides
        .iter()
        .find(|(id, _)| *id == node.id)
        .map(|(_, version)| version);
    let wanted = for_node.unwrap_or(&config.gfx_override).0.filter(|wanted| {
        if wanted.0 != real.0 {
            log::warn!(
                "HSA_OVERRIDE_GFX_VERSION is not applied to node {}: {wanted} code would hang a {real}",
                node.id
            );
        }
        wanted.0 == real.0
    });
    let version = wanted.unwrap_or(real);
    let presented = Processor::by_version(version)
        .filter(|_| {
            node.properties
                .capability_field(Capability::DOORBELL_TYPE_MASK)
                == DOORBELL_TYPE
        })
        .ok_or_else(|| match wanted {
            Some(_) => format!("HSA_OVERRIDE_GFX_VERSION names {version}, which is not supported"),
            None => format!(
                "{version} is not supported; this runtime drives {}",
                Processor::span()
            ),
        })?;
    // An override is also how a chip that is newer than this runtime gets used.
    Ok([Processor::by_version(real).unwrap_or(presented), presented])
}

fn describe_gpu(
    driver: &Driver,
    device: &'static Device,
    config: &Config,
    xnack: bool,
) -> Result<Gpu, String> {
    let node = driver.node_of(device);
    let [chip, presented] = identify(node, config)?;
    let revision = (node.properties).capability_field(Capability::ASIC_REVISION_MASK);
    if revision < chip.traits.first_revision {
        let name = chip.name;
        return Err(format!(
            "revision {revision} of {name} runs {name} code wrongly, and is not supported"
        ));
    }
    let misreported = !driver.is_at_least(4);
    if misreported
        && chip.traits.sramecc == SramEcc::UnknownIfMisreported
        && !config.ignore_sramecc_misreport
    {
        return Err(
            "this kernel misreports its SRAM ECC; HSA_IGNORE_SRAMECC_MISREPORT=1 keeps it"
                .to_owned(),
        );
    }
    let reported = node.properties.has(Capability::SRAM_EDC)
        || (misreported && chip.traits.sramecc == SramEcc::OnIfMisreported);
    Ok(Gpu {
        device,
        chip,
        isa: Isa::new(
            presented,
            config.sramecc.unwrap_or(reported).into(),
            xnack.into(),
        ),
        cu_mask: None,
        coherent: false.into(),
        clock: Default::default(),
        halted: false.into(),
    })
}

fn visible_devices(driver: &'static Driver, config: &Config) -> Vec<&'static Device> {
    let devices = driver.devices();
    let Some(list) = &config.visible_devices else {
        return devices.iter().collect();
    };
    let uuids: Vec<_> = devices
        .iter()
        .map(|device| gpu_uuid(&driver.node_of(device).properties))
        .collect();
    let selected = config::visible_gpus(&list.0, &uuids);
    config::check_clients_masks(selected.len(), uuids.len());
    selected.into_iter().map(|index| &devices[index]).collect()
}

impl Machine {
    /// # Safety
    /// The result must not be changed, since the code and packets that each GPU gets follow from it.
    /// Its agents may be given only to parts that were built on it.
    pub unsafe fn discover(driver: &'static Driver, config: Config) -> thunk::Result<Self> {
        for (id, _) in &config.node_overrides {
            if !driver.nodes().get(*id as usize).is_some_and(Node::is_gpu) {
                log::warn!(
                    "HSA_OVERRIDE_GFX_VERSION_{id} is ignored: node {id} is not a GPU (CPUs count too)"
                );
            }
        }
        let refused = driver.acquire_all()?;
        let xnack = driver.xnack_mode(config.xnack);
        let mut gpus: Vec<Gpu> = Vec::new();
        for device in visible_devices(driver, &config) {
            let described = match refused.iter().find(|it| it.0.gpu_id == device.gpu_id) {
                Some((_, error)) => Err(error.to_string()),
                None => describe_gpu(driver, device, &config, xnack),
            };
            match described {
                Ok(gpu) => gpus.push(gpu),
                Err(reason) => log::warn!(
                    "skipping the GPU of node {}: {reason}",
                    driver.node_of(device).id
                ),
            }
        }
        if let Some(list) = &config.cu_mask {
            let most = gpus
                .iter()
                .map(|gpu| driver.node_of(gpu.device).properties.compute_units())
                .max();
            for (index, mask) in config::cu_masks(&list.0, gpus.len() as u32, most.unwrap_or(0)) {
                gpus[index].cu_mask = Some(mask);
            }
        }
        let visible_gpus = gpus.iter().map(|gpu| gpu.device.index).collect();
        let cpus = driver
            .nodes()
            .iter()
            .filter(|node| node.is_cpu())
            .map(|node| (node, None));
        let agents = cpus
            .chain(
                gpus.into_iter()
                    .map(|gpu| (driver.node_of(gpu.device), Some(gpu))),
            )
            .enumerate()
            .map(|(index, (node, gpu))| Agent {
                index,
                node,
                gpu,
                product_name: OnceLock::new(),
            })
            .collect();
        Ok(Self {
            driver,
            config,
            agents,
            visible_gpus,
            xnack,
        })
    }
}
