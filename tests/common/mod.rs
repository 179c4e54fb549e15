//! Runs the real binary on files in a scratch folder.
#![allow(dead_code, reason = "each test crate uses its own part")]

pub mod cases;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

/// A path below `tests/`.
pub fn fixture(path: &str) -> String {
    format!("{}/tests/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// The rows of a JSON Lines fixture.
pub fn json_lines(path: impl AsRef<Path>) -> Vec<Value> {
    let text = fs::read_to_string(path).expect("the fixture exists");
    text.lines().map(|line| serde_json::from_str(line).expect("each line is JSON")).collect()
}

pub fn binary() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_shardlens"));
    // A sentence that a test looks for stays on one line.
    command.env("NO_COLOR", "1").env("COLUMNS", "2000").stdin(Stdio::null());
    // No test may see this machine's models or token, or reach the Hub.
    for (name, _) in std::env::vars_os() {
        if ["HF_", "HUGGING", "TRANSFORMERS_"].iter().any(|start| name.to_string_lossy().starts_with(start)) {
            command.env_remove(name);
        }
    }
    command.env("HF_HOME", concat!(env!("CARGO_TARGET_TMPDIR"), "/no-models")).env("HF_HUB_OFFLINE", "1");
    command
}

pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let scratch = Self(tempfile::tempdir().expect("a scratch folder"));
        for (name, text) in files {
            scratch.write(name, text);
        }
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
        folder.and_then(|()| fs::write(&path, content)).expect("the scratch folder is writable");
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).expect("the file exists")
    }

    pub fn run(&self, arguments: &[&str]) -> Run {
        let output = binary().args(arguments).current_dir(self.0.path()).output().expect("the binary starts");
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let run = Run {
            status: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        };
        assert!((0..=2).contains(&run.status), "{arguments:?} crashed with {}: {}", output.status, run.stderr);
        run
    }

    /// `check --format json` with these arguments, which must give a report.
    pub fn check(&self, arguments: &[&str]) -> Checked {
        let run = self.run(&[&["check", "--format", "json"], arguments].concat());
        assert!(run.status < 2, "{arguments:?} was refused: {}", run.stderr);
        Checked { status: run.status, json: serde_json::from_str(&run.stdout).expect("the report is JSON") }
    }
}

#[derive(Debug)]
pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// Checks these files together, with further options.
pub fn check(files: &[(&str, &str)], options: &[&str]) -> Checked {
    let names = files.iter().map(|(name, _)| *name);
    Scratch::new(files).check(&names.chain(options.iter().copied()).collect::<Vec<_>>())
}

/// The message with which `check` refuses these files.
pub fn refusal(files: &[(&str, &str)], options: &[&str]) -> String {
    let arguments = ["check"].into_iter().chain(files.iter().map(|(name, _)| *name)).chain(options.iter().copied());
    let run = Scratch::new(files).run(&arguments.collect::<Vec<_>>());
    assert_eq!(run.status, 2, "not refused: {}", run.stdout);
    run.stderr
}

#[derive(Debug)]
pub struct Checked {
    pub status: i32,
    pub json: Value,
}

impl Checked {
    pub fn list(&self, field: &str) -> &[Value] {
        self.json[field].as_array().map_or(&[], Vec::as_slice)
    }

    /// The distinct codes of this severity, sorted.
    pub fn codes(&self, severity: &str) -> Vec<&str> {
        let findings = self.list("findings").iter().filter(|finding| finding["severity"] == severity);
        let mut codes: Vec<_> = findings.filter_map(|finding| finding["code"].as_str()).collect();
        codes.sort_unstable();
        codes.dedup();
        codes
    }

    pub fn has(&self, code: &str) -> bool {
        self.list("findings").iter().any(|finding| finding["code"] == code)
    }

    fn find(&self, list: &str, field: &str, wanted: &str) -> &Value {
        let found = self.list(list).iter().find(|item| item[field] == wanted);
        found.unwrap_or_else(|| panic!("no {wanted} among the {list}; findings: {:#}", self.json["findings"]))
    }

    pub fn finding(&self, code: &str) -> &Value {
        self.find("findings", "code", code)
    }

    pub fn message(&self, code: &str) -> &str {
        self.finding(code)["message"].as_str().unwrap_or_default()
    }

    pub fn variable(&self, path: &str) -> &Value {
        self.find("variables", "path", path)
    }

    pub fn assumption(&self, name: &str) -> &Value {
        self.find("assumptions", "name", name)
    }
}
