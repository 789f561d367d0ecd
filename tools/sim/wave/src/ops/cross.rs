//! Instructions that move data between lanes, or between a lane and a scalar register.

use super::{Action, Form, Op};
use crate::inst::Type::{self, U16, U32};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cross {
    ReadFirstLane,
    ReadLane,
    WriteLane,
    Swap,
    /// Swaps the destination's odd runs of this many lanes with the source's even runs.
    SwapRuns(usize),
    /// Gathers within a row of 16, or from its neighbour.
    PermuteRows {
        across: bool,
    },
    SwapHalves,
    Swizzle,
    Scatter,
    /// Keeps its sources for the matrix instruction that follows.
    MatrixScales,
    Gather {
        fetch_inactive: bool,
    },
}

fn op(cross: Cross, src: &[Type]) -> Op {
    Op::new(Action::Cross(cross), src[0], src)
}

pub fn lookup(name: &str) -> Option<Op> {
    let rows = Cross::PermuteRows {
        across: name.starts_with("permlanex"),
    };
    Some(match name {
        "readfirstlane_b32" => op(Cross::ReadFirstLane, &[U32]).form(Form::ScalarResult),
        "readlane_b32" => op(Cross::ReadLane, &[U32; 2]).form(Form::ScalarResult),
        "writelane_b32" => op(Cross::WriteLane, &[U32; 2]),
        "swap_b32" => op(Cross::Swap, &[U32]),
        "swap_b16" => op(Cross::Swap, &[U16]),
        "permlane16_swap_b32" => op(Cross::SwapRuns(16), &[U32]),
        "permlane32_swap_b32" => op(Cross::SwapRuns(32), &[U32]),
        "permlane16_b32" | "permlanex16_b32" => op(rows, &[U32; 3]),
        "permlane16_var_b32" | "permlanex16_var_b32" => op(rows, &[U32; 2]),
        "mfma_ld_scale_b32" => op(Cross::MatrixScales, &[U32; 2]).writing(Type::None),
        "permlane64_b32" => op(Cross::SwapHalves, &[U32]),
        _ => return None,
    })
}

/// Those that use the LDS crossbar, and no LDS memory.
pub fn lookup_lds(name: &str) -> Option<Op> {
    Some(match name {
        "swizzle_b32" => op(Cross::Swizzle, &[U32]),
        "permute_b32" => op(Cross::Scatter, &[U32; 2]),
        "bpermute_b32" | "bpermute_fi_b32" => op(
            Cross::Gather {
                fetch_inactive: name.contains("fi"),
            },
            &[U32; 2],
        ),
        _ => return None,
    })
}
