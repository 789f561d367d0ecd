//! The guest kernel's log, and what in it fails a run.

/// What the guest's first process logs before it loads the drivers, and after the command.
const STARTED: &str = "kfdsim: started";
const FINISHED: &str = "kfdsim: finished";
/// A command that makes bad calls on purpose logs these around them.
const EXCUSE: [&str; 2] = ["kfdsim: errors are expected", "kfdsim: errors count again"];
const ERROR: u8 = 3;

/// How the kernel starts an oops or a warning, which it logs at less than an error's level.
const ALARMS: [&str; 5] = ["WARNING:", "BUG:", "Oops", "Call Trace:", "Kernel panic"];
/// Parts of the errors that say nothing against the driver or the card.
const EXPECTED: &[&str] = &[
    // Older kernels log as an error that they have obeyed `ip_block_mask`.
    "disabled ip block",
    // A call is refused, and its caller gets the error.
    "Failed to get user pages",
    "Failed to map peer",
    "Queue percentage must be",
    "Queue priority must be",
    "Ring size must be",
    "exceeds maximum id",
    "not debug enabled",
    "SDMA queue to allocate",
    "DQM create queue type",
    // A program's bad packet or page fault, which the card has reported and the program hears of.
    "Illegal opcode in command stream",
    "page fault (src_id",
    "cookie node_id",
    ":  Process ",
    ":  in process ",
    ":  for process ",
    "in page starting at address",
    "VM_L2_PROTECTION_FAULT_STATUS",
    "Faulty UTCL2 client ID",
    "MORE_FAULTS:",
    "WALKER_ERROR:",
    "PERMISSION_FAULTS:",
    "MAPPING_ERROR:",
    " RW: 0x",
];

#[derive(Default)]
pub struct Log {
    pub lines: Vec<String>,
    /// Errors before this are about QEMU's PC, and not the driver's.
    is_started: bool,
    is_excused: bool,
    pub is_finished: bool,
    /// The first line that fails the run.
    pub complaint: Option<String>,
}

/// Splits `<3>[    1.500000] text` into its level and its text.
fn parse(line: &str) -> Option<(u8, &str)> {
    let (priority, rest) = line.strip_prefix('<')?.split_once('>')?;
    Some((priority.parse::<u8>().ok()? % 8, rest.split_once("] ")?.1))
}

impl Log {
    pub fn add(&mut self, line: String) {
        if let Some((level, text)) = parse(&line) {
            self.is_started |= text == STARTED;
            self.is_finished |= text == FINISHED;
            self.is_excused = text == EXCUSE[0] || (self.is_excused && text != EXCUSE[1]);
            let is_error = self.is_started
                && !self.is_excused
                && level <= ERROR
                && !EXPECTED.iter().any(|part| text.contains(part));
            if is_error || ALARMS.iter().any(|alarm| text.starts_with(alarm)) {
                self.complaint.get_or_insert_with(|| text.to_owned());
            }
        }
        self.lines.push(line);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complaint(lines: &[&str]) -> Option<String> {
        let mut log = Log::default();
        lines.iter().for_each(|line| log.add(line.to_string()));
        log.complaint
    }

    #[test]
    fn warnings_always_count_and_errors_once_the_drivers_load() {
        let started = "<13>[    2.0] kfdsim: started";
        let error = "<3>[    3.0] amdgpu: ring sdma0 timeout";
        let refusal = "<3>[    3.0] amdgpu: Ring size must be a power of 2 or 0";
        let notice = "<4>[    3.0] amdgpu: SRAT table not found";
        assert_eq!(complaint(&[error, started, refusal, notice]), None);
        let [from, to] = EXCUSE.map(|it| format!("<12>[    3.0] {it}"));
        assert_eq!(complaint(&[started, &from, error, &to]), None);
        assert_eq!(
            complaint(&[started, &from, &to, error]).unwrap(),
            "amdgpu: ring sdma0 timeout"
        );
        assert_eq!(
            complaint(&["<4>[    1.0] WARNING: a.c:1"]).unwrap(),
            "WARNING: a.c:1"
        );
    }
}
