//! A step that lends memory and signals to another process.
//!
//! Both sides draw the same terms from one seed, so only handles pass between them.

use std::io::{Read, Write};
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::mpsc;

use fastrand::Rng;
use rocrtst::*;
use zerocopy::IntoBytes;

use super::Plan;
use super::actor::{Actor, amount};
use super::block::{Block, Origin};
use super::contents::Pattern;

/// The first version of KFD's interface that exports dma-bufs.
const KERNEL_WITH_IPC: u32 = 12;

#[derive(Debug)]
struct Loan {
    gpu: usize,
    size: usize,
    window: Range<usize>,
    /// The noise that the owner writes, and the noise that the borrower answers with.
    noise: [u32; 2],
    /// The borrower's GPU lowers the signal, and not its CPU.
    by_gpu: bool,
    /// The borrower learns of a change from a handler, and not from a wait.
    by_handler: bool,
    rallies: i64,
}

impl Loan {
    fn all(plan: &Plan, system: &System, terms: u64) -> Vec<Self> {
        let mut rng = Rng::with_seed(terms);
        let most = plan
            .machine
            .tight_vram
            .map_or(plan.machine.scaled(2 << 30), |vram| vram / 8);
        // Without its own blocks, stock takes the rest of a last page for a misplaced fragment.
        let unit = if plan.machine.has_fragments() {
            1
        } else {
            4 * KIB
        };
        let count = amount(&mut rng, 1..=12);
        let loan = |_| {
            let size = amount(&mut rng, 1..=most).next_multiple_of(unit);
            let length = amount(&mut rng, 1..=size.min(256 * KIB));
            let start = rng.usize(..=size - length);
            let gpu = rng.usize(..system.gpus.len());
            Self {
                gpu,
                size,
                window: start..start + length,
                noise: [rng.u32(..), rng.u32(..)],
                // Stock maps an attached signal to the first GPU alone.
                by_gpu: rng.bool() && gpu == 0,
                by_handler: rng.bool(),
                rallies: rng.i64(0..6),
            }
        };
        (0..count).map(loan).collect()
    }

    fn wait(&self, signal: &Signal, value: i64) {
        if self.by_handler {
            let (sender, calls) = mpsc::channel();
            signal.on(HSA_SIGNAL_CONDITION_EQ, value, move |seen| {
                sender.send(seen).is_err()
            });
            assert_eq!(calls.recv(), Ok(value));
        } else {
            signal.wait_for(value, HSA_WAIT_STATE_BLOCKED);
        }
    }

    fn expect(&self, block: &mut Block, noise: u32) {
        block
            .contents
            .set(self.window.clone(), Pattern::noise(noise));
        block.check(self.window.clone());
    }
}

fn send(line: &mut UnixStream, handle: hsa_amd_ipc_memory_t) {
    line.write_all(handle.handle.as_bytes()).unwrap();
}

fn receive(line: &mut UnixStream) -> hsa_amd_ipc_memory_t {
    let mut handle = [0; 8];
    line.read_exact(handle.as_mut_bytes())
        .expect("the other process has gone");
    hsa_amd_ipc_memory_t { handle }
}

pub fn share(actor: &mut Actor) {
    if actor.plan.machine.kernel < KERNEL_WITH_IPC {
        return;
    }
    let ((mut line, far), terms) = (UnixStream::pair().unwrap(), actor.rng.u64(..));
    let mut borrower = Command::new("/proc/self/exe")
        .args([
            "--in-process",
            &format!("--seed={}", actor.plan.seed),
            &format!("--borrower={terms}"),
        ])
        .args(actor.plan.machine.is_at_hand.then_some("--at-hand"))
        .stdin(OwnedFd::from(far))
        .spawn()
        .unwrap();
    let (loans, system) = (Loan::all(actor.plan, actor.system, terms), actor.system);
    // If the borrower fails, no wait of this thread's would end.
    let watcher = std::thread::spawn(move || {
        let status = borrower.wait().unwrap();
        assert!(status.success(), "the borrower ended with {status}");
    });
    for loan in loans {
        actor.note(format!("{loan:?}"));
        let buffer = system.gpus[loan.gpu].pool(COARSE).allocate(loan.size);
        let (address, signal) = (
            buffer.address,
            Signal::with_attribute(1, HSA_AMD_SIGNAL_IPC),
        );
        let mut block = Block::new(
            Origin::Pool { _buffer: buffer },
            Some(loan.gpu),
            address,
            loan.size,
        );
        block.write(loan.window.clone(), Pattern::noise(loan.noise[0]));
        // SAFETY: the allocation and the signal are live, and `out` passes valid pointers.
        unsafe {
            send(
                &mut line,
                out(|it| hsa_amd_ipc_memory_create(address, loan.size, it)),
            );
            send(&mut line, out(|it| hsa_amd_ipc_signal_create(*signal, it)));
        }
        signal.wait();
        loan.expect(&mut block, loan.noise[1]);
        for rally in 1..=loan.rallies {
            signal.store(2 * rally);
            signal.wait_for(2 * rally + 1, HSA_WAIT_STATE_BLOCKED);
        }
        // The borrower sends a handle back once it has let go.
        receive(&mut line);
    }
    drop(line);
    watcher.join().unwrap();
}

pub fn borrow(plan: &Plan, terms: u64) {
    let mut line = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned().unwrap());
    let system = System::start();
    let mut actor = Actor::new(
        plan,
        &system,
        format!("borrower{terms:x}"),
        Rng::with_seed(terms),
    );
    for loan in Loan::all(plan, &system, terms) {
        actor.voice.step("borrow");
        let (memory, signal, gpu) = (
            receive(&mut line),
            receive(&mut line),
            system.gpus[loan.gpu],
        );
        // SAFETY: the owner keeps both alive until it is told, and `out` passes valid pointers.
        let (address, signal) = unsafe {
            (
                out(|it| hsa_amd_ipc_memory_attach(&memory, loan.size, 1, &gpu, it)),
                Signal::adopt(out(|it| hsa_amd_ipc_signal_attach(&signal, it))),
            )
        };
        let mut block = Block::new(Origin::Attached, Some(loan.gpu), address, loan.size);
        loan.expect(&mut block, loan.noise[0]);
        let answer = Pattern::noise(loan.noise[1]);
        let source = system.host_with(&answer.bytes(loan.window.len()));
        if loan.by_gpu {
            let (to, from) = (
                (block.at(loan.window.start), gpu),
                (source.address, system.cpu),
            );
            // SAFETY: both sides hold the window, and outlive the copy: the signal is seen below.
            unsafe { start_copy(to, from, source.size, &[], &signal) };
            while signal.wait_once(HSA_SIGNAL_CONDITION_NE, 1, FOREVER, actor.wait_state()) == 1 {}
        } else {
            block.write(loan.window.clone(), answer);
            signal.store(0);
        }
        for rally in 1..=loan.rallies {
            loan.wait(&signal, 2 * rally);
            signal.store(2 * rally + 1);
        }
        drop((block, signal));
        send(&mut line, memory);
    }
    actor.voice.end();
}
