//! Files, options, exit statuses and pipes.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::common::{self, Scratch};
use crate::{MODEL, OPTIONS, PLAN, broken_plan, check, folder, with_stdin};

#[test]
fn the_exit_status_is_the_same_in_every_format() {
    for format in ["text", "json", "html", "markdown"] {
        assert_eq!(check(&folder(PLAN), &["--format", format]).status, 0, "{format}");
        assert_eq!(check(&folder(&broken_plan()), &["--format", format]).status, 1, "{format}");
    }
}

#[test]
fn bad_usage_names_its_cause_and_prints_no_report() {
    let cases: &[(&[&str], &str)] = &[
        (&["check"], "nothing to read"),
        (&["check", "absent.py"], "cannot read absent.py"),
        (&["repair", ".", "--output", "out.safetensors"], "is a folder"),
        (&["check", "-", "--model", "-"], "only once"),
        (&["check", "--model", "absent.json"], "cannot read absent.json"),
        (&["check", "plan.py", "--devices", "many"], "devices must be a whole number"),
        (&["check", "plan.py", "--mesh", "8"], "batch=1,model=8"),
        (&["check", "plan.py", "--pin", "keras"], "LIBRARY==VERSION"),
        (&["check", "plan.py", "--format", "xml"], "markdown"),
        (&["check", "plan.py", "--unsafe-fixes"], "--fix"),
    ];
    for (arguments, cause) in cases {
        let run = folder(PLAN).run(arguments);
        assert_eq!((run.status, run.stdout.as_str()), (2, ""), "{arguments:?}");
        assert!(run.stderr.contains(cause), "{arguments:?}: {}", run.stderr);
    }
}

#[test]
fn each_flag_replaces_the_assumption_of_its_name() {
    let flags = [
        ("model", "gemma_2b_en"),
        ("devices", "4"),
        ("lora_rank", "4"),
        ("dtype", "bfloat16"),
        ("batch_size", "12"),
        ("sequence_length", "96"),
        ("accumulation", "3"),
        ("optimizer", "sgd"),
    ];
    let arguments = flags.map(|(name, value)| format!("--{}={value}", name.replace('_', "-")));
    let report = common::check(&[], &arguments.each_ref().map(String::as_str));
    for (name, value) in flags {
        let assumption = report.assumption(name);
        assert_eq!((&assumption["value"], &assumption["source"]), (&json!(value), &json!("option")), "{name}");
    }
}

#[test]
fn standard_input_is_read_like_a_file() {
    let output = with_stdin(&folder(""), &[&["check", "-", "--format=json"], &OPTIONS[..]].concat(), &broken_plan());
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let location = &report["findings"][0]["location"];
    assert_eq!((&location["file"], &location["line"]), (&json!("<stdin>"), &json!(5)));
}

#[test]
fn a_folder_named_after_a_preset_does_not_hide_it() {
    let scratch = Scratch::new(&[]);
    std::fs::create_dir(scratch.path("gemma_2b_en")).unwrap();
    assert_eq!(scratch.check(&["--model", "gemma_2b_en"]).json["parameters"]["total"], 2_506_172_416u64);
}

#[test]
fn a_model_file_needs_no_ending() {
    assert_eq!(Scratch::new(&[("weights", MODEL)]).check(&["--model", "weights"]).list("variables").len(), 4);
}

#[test]
fn a_file_past_the_size_limit_is_refused_unread() {
    let scratch = folder(&PLAN.repeat(300));
    std::fs::File::options().write(true).open(scratch.path("plan.py")).unwrap().set_len(1 << 30).unwrap();
    let run = check(&scratch, &[]);
    assert_eq!(run.status, 2);
    assert!(run.stderr.contains("file size limit"), "{}", run.stderr);
}

#[test]
fn a_closed_pipe_changes_nothing() {
    for arguments in [&["check", "--model", "gemma_2b_en"][..], &["explain"], &["--help"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = common::binary().args(arguments).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()), "{arguments:?}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_report_that_cannot_be_written_is_a_failure() {
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let output = common::binary().args(["check", "--model", "gemma_2b_en"]).stdout(full).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot write the output"));
}

#[test]
fn colour_is_for_terminals_unless_forced() {
    let has_colour = |force: &str| {
        let mut command = common::binary();
        command.env_remove("NO_COLOR").env("CLICOLOR_FORCE", force).args(["check", "--model", "gemma_2b_en"]);
        command.output().unwrap().stdout.contains(&0x1b)
    };
    assert!(!has_colour(""));
    assert!(has_colour("1"));
}

#[test]
fn a_fix_changes_no_other_byte_in_any_encoding() {
    let utf16 = |plan: &str| format!("\u{feff}{plan}").encode_utf16().flat_map(u16::to_be_bytes).collect();
    let windows = |plan: &str| [b"# caf\xe9 \x93\r\n", plan.as_bytes(), b"# \xff"].concat();
    let notebook = |plan: &str| {
        let lines = json!(plan.split_inclusive('\n').collect::<Vec<_>>()).to_string();
        format!(r##"{{"cells": [{{"cell_type": "code", "source": ["# \u003c\/\n",{}}}]}}"##, &lines[1..]).into_bytes()
    };
    type Form<'a> = &'a dyn Fn(&str) -> Vec<u8>;
    let forms: [Form; 3] = [&utf16, &windows, &notebook];
    for saved in forms {
        let scratch = folder("");
        scratch.write("plan.py", saved(&broken_plan()));
        assert_eq!(check(&scratch, &["--fix"]).status, 0);
        assert_eq!(std::fs::read(scratch.path("plan.py")).unwrap(), saved(PLAN));
    }
}
