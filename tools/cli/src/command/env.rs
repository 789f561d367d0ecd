//! `rocr env`.

use std::sync::Mutex;

use serde_json::{Value, json};

use crate::{items, plain};

/// Collects what the runtime's own parser has to say.
struct Complaints(Mutex<Vec<String>>);

static COMPLAINTS: Complaints = Complaints(Mutex::new(Vec::new()));

impl log::Log for Complaints {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        self.0.lock().unwrap().push(record.args().to_string());
    }

    fn flush(&self) {}
}

pub fn describe() -> Value {
    // It fails only if it is the logger already.
    let _ = log::set_logger(&COMPLAINTS);
    log::set_max_level(log::LevelFilter::Warn);
    let error = rocr::inspect::check_variables().err();
    let variables = rocr::inspect::variables().into_iter().map(|it| {
        json!({"name": it.name, "value": it.value, "default": it.default, "accepts": it.accepts, "meaning": it.meaning})
    });
    json!({
        "variables": Vec::from_iter(variables),
        "warnings": std::mem::take(&mut *COMPLAINTS.0.lock().unwrap()),
        "error": error,
    })
}

pub fn text(report: &Value) -> String {
    let variables = items(&report["variables"]).map(|it| {
        let value = if it["value"].is_null() {
            " (not set)".to_owned()
        } else {
            format!("={}", it["value"])
        };
        let [name, meaning, accepts, default] =
            ["name", "meaning", "accepts", "default"].map(|key| plain(&it[key]));
        format!("{name}{value}\n    {meaning}\n    Takes {accepts}. Default: {default}.\n")
    });
    let warnings = items(&report["warnings"]).map(|it| format!("warning: {}\n", plain(it)));
    let error = report["error"]
        .as_str()
        .map(|error| format!("error: {error}\n"));
    variables.chain(warnings).chain(error).collect()
}
