//! The open driver and its nodes.

use rocr_runner::case::skip;

use crate::*;

#[derive(Clone, Copy)]
pub struct Node {
    pub id: u32,
    pub properties: HsaNodeProperties,
}

/// One open of the driver, on a machine that has a GPU.
pub struct Kfd {
    pub nodes: Vec<Node>,
    /// The one under test comes first.
    pub gpus: Vec<Node>,
    pub gpu: Node,
    pub cpu: Node,
}

impl Kfd {
    pub fn open() -> Self {
        // SAFETY: `get` passes valid pointers.
        let nodes: Vec<Node> = unsafe {
            hsaKmtOpenKFD().check();
            let node = |id| Node {
                id,
                properties: get(|it| hsaKmtGetNodeProperties(id, it)),
            };
            (0..get(|it| hsaKmtAcquireSystemProperties(it)).NumNodes)
                .map(node)
                .collect()
        };
        let mut gpus: Vec<_> = nodes.iter().copied().filter(Node::is_gpu).collect();
        gpus.sort_by_key(|gpu| Some(gpu.id) != rocr_runner::chosen_node());
        Self {
            gpu: *gpus.first().expect("the library finds no GPU"),
            cpu: *nodes
                .iter()
                .find(|node| node.properties.NumCPUCores > 0)
                .expect("there is no CPU"),
            nodes,
            gpus,
        }
    }

    /// Skips the case on a kernel whose interface is older than 1.`minor`.
    pub fn since(minor: u32) -> Self {
        let kfd = Self::open();
        // SAFETY: `get` passes a valid pointer.
        if get(|it| unsafe { hsaKmtGetVersion(it) }).KernelInterfaceMinorVersion < minor {
            skip(&format!(
                "needs version 1.{minor} of the kernel's interface"
            ));
        }
        kfd
    }
}

impl Drop for Kfd {
    fn drop(&mut self) {
        // SAFETY: this undoes `open`.
        unsafe {
            hsaKmtReleaseSystemProperties().check();
            hsaKmtCloseKFD().check();
        }
    }
}

impl Node {
    pub fn is_gpu(&self) -> bool {
        self.properties.NumFComputeCores > 0
    }

    /// The gfx version: major, minor and stepping.
    pub fn version(&self) -> [u32; 3] {
        [
            HSA_ENGINE_ID::Major,
            HSA_ENGINE_ID::Minor,
            HSA_ENGINE_ID::Stepping,
        ]
        .map(|field| self.properties.EngineId.get(field))
    }

    pub fn major(&self) -> u32 {
        self.version()[0]
    }

    pub fn compute_units(&self) -> u32 {
        self.properties.NumFComputeCores / self.properties.NumSIMDPerCU
    }

    pub fn heaps(&self) -> Vec<HsaMemoryProperties> {
        // SAFETY: the array has room for the count.
        get_all(self.properties.NumMemoryBanks, |count, it| unsafe {
            hsaKmtGetNodeMemoryProperties(self.id, count, it)
        })
    }

    pub fn heap(&self, kind: HSA_HEAPTYPE) -> Option<HsaMemoryProperties> {
        self.heaps().into_iter().find(|heap| heap.HeapType == kind)
    }

    pub fn links(&self) -> Vec<HsaIoLinkProperties> {
        // SAFETY: the array has room for the count.
        get_all(self.properties.NumIOLinks, |count, it| unsafe {
            hsaKmtGetNodeIoLinkProperties(self.id, count, it)
        })
    }

    pub fn link_to(&self, other: &Node) -> Option<HsaIoLinkProperties> {
        self.links()
            .into_iter()
            .find(|link| link.NodeTo == other.id)
    }

    pub fn available_memory(&self) -> u64 {
        // SAFETY: `get` passes a valid pointer.
        get(|it| unsafe { hsaKmtAvailableMemory(self.id, it) })
    }

    pub fn clocks(&self) -> HsaClockCounters {
        // SAFETY: `get` passes a valid pointer.
        get(|it| unsafe { hsaKmtGetClockCounters(self.id, it) })
    }
}
