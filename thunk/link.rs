//! Links between nodes.

use super::sysfs::properties;
use super::uapi::kfd::{LinkFlags, heap_type, link_type};
use super::{Driver, Node};

/// The kernel gives a link between a GPU and its own CPU at most this weight.
const DIRECT_WEIGHT: u32 = 20;

properties! {
    Link {
        r#type: u32,
        version_major: u32,
        version_minor: u32,
        node_to: u32,
        weight: u32,
        min_latency: u32,
        max_latency: u32,
        min_bandwidth: u32,
        max_bandwidth: u32,
        recommended_transfer_size: u32,
        recommended_sdma_engine_id_mask: u32,
        flags: u32,
    }
}

impl Link {
    pub fn is_xgmi(&self) -> bool {
        self.r#type == link_type::XGMI
    }

    /// Whether the link has the ability that `denial` takes away.
    pub fn allows(&self, denial: LinkFlags) -> bool {
        let flags = LinkFlags::from_bits_retain(self.flags);
        if flags.contains(LinkFlags::ENABLED) {
            return !flags.contains(denial);
        }
        denial == LinkFlags::NO_PEER_TO_PEER_DMA
            || matches!(
                self.r#type,
                link_type::HYPERTRANSPORT | link_type::PCIE | link_type::QPI | link_type::XGMI
            )
    }
}

fn listed<'a>(from: &'a Node, to: &Node) -> Option<&'a Link> {
    from.links().iter().find(|link| link.node_to == to.sysfs_id)
}

impl Driver {
    /// The link over which `from` reaches the memory of `to`, if it can.
    pub fn link(&self, from: &Node, to: &Node) -> Option<Link> {
        self.any_link(from, to)
            .filter(|link| link.weight > 0 && link.allows(LinkFlags::NO_PEER_TO_PEER_DMA))
    }

    fn any_link(&self, from: &Node, to: &Node) -> Option<Link> {
        if from.id == to.id {
            return None;
        }
        listed(from, to)
            .cloned()
            .or_else(|| self.link_through_cpus(from, to))
    }

    /// Each link that starts at `from` with its other end, whether or not it carries memory traffic.
    pub fn links_from(&self, from: &Node) -> impl Iterator<Item = (&Node, Link)> {
        self.nodes()
            .iter()
            .filter_map(move |to| Some((to, self.any_link(from, to)?)))
    }

    /// The CPU node nearest to `node`.
    pub fn nearest_cpu<'a>(&'a self, node: &'a Node) -> &'a Node {
        let cpus = || self.nodes().iter().filter(|node| node.is_cpu());
        if node.is_cpu() {
            return node;
        }
        if cpus().nth(1).is_none() {
            return cpus().next().unwrap_or(node);
        }
        cpus()
            .min_by_key(|cpu| listed(node, cpu).map_or(u32::MAX, |link| link.weight))
            .unwrap_or(node)
    }

    /// Kernels before 6.0 list only direct links, and leave the paths through CPUs to be derived.
    fn link_through_cpus(&self, from: &Node, to: &Node) -> Option<Link> {
        if from.lists_indirect_links
            || (to.is_gpu() && to.memory().heap_type != heap_type::FB_PUBLIC)
        {
            return None;
        }
        let mut path = vec![from, self.nearest_cpu(from), self.nearest_cpu(to), to];
        path.dedup_by_key(|node| node.id);
        let mut derived = Link {
            r#type: link_type::PCIE,
            node_to: to.sysfs_id,
            ..Link::default()
        };
        for hop in path.windows(2) {
            let link = listed(hop[0], hop[1])?;
            if hop[0].is_cpu() && hop[1].is_cpu() {
                let between_gpus = from.is_gpu() && to.is_gpu();
                if between_gpus && link.r#type == link_type::QPI && link.weight > DIRECT_WEIGHT {
                    return None;
                }
                derived.r#type = link.r#type;
            }
            derived.weight = derived.weight.saturating_add(link.weight);
        }
        Some(derived)
    }
}
