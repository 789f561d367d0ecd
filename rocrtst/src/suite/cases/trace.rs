//! What the driver and the GPU saw, from kfdsim's trace.

use crate::case::TRACE_VARIABLE;

/// One line: a process id, a kind, and `name=value` fields.
#[derive(Debug)]
pub struct Record(String);

pub struct Trace(Vec<Record>);

impl Record {
    fn is(&self, kind: &str) -> bool {
        let rest = self.0.strip_prefix(kind);
        rest.is_some_and(|rest| rest.starts_with(' '))
    }

    /// A field's value. An address is followed by the flags of its memory, as in `0x1000<GTT>`.
    #[track_caller]
    pub fn text(&self, field: &str) -> &str {
        let value = self
            .0
            .split(' ')
            .find_map(|it| it.strip_prefix(field)?.strip_prefix('='));
        value.unwrap_or_else(|| panic!("no {field} in {self:?}"))
    }

    #[track_caller]
    pub fn number(&self, field: &str) -> u64 {
        let digits = self.text(field).split(['<', ',']).next().unwrap();
        match digits.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).unwrap(),
            None => digits.parse().unwrap(),
        }
    }
}

impl Trace {
    fn read() -> Vec<Record> {
        let path = std::env::var_os(TRACE_VARIABLE).expect("the case must be #[traced]");
        let text = std::fs::read_to_string(path).unwrap();
        let whole_lines = text
            .split_inclusive('\n')
            .filter_map(|line| line.strip_suffix('\n'));
        whole_lines
            .filter_map(|line| Some(Record(line.split_once(' ')?.1.into())))
            .collect()
    }

    pub fn so_far() -> Self {
        Self(Self::read())
    }

    pub fn of(work: impl FnOnce()) -> Self {
        let before = Self::read().len();
        work();
        Self(Self::read().split_off(before))
    }

    /// The records of a kind, such as `sdma.copy` or `ioctl CREATE_QUEUE`.
    pub fn all(&self, kind: &str) -> Vec<&Record> {
        self.0.iter().filter(|it| it.is(kind)).collect()
    }

    /// The records of several kinds, in their order, each with its kind.
    pub fn among<'a>(&self, kinds: &[&'a str]) -> Vec<(&'a str, &Record)> {
        let kind_of = |it: &Record| kinds.iter().copied().find(|kind| it.is(kind));
        self.0
            .iter()
            .filter_map(|it| Some((kind_of(it)?, it)))
            .collect()
    }

    #[track_caller]
    pub fn last(&self, kind: &str) -> &Record {
        self.all(kind)
            .pop()
            .unwrap_or_else(|| panic!("the trace has no {kind}"))
    }

    /// The engine and size of each linear copy packet.
    pub fn engine_copies(&self) -> Vec<(u64, u64)> {
        let everything = Self::so_far();
        let engine = |copy: &Record| {
            let created = everything.all("create.sdma");
            created
                .iter()
                .rfind(|it| it.text("queue") == copy.text("queue"))
                .unwrap()
                .number("engine")
        };
        self.all("sdma.copy")
            .into_iter()
            .map(|it| (engine(it), it.number("operands") + 1))
            .collect()
    }
}
