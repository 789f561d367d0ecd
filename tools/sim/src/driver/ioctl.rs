//! Decodes an ioctl, hands it to its handler and records it.

use super::failures;
use super::node::{Node, OpenNode};
use super::{LINUX_6_1, Outcome, Process, refuse, require, user_array};
use crate::log;
use kfdsim_machine::rule;
use libc::{EBADF, EFAULT, EINVAL, ENOTTY, c_int};
use rocr_uapi::kfd::{AllocFlags, AllocMemory, KFD, Svm};
use rocr_uapi::{IN, OUT, Request};
use std::fmt::Debug;
use std::sync::atomic::Ordering::Relaxed;

/// Commands that Linux or AMD's DKMS driver has, and the simulator does not.
const UNSIMULATED: [(u8, &str); 6] = [
    (0x06, "GET_PROCESS_APERTURES"),
    (0x22, "CRIU_OP"),
    (0x27, "CREATE_PROCESS"),
    (0x28, "PROFILER"),
    (0x82, "DBG_TRAP_DEPRECATED"),
    (0x83, "CROSS_MEMORY_COPY"),
];

/// The interface version that added a command.
fn first_version(command: u8) -> u32 {
    match command {
        0x20 | 0x21 => 5,
        0x22 => 7,
        0x23 => 9,
        0x24 => 12,
        0x25 | 0x26 => 13,
        0x85 => 16,
        0x27 => 19,
        0x28 => 23,
        _ => 0,
    }
}

/// An ioctl as the caller made it. The argument has the size that the request number states.
#[derive(Clone, Copy)]
pub(super) struct Call {
    request: u32,
    argument: *mut u8,
}

impl Call {
    pub fn command(self) -> u8 {
        self.request as u8
    }

    fn size(self) -> usize {
        (self.request >> 16 & 0x3fff) as usize
    }
}

impl Process {
    /// # Safety
    /// `argument`, and the pointers in it, are as the kernel's interface describes them.
    pub unsafe fn ioctl(
        &'static self,
        open: OpenNode,
        request: u32,
        argument: *mut u8,
    ) -> Result<c_int, c_int> {
        self.ioctls.fetch_add(1, Relaxed);
        let call = Call { request, argument };
        let outcome = match open.node {
            Node::Kfd => self.kfd_ioctl(open, call),
            Node::Render { minor } if (request >> 8) as u8 != KFD => {
                self.drm_ioctl(minor, open.identity, call)
            }
            Node::Render { .. } => Err(refuse(ENOTTY, "a KFD ioctl was made on a render node")),
        };
        let value = super::debug::RETURN_VALUE.take();
        outcome.map(|()| value).map_err(|refusal| refusal.errno)
    }

    fn kfd_ioctl(&'static self, open: OpenNode, call: Call) -> Outcome {
        let command = call.command();
        require(
            open.opener == self.pid,
            EBADF,
            "/dev/kfd was opened by another process",
        )?;
        require(
            first_version(command) <= u32::from(self.settings.kfd_minor),
            if self.is_at_least(LINUX_6_1) {
                ENOTTY
            } else {
                EINVAL
            },
            "the kernel is too old",
        )?;
        macro_rules! route {
            ($($handler:ident),*) => {
                $(if let Some(outcome) = self.serve(call, |arguments| self.$handler(arguments)) {
                    return outcome;
                })*
            };
        }
        route!(
            wait_events,
            set_event,
            reset_event,
            create_event,
            destroy_event
        );
        route!(allocate, free, map, unmap, available_memory);
        route!(export_dmabuf, import_dmabuf, dmabuf_info);
        route!(
            create_queue,
            destroy_queue,
            update_queue,
            set_cu_mask,
            allocate_gws,
            wave_state
        );
        route!(
            version,
            apertures,
            acquire_vm,
            clock_counters,
            tile_config,
            set_memory_policy
        );
        route!(
            set_scratch_base,
            set_trap_handler,
            set_xnack_mode,
            runtime_enable
        );
        route!(debug_trap, open_smi);
        if let Some(outcome) = self.dkms_ioctl(call) {
            return outcome;
        }
        let svm = |header: &mut Svm| {
            let room = call.size().saturating_sub(size_of::<Svm>()) / 8;
            require(
                header.nattr as usize <= room,
                EINVAL,
                "the request number's size leaves out attributes",
            )?;
            // SAFETY: the attributes follow the header, within the size of the argument.
            let attributes = unsafe {
                user_array(
                    call.argument as u64 + size_of::<Svm>() as u64,
                    header.nattr as usize,
                )
            }?;
            self.svm(header, attributes)
        };
        self.serve(call, svm).unwrap_or_else(|| {
            let name = UNSIMULATED
                .iter()
                .find(|entry| entry.0 == command)
                .map_or("of unknown name", |entry| entry.1);
            self.unsimulated(&format!("KFD ioctl {name} ({command:#04x})"), ENOTTY)
        })
    }

    pub(super) fn unsimulated(&self, what: &str, errno: c_int) -> Outcome {
        self.log.report(&format!("{what} is not simulated"));
        Err(refuse(errno, "not simulated"))
    }

    /// Runs `handler` if the call is a `T`. Like the kernel, it goes by the command alone, extends a
    /// short argument with zeros, and copies the argument back even after a failure.
    pub(super) fn serve<T: Request + Debug>(
        &self,
        call: Call,
        handler: impl FnOnce(&mut T) -> Outcome,
    ) -> Option<Outcome> {
        if call.command() != T::NUMBER as u8 {
            return None;
        }
        if call.argument.is_null() {
            return Some(Err(refuse(EFAULT, "the argument is null")));
        }
        let mut arguments = T::new_zeroed();
        let size = call.size().min(size_of::<T>());
        if T::NUMBER >> 30 & IN != 0 {
            // SAFETY: both sides have at least `size` bytes, and any bytes make a `T`.
            unsafe {
                call.argument
                    .copy_to(arguments.as_mut_bytes().as_mut_ptr(), size)
            };
        }
        let outcome = failures::check(rule::Call::Ioctl, T::NAME.as_bytes())
            .map_err(|errno| refuse(errno, "a rule makes it fail"))
            .and_then(|()| handler(&mut arguments));
        if T::NUMBER >> 30 & OUT != 0 {
            // SAFETY: as above.
            unsafe { call.argument.copy_from(arguments.as_bytes().as_ptr(), size) };
        }
        let record = || match outcome {
            Ok(()) => format!("ioctl {}{}", T::NAME, fields(&arguments)),
            Err(refusal) => format!(
                "ioctl {}{} errno={} ({})",
                T::NAME,
                fields(&arguments),
                refusal.errno,
                refusal.why
            ),
        };
        self.log.trace(record);
        if outcome.is_err() && self.settings.verbose != 0 {
            log::say(&record());
        }
        Some(outcome)
    }
}

/// Turns the `Debug` form of an argument into ` name=value` pairs.
fn fields<T: Request + Debug>(arguments: &T) -> String {
    let text = format!("{arguments:x?}");
    let body = text
        .trim_end_matches(" }")
        .split_once("{ ")
        .map_or("", |parts| parts.1);
    let pair = |(name, value): (&str, &str)| match u32::from_str_radix(value, 16) {
        Ok(bits) if name == "flags" && T::NUMBER == AllocMemory::NUMBER => {
            format!(
                " flags={}",
                super::translate::flag_names(AllocFlags::from_bits_retain(bits))
            )
        }
        _ => format!(" {name}=0x{}", value.trim_start_matches('[')),
    };
    body.split(", ")
        .filter_map(|field| field.split_once(": "))
        .filter(|field| field.0 != "pad")
        .map(pair)
        .collect()
}
