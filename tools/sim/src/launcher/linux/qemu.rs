//! The programs and files that `scripts/linux-root` installs, and the commands that boot them.

use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Files in the folder where the programs run.
pub const CHANNEL: &str = "channel";
pub const FILES: &str = "files";
const INITRD: &str = "initrd";

const FIRMWARE: &str = "lib/firmware/amdgpu";

/// On the kernel's command line, this tells the agent where it is.
pub const GUEST_MARK: &str = "kfdsim.guest";

const KERNEL_OPTIONS: &[&str] = &[
    GUEST_MARK,
    // The whole log, each line with its level.
    "console=ttyS0 console_msg_format=syslog loglevel=7 printk.devkmsg=on",
    "oops=panic sysctl.kernel.hung_task_panic=1 panic=-1",
    // QEMU does not see devices write to memory. Zeroing a page makes it forget the code that was there.
    "init_on_alloc=1",
    // An emulated processor leaks nothing, and a busy host upsets the checks on its timers.
    "mitigations=off no_timer_check tsc=reliable",
];

/// A processor waits for each access to a card to finish. The driver's timeouts of some milliseconds
/// then cannot pass while a busy host runs something else.
const WAIT: &str = r#""x-no-posted-writes":true,"x-msg-timeout":60000"#;

pub fn card_socket(index: usize) -> String {
    format!("card{index}")
}

pub struct Installation {
    tools: PathBuf,
    release: PathBuf,
}

impl Installation {
    pub fn find(release: &str) -> Result<Installation> {
        let variable = |name| {
            std::env::var_os(name)
                .filter(|it| !it.is_empty())
                .map(PathBuf::from)
        };
        let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
        let root = variable("KFDSIM_LINUX").or_else(|| Some(cache?.join("kfdsim-linux")));
        let root = std::path::absolute(root.context("neither KFDSIM_LINUX nor HOME is set")?)?;
        let [tools, kernel] = ["tools", release].map(|part| root.join(part));
        for part in [&tools, &kernel] {
            ensure!(
                part.is_dir(),
                "{} is missing; in a checkout, `scripts/linux-root {release}` installs it",
                part.display()
            );
        }
        Ok(Installation {
            tools,
            release: kernel,
        })
    }

    /// A program on its own libraries. The caller's environment is meant for the command alone.
    fn tool(&self, program: &str, folder: &Path) -> Command {
        let libraries = self.tools.join("usr/lib/x86_64-linux-gnu");
        let mut command = Command::new(libraries.join("ld-linux-x86-64.so.2"));
        command
            .arg("--library-path")
            .arg(libraries)
            .arg(self.tools.join(program));
        command.env_clear().current_dir(folder).stdin(Stdio::null());
        command
    }

    /// Writes the release's archive, followed by one with the firmware whose names begin so, the first
    /// process, and what it needs to know.
    pub fn write_initrd(&self, folder: &Path, parameters: &str, firmware: &[&str]) -> Result<()> {
        let mut archive = File::create(folder.join(INITRD))?;
        io::copy(&mut File::open(self.release.join(INITRD))?, &mut archive)?;
        for file in fs::read_dir(self.tools.join("usr").join(FIRMWARE))? {
            let file = file?;
            let name = file.file_name().to_string_lossy().into_owned();
            if firmware.iter().any(|start| name.starts_with(start)) {
                let contents = fs::read(file.path())?;
                append_to_cpio(&mut archive, &format!("{FIRMWARE}/{name}"), &contents)?;
            }
        }
        let agent = std::env::current_exe().context("cannot find the kfdsim program's own path")?;
        let hostname = fs::read("/proc/sys/kernel/hostname")?;
        let files: [(&str, &[u8]); 5] = [
            ("init", include_bytes!("init.sh")),
            ("agent", agent.as_os_str().as_bytes()),
            ("hostname", &hostname),
            ("parameters", parameters.as_bytes()),
            ("TRAILER!!!", &[]),
        ];
        for (name, contents) in files {
            append_to_cpio(&mut archive, name, contents)?;
        }
        Ok(())
    }

    /// Serves the caller's whole tree on the socket that is its standard input.
    pub fn file_server(&self, folder: &Path, socket: Stdio) -> Command {
        let mut command = self.tool("usr/libexec/virtiofsd", folder);
        command.args([
            "--shared-dir=/",
            "--sandbox=none",
            "--inode-file-handles=never",
            "--fd=0",
        ]);
        command.arg("--log-level=error").stdin(socket);
        command
    }

    pub fn emulator(&self, folder: &Path, ram_mib: u64, cards: usize) -> Command {
        let mut command = self.tool("usr/bin/qemu-system-x86_64", folder);
        let mut option = |name: &str, value: OsString| {
            command.arg(name).arg(value);
        };
        for data in ["usr/share/qemu", "usr/share/seabios"] {
            option("-L", self.tools.join(data).into());
        }
        option("-kernel", self.release.join("vmlinuz").into());
        let mut option = |name: &str, value: &str| option(name, value.into());
        option("-initrd", INITRD);
        option("-append", &KERNEL_OPTIONS.join(" "));
        // On this older PC the cards have no root ports, which in QEMU would deny them PCIe atomics.
        option("-machine", "pc,memory-backend=ram,i8042=off");
        option(
            "-object",
            &format!("memory-backend-memfd,id=ram,size={ram_mib}M,share=on"),
        );
        option("-accel", "tcg,thread=multi");
        // Under a hypervisor, amdgpu takes the card for one that is passed through, and needs its SMU.
        option(
            "-cpu",
            "max,hypervisor=off,erms=off,fsrm=off,la57=off,phys-bits=44",
        );
        // With one processor, QEMU's atomics are not atomic against a device.
        option("-smp", "2");
        option("-display", "none");
        option("-chardev", "file,id=log,path=/dev/stdout,append=on");
        option("-serial", "chardev:log");
        option("-chardev", &format!("socket,id=files,path={FILES}"));
        option("-device", "vhost-user-fs-pci,chardev=files,tag=host");
        option("-chardev", &format!("socket,id=channel,path={CHANNEL}"));
        option("-device", "virtio-serial-pci,max_ports=2");
        option("-device", "virtserialport,chardev=channel");
        for index in 0..cards {
            let socket = format!(r#"{{"type":"unix","path":"{}"}}"#, card_socket(index));
            option(
                "-device",
                &format!(r#"{{"driver":"vfio-user-pci","socket":{socket},{WAIT}}}"#),
            );
        }
        command.args(["-nodefaults", "-no-user-config", "-no-reboot"]);
        command
    }
}

/// Adds an executable file in cpio's "new ASCII" format.
fn append_to_cpio(archive: &mut impl Write, name: &str, contents: &[u8]) -> io::Result<()> {
    let (mode, links) = (0o100755, 1);
    let fields = [
        0,
        mode,
        0,
        0,
        links,
        0,
        contents.len(),
        0,
        0,
        0,
        0,
        name.len() + 1,
        0,
    ];
    let header = fields.map(|field| format!("{field:08x}")).concat();
    for part in [format!("070701{header}{name}\0").as_bytes(), contents] {
        archive.write_all(part)?;
        archive.write_all(&[0; 3][..part.len().wrapping_neg() % 4])?;
    }
    Ok(())
}
