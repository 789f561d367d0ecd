//! `--linux`: runs the command in a virtual machine, where Linux's own amdgpu drives the GPUs.

pub mod agent;
mod channel;
mod log;
mod qemu;

use crate::child::Supervisor;
use crate::chips::Chip;
use anyhow::{Context, Result, bail, ensure};
use channel::{Kind, Sender};
use kfdsim_card::{LAYOUTS, Layout, Observer, Product, Server};
use kfdsim_gpu::{Model, target_name};
use log::Log;
use nix::sys::resource::getrlimit;
use nix::sys::signal::Signal;
use nix::sys::stat::{Mode, umask};
use nix::unistd::{getegid, geteuid};
use qemu::Installation;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixListener;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};
use zerocopy::{FromBytes, IntoBytes};

pub const RELEASES: [&str; 3] = ["6.1", "6.12", "latest"];
/// The defaults. The kernel spends time and memory on every page of both.
const RAM_MIB: u64 = 4096;
/// The save area of each queue on an MI300X takes 180 MiB.
const MI300_RAM_MIB: u64 = 8192;
const VRAM_MIB: u64 = 4096;
/// A guest that gives no sign of life for this long has hung.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Guest<'a> {
    pub release: &'a str,
    pub chips: &'a [Chip],
    pub ram_mib: Option<u64>,
    pub vram_mib: Option<u64>,
    pub retire_only: bool,
    pub trace: Option<&'a Path>,
    pub verbose: bool,
    pub command: &'a [OsString],
}

enum Event {
    Logged(String),
    Connected(Sender),
    Pulse,
    Status(ExitStatus),
    Signal(Signal),
    /// The guest can go no further.
    Failed(String),
}

type Events = mpsc::Sender<Event>;

/// A program that ends when this is dropped.
struct Helper(Child);

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

struct CardObserver {
    index: usize,
    trace: Option<Arc<File>>,
    events: Events,
}

impl Observer for CardObserver {
    fn is_tracing(&self) -> bool {
        self.trace.is_some()
    }

    fn trace(&self, kind: &str, fields: &str) {
        let line = format!(
            "{} {kind} gpu={} {fields}\n",
            std::process::id(),
            self.index
        );
        if let Some(Err(error)) = self
            .trace
            .as_deref()
            .map(|mut file| file.write_all(line.as_bytes()))
        {
            let _ = self
                .events
                .send(Event::Failed(format!("cannot write the trace: {error}")));
        }
    }

    fn report(&self, message: &str) {
        eprintln!("kfdsim: GPU {} {message}", self.index);
    }

    fn hang(&self, why: &str) {
        let _ = self
            .events
            .send(Event::Failed(format!("GPU {} hang: {why}", self.index)));
    }
}

fn listen(folder: &Path, name: &str) -> Result<UnixListener> {
    let path = folder.join(name);
    UnixListener::bind(&path).with_context(|| format!("cannot make the socket {}", path.display()))
}

/// Runs `work` on a thread, and ends the run if it fails.
fn spawn(events: &Events, work: impl FnOnce(&Events) -> Result<()> + Send + 'static) {
    let events = events.clone();
    thread::spawn(move || {
        if let Err(error) = work(&events) {
            let _ = events.send(Event::Failed(format!("{error:#}")));
        }
    });
}

fn next_before(inbox: &mpsc::Receiver<Event>, deadline: Instant) -> Option<Event> {
    let left = deadline.checked_duration_since(Instant::now())?;
    inbox.recv_timeout(left).ok()
}

fn layout(chip: &Chip) -> Result<&'static Layout> {
    let found = LAYOUTS.into_iter().find(|it| it.version == chip.version);
    found.with_context(|| {
        let known = LAYOUTS.map(|it| target_name(it.version)).join(", ");
        format!("--linux has no card with {}; it has {known}", chip.name())
    })
}

/// amdgpu's parameters, which are the same for every card.
fn driver_parameters(layouts: &[&Layout]) -> Result<String> {
    let first = layouts.first().context("--linux needs a GPU")?;
    let blocks = first.driver_blocks;
    if let Some(other) = layouts.iter().find(|it| it.driver_blocks != blocks) {
        let [first, other] = [first, other].map(|it| target_name(it.version));
        bail!("{first} and {other} cannot share a guest: they need different blocks of amdgpu");
    }
    Ok(format!("ras_enable=0 runpm=0 ip_block_mask={blocks:#x}"))
}

impl Guest<'_> {
    fn product(&self, chip: &Chip) -> Result<Product> {
        ensure!(
            self.release != "6.1" || chip.xccs == 1,
            "Linux 6.1 has no driver for {}; choose 6.12 or latest",
            chip.name()
        );
        Ok(Product {
            model: Model {
                version: chip.version,
                xccs: chip.xccs,
                shader_engines: chip.shader_engines,
                lds_bytes: chip.lds_kib << 10,
                firmware: chip.firmware,
                host_atomics: true,
                retire_only: self.retire_only,
            },
            layout: layout(chip)?,
            device_id: chip.device_id as u16,
            compute_units: chip.compute_units,
            arrays_per_engine: chip.arrays_per_engine,
            waves_per_simd: chip.waves_per_simd,
            clock_mhz: chip.clock_mhz,
            memory_mhz: chip.memory_mhz,
            memory_width: chip.memory_width,
            cache_kib: chip.cache_kib,
            vram_mib: self.vram_mib.unwrap_or(VRAM_MIB) as u32,
        })
    }

    fn plug_in_cards(&self, folder: &Path, events: &Events) -> Result<()> {
        let create = |path| {
            File::create(path).with_context(|| format!("cannot write {}", Path::display(path)))
        };
        let trace = self.trace.map(create).transpose()?.map(Arc::new);
        for (index, chip) in self.chips.iter().enumerate() {
            let observer = Box::new(CardObserver {
                index,
                trace: trace.clone(),
                events: events.clone(),
            });
            let listener = listen(folder, &qemu::card_socket(index))?;
            let server = Server::new(listener, self.product(chip)?, observer)?;
            spawn(events, move |_| {
                server
                    .run()
                    .with_context(|| format!("GPU {index} lost QEMU"))
            });
        }
        Ok(())
    }

    /// The messages that make the agent start the command as the caller would.
    fn instructions(&self) -> Result<Vec<(Kind, Vec<u8>)>> {
        let arguments = self
            .command
            .iter()
            .map(|it| (Kind::Argument, it.as_bytes().to_vec()));
        let variables = std::env::vars_os()
            .map(|(name, value)| (Kind::Variable, [name.as_bytes(), value.as_bytes()].join(&0)));
        let folder = std::env::current_dir().context("cannot find the current folder")?;
        let mask = umask(Mode::empty());
        umask(mask);
        let start = [geteuid().as_raw(), getegid().as_raw(), mask.bits()];
        let limits = channel::LIMITS
            .into_iter()
            .map(|it| getrlimit(it).map(<[u64; 2]>::from));
        let limits = limits.collect::<Result<Vec<_>, _>>()?;
        let rest = [
            (Kind::Limits, limits.as_bytes().to_vec()),
            (Kind::Folder, folder.as_os_str().as_bytes().to_vec()),
            (Kind::Start, start.as_bytes().to_vec()),
        ];
        Ok(arguments.chain(variables).chain(rest).collect())
    }

    pub fn run(&self, supervisor: Supervisor) -> Result<ExitStatus> {
        let folder = tempfile::Builder::new().prefix("kfdsim-").tempdir();
        let folder = folder.context("cannot make a folder in TMPDIR")?;
        let folder = folder.path();
        let instructions = self.instructions()?;
        let layouts = self.chips.iter().map(layout).collect::<Result<Vec<_>>>()?;
        let parameters = driver_parameters(&layouts)?;
        let firmware: Vec<_> = layouts.iter().flat_map(|it| it.firmware).copied().collect();
        let (events, inbox) = mpsc::channel();
        self.plug_in_cards(folder, &events)?;
        let installation = Installation::find(self.release)?;
        installation
            .write_initrd(folder, &parameters, &firmware)
            .context("cannot write the guest's first files")?;
        let channel = listen(folder, qemu::CHANNEL)?;
        spawn(&events, move |events| {
            converse(&channel, &instructions, events)
        });

        // What the two programs print joins the kernel's log.
        let (console, writer) = io::pipe()?;
        let start = |mut command: Command| {
            // The terminal's signals are for the command, and reach it through the agent.
            command
                .process_group(0)
                .stdout(writer.try_clone()?)
                .stderr(writer.try_clone()?);
            supervisor
                .spawn(&mut command)
                .map(Helper)
                .with_context(|| format!("cannot run {command:?}"))
        };
        let files = OwnedFd::from(listen(folder, qemu::FILES)?);
        let _file_server = start(installation.file_server(folder, files.into()))?;
        let has_mi300 = self.chips.iter().any(|chip| chip.xccs > 1);
        let _emulator = start(
            installation.emulator(
                folder,
                self.ram_mib
                    .unwrap_or(if has_mi300 { MI300_RAM_MIB } else { RAM_MIB }),
                self.chips.len(),
            ),
        )?;
        drop(writer);
        spawn(&events, move |events| {
            for line in BufReader::new(console).split(b'\n') {
                let line = String::from_utf8_lossy(&line?).trim_end().to_owned();
                events.send(Event::Logged(line))?;
            }
            bail!("the guest stopped")
        });
        spawn(&events, move |events| {
            loop {
                if let Some((signal, _)) = supervisor.next_signal() {
                    events.send(Event::Signal(signal))?;
                }
            }
        });

        let mut log = Log::default();
        let outcome = self.attend(&inbox, &mut log);
        if outcome.is_err() {
            // The rest of an oops is still on its way.
            let deadline = Instant::now() + Duration::from_millis(500);
            while let Some(event) = next_before(&inbox, deadline) {
                if let Event::Logged(line) = event {
                    self.note(&mut log, line);
                }
            }
            if !self.verbose {
                eprintln!("{}", log.lines.join("\n"));
            }
        }
        outcome
    }

    fn note(&self, log: &mut Log, line: String) {
        if self.verbose {
            eprintln!("{line}");
        }
        log.add(line);
    }

    fn attend(&self, inbox: &mpsc::Receiver<Event>, log: &mut Log) -> Result<ExitStatus> {
        let (mut agent, mut status) = (None::<Sender>, None);
        let mut deadline = Instant::now() + PATIENCE;
        while !(log.is_finished && (status.is_some() || log.complaint.is_some())) {
            let hung = || format!("the guest has hung: no sign of life in {PATIENCE:?}");
            match next_before(inbox, deadline).with_context(hung)? {
                Event::Logged(line) => self.note(log, line),
                Event::Connected(sender) => agent = Some(sender),
                Event::Pulse => deadline = Instant::now() + PATIENCE,
                Event::Status(ended) => status = Some(ended),
                Event::Signal(signal) => match &agent {
                    Some(agent) => agent.send(Kind::Signal, &[signal as u8])?,
                    None => return Ok(ExitStatus::from_raw(signal as i32)),
                },
                Event::Failed(why) => match &log.complaint {
                    Some(line) => bail!("{why}, after its kernel logged: {line}"),
                    None => bail!(why),
                },
            }
        }
        match &log.complaint {
            Some(line) => bail!("the guest's kernel logged: {line}"),
            None => status.context("the agent gave no status"),
        }
    }
}

/// Tells the agent what to run, and then serves the command's standard streams.
fn converse(
    channel: &UnixListener,
    instructions: &[(Kind, Vec<u8>)],
    events: &Events,
) -> Result<()> {
    let port = channel.accept()?.0;
    let agent = Sender::new(port.try_clone()?);
    let mut port = BufReader::new(port);
    // What is sent before the agent has opened its end is lost. If QEMU stops, its output says why.
    if channel::receive(&mut port).is_err() {
        return Ok(());
    }
    for (kind, body) in instructions {
        agent.send(*kind, body)?;
    }
    events.send(Event::Connected(agent.clone()))?;
    let (want_input, wants) = mpsc::channel();
    let feeder = agent.clone();
    thread::spawn(move || {
        let mut buffer = [0; 16384];
        wants.iter().try_for_each(|()| {
            let count = io::stdin().read(&mut buffer).unwrap_or(0);
            feeder.send(Kind::Input, &buffer[..count])
        })
    });
    while let Ok((kind, body)) = channel::receive(&mut port) {
        let written = match kind {
            Kind::Output => io::stdout()
                .write_all(&body)
                .and_then(|()| io::stdout().flush()),
            Kind::Errors => io::stderr().write_all(&body),
            _ => Ok(()),
        };
        match (kind, i32::read_from_bytes(&body)) {
            _ if written.is_err() => events.send(Event::Signal(Signal::SIGPIPE))?,
            (Kind::WantsInput, _) => drop(want_input.send(())),
            (Kind::Status, Ok(status)) => {
                events.send(Event::Status(ExitStatus::from_raw(status)))?
            }
            _ => events.send(Event::Pulse)?,
        }
    }
    Ok(())
}
