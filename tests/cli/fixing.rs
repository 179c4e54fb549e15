//! `--fix`, `--unsafe-fixes` and `--diff`: what they do to files.

use serde_json::{Value, json};

use crate::{OPTIONS, PLAN, broken_plan, check, folder, with_stdin};

#[test]
fn fix_mends_the_file_and_then_rests() {
    let scratch = folder(&broken_plan().replace('\n', "\r\n"));
    let run = check(&scratch, &["--fix"]);
    assert_eq!(run.status, 0, "{}", run.stdout);
    assert!(run.stderr.starts_with("Fixed: "), "{}", run.stderr);
    assert_eq!(scratch.read("plan.py"), PLAN.replace('\n', "\r\n"));

    let modified = || scratch.path("plan.py").metadata().unwrap().modified().unwrap();
    let before = modified();
    assert_eq!(check(&scratch, &["--fix"]).stderr, "");
    assert_eq!(modified(), before);
    assert_eq!(scratch.path("").read_dir().unwrap().count(), 2, "a draft was left behind");
}

#[test]
fn a_fix_that_makes_a_choice_needs_consent() {
    let plan = PLAN.replace(r#"(None, "model")"#, r#"("model", None)"#);
    let scratch = folder(&plan);
    scratch.write("model.txt", "dense/kernel (3, 64)\ndense/bias (64,)\n");
    let run = check(&scratch, &["--fix"]);
    assert_eq!((run.status, scratch.read("plan.py")), (1, plan));
    assert!(run.stdout.contains("`--fix --unsafe-fixes` to correct 1 finding"), "{}", run.stdout);
    assert_eq!(check(&scratch, &["--fix", "--unsafe-fixes"]).status, 0);
    assert_eq!(check(&scratch, &[]).status, 0);
}

#[test]
fn diff_shows_the_change_and_makes_none() {
    for flags in [&["--diff"][..], &["--fix", "--diff"]] {
        let scratch = folder(&broken_plan());
        let run = check(&scratch, flags);
        assert_eq!((run.status, scratch.read("plan.py")), (1, broken_plan()));
        let changed: Vec<_> = run.stdout.lines().filter(|line| line.starts_with(['-', '+'])).collect();
        let expected = [
            "--- plan.py",
            "+++ plan.py",
            r#"-layout_map[".*dense/kernel"] = [None, "model"]  # by columns"#,
            r#"+layout_map[".*dense/kernel"] = (None, "model")  # by columns"#,
        ];
        assert_eq!(changed, expected);
    }
}

#[test]
fn a_notebook_is_compared_by_cell_and_keeps_its_outputs() {
    let notebook = |plan: &str| {
        let output = json!({"output_type": "stream", "name": "stdout", "text": ["8 devices\n"]});
        let lines: Vec<_> = plan.split_inclusive('\n').collect();
        let code = json!({"cell_type": "code", "metadata": {}, "outputs": [output], "source": lines});
        json!({"cells": [{"cell_type": "markdown", "source": ["# Tune"]}, code], "metadata": {}, "nbformat": 4})
    };
    let scratch = folder(&format!("{:#}", notebook(&broken_plan())));
    assert!(check(&scratch, &["--diff"]).stdout.starts_with("--- plan.py:cell 2\n"));
    assert_eq!(check(&scratch, &["--fix"]).status, 0);
    assert_eq!(serde_json::from_str::<Value>(&scratch.read("plan.py")).unwrap(), notebook(PLAN));
}

#[test]
fn standard_input_is_mended_to_standard_output() {
    for plan in [broken_plan(), PLAN.to_owned()] {
        let output = with_stdin(&folder(""), &[&["check", "-", "--fix"], &OPTIONS[..]].concat(), &plan);
        assert_eq!((output.status.code(), String::from_utf8(output.stdout).unwrap()), (Some(0), PLAN.to_owned()));
        assert!(String::from_utf8_lossy(&output.stderr).contains("No errors found"));
    }
}

#[cfg(unix)]
mod unix {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::{PermissionsExt, symlink};
    use std::process::Command;

    use super::*;

    #[test]
    fn a_link_stays_a_link_and_permissions_stay() {
        let scratch = folder("");
        scratch.write("real.py", broken_plan());
        fs::set_permissions(scratch.path("real.py"), Permissions::from_mode(0o750)).unwrap();
        fs::remove_file(scratch.path("plan.py")).unwrap();
        symlink("real.py", scratch.path("plan.py")).unwrap();
        assert_eq!(check(&scratch, &["--fix"]).status, 0);
        assert!(scratch.path("plan.py").is_symlink());
        assert_eq!(scratch.read("real.py"), PLAN);
        assert_eq!(scratch.path("real.py").metadata().unwrap().permissions().mode() & 0o777, 0o750);
    }

    #[test]
    fn a_read_only_file_is_left_alone() {
        let scratch = folder(&broken_plan());
        fs::set_permissions(scratch.path("plan.py"), Permissions::from_mode(0o444)).unwrap();
        let run = check(&scratch, &["--fix"]);
        assert_eq!((run.status, scratch.read("plan.py")), (2, broken_plan()));
        assert!(run.stderr.contains("cannot write plan.py: it is read-only"), "{}", run.stderr);
    }

    /// Past the shell's limit on file size, a write kills the process; with that signal ignored, it fails.
    #[test]
    fn a_write_that_is_cut_off_leaves_the_original_whole() {
        let plan = broken_plan() + &"# A long comment.\n".repeat(1000);
        for (prelude, status) in [("trap '' XFSZ", Some(2)), ("ulimit -c 0", None)] {
            let scratch = folder(&plan);
            let mut command = Command::new("sh");
            command.args(["-c", &format!("{prelude}; ulimit -f 1; exec \"$@\""), "sh"]);
            command.args([env!("CARGO_BIN_EXE_shardlens"), "check", "plan.py", "--fix"]).args(OPTIONS);
            assert_eq!(command.current_dir(scratch.path("")).output().unwrap().status.code(), status);
            assert_eq!(scratch.read("plan.py"), plan);
            assert_eq!(scratch.path("").read_dir().unwrap().count(), 2, "a draft was left behind");
        }
    }
}

#[test]
fn fixing_says_when_it_changes_nothing() {
    let run = check(&folder(&format!("\u{feff}{PLAN}layout_map['a'] = (\n")), &["--fix"]);
    assert!(run.stderr.contains("No fix applies"), "{}", run.stderr);
    assert_eq!(check(&folder(PLAN), &["--fix"]).stderr, "");
}

#[test]
fn a_key_in_curly_quotes_is_mended_inside_them() {
    let scratch = folder(&PLAN.replace("\".*dense/kernel\"", "“dense/kernel”"));
    check(&scratch, &["--fix", "--unsafe-fixes"]);
    assert_eq!(scratch.read("plan.py"), PLAN.replace("\".*dense/kernel\"", "“.*dense/kernel”"));
}

#[test]
fn hundreds_of_faults_are_all_mended() {
    let plan = |spec: &str| {
        let rules: String = (0..260).map(|layer| format!("plan['dense_{layer}/kernel'] = {spec}\n")).collect();
        format!("plan = LayoutMap(DeviceMesh((1, 8), ('batch', 'model')))\n{rules}")
    };
    let scratch = folder(&plan("[None, 'model']"));
    scratch.write("model.txt", (0..260).map(|layer| format!("dense_{layer}/kernel (8, 64)\n")).collect::<String>());
    let run = check(&scratch, &["--fix"]);
    assert_eq!((run.status, run.stderr.matches("Fixed: ").count()), (0, 260), "{}", run.stdout);
    assert_eq!(scratch.read("plan.py"), plan("(None, 'model')"));
}
