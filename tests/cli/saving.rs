//! Whatever writes a file loses none: not an input, not a bystander, and not an edit made meanwhile.

use std::fs;

use crate::common::{Run, Scratch, fixture};
use crate::{PLAN, folder};

const ADAPTER: &str = "truth/torch/checkpoints/healthy/adapter_model.safetensors";

/// A command that writes a file, up to that file's name, with two of its inputs.
const WRITERS: &[(&str, [&str; 2])] = &[
    ("repair adapter --model model.json --output", ["adapter", "model.json"]),
    #[cfg(feature = "native")]
    ("validate plan.py --model model.txt --devices 8 --layer block_0/dense --dump", ["plan.py", "model.txt"]),
];

fn inputs() -> Scratch {
    let scratch = folder(PLAN);
    fs::copy(fixture(ADAPTER), scratch.path("adapter")).unwrap();
    fs::copy(fixture("truth/torch/checkpoints/healthy/config.json"), scratch.path("model.json")).unwrap();
    scratch
}

fn run(scratch: &Scratch, line: &str) -> Run {
    scratch.run(&line.split(' ').collect::<Vec<_>>())
}

fn names(scratch: &Scratch) -> Vec<String> {
    let entries = scratch.path("").read_dir().unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn an_input_is_never_replaced_however_it_is_spelt() {
    for (command, input) in WRITERS.iter().flat_map(|(command, inputs)| inputs.map(|input| (command, input))) {
        let scratch = inputs();
        fs::hard_link(scratch.path(input), scratch.path("hard")).unwrap();
        let mut spellings = vec![input.to_owned(), format!("./{input}"), format!("new/../{input}"), "hard".to_owned()];
        #[cfg(unix)]
        {
            fs::create_dir_all(scratch.path("deep/er")).unwrap();
            let through_new = format!("new/../{input}");
            for (link, target) in [("soft", input), ("dangling", &through_new), ("short", "deep/er")] {
                std::os::unix::fs::symlink(target, scratch.path(link)).unwrap();
            }
            spellings.extend(["soft".to_owned(), "dangling".to_owned(), format!("short/../../{input}")]);
        }
        let before = (fs::read(scratch.path(input)).unwrap(), names(&scratch));
        for spelling in spellings {
            let run = run(&scratch, &format!("{command} {spelling} --force"));
            assert!(
                run.status == 2 && run.stderr.contains(&format!("replace the input {input}")),
                "{spelling}: {run:?}"
            );
        }
        assert_eq!((fs::read(scratch.path(input)).unwrap(), names(&scratch)), before);
    }
}

#[test]
fn another_file_is_replaced_only_by_force() {
    for (command, _) in WRITERS {
        let scratch = inputs();
        scratch.write("notes", "mine");
        for spelling in ["notes", "new/../notes"] {
            let refused = run(&scratch, &format!("{command} {spelling}"));
            assert!(refused.status == 2 && refused.stderr.contains("--force"), "{refused:?}");
        }
        assert_eq!(scratch.read("notes"), "mine");
        assert_eq!(run(&scratch, &format!("{command} notes --force")).status, 0);
        assert_eq!(run(&scratch, &format!("{command} new/fresh")).status, 0);
        let length = |name| scratch.path(name).metadata().unwrap().len();
        assert_eq!(length("notes"), length("new/fresh"));
    }
}

#[test]
fn a_config_that_was_found_or_redirected_is_an_input_too() {
    let scratch = inputs();
    let mut command = crate::common::binary();
    command.args(["repair", "adapter", "--model", "-", "--output", "model.json", "--force"]);
    command.stdin(fs::File::open(scratch.path("model.json")).unwrap()).current_dir(scratch.path(""));
    assert!(String::from_utf8_lossy(&command.output().unwrap().stderr).contains("replace the input -"));

    fs::rename(scratch.path("model.json"), scratch.path("config.json")).unwrap();
    assert!(run(&scratch, "repair adapter --output config.json --force").stderr.contains("replace the input"));
}

#[cfg(unix)]
mod unix {
    use std::io::Write;
    use std::os::unix::process::ExitStatusExt;
    use std::process::{Child, Command, Stdio};

    use super::*;
    use crate::{MODEL, broken_plan};

    fn start(scratch: &Scratch, prelude: &str, line: &str) -> Child {
        let mut command = Command::new("sh");
        command.args(["-c", &format!("{prelude}; exec \"$0\" {line}"), env!("CARGO_BIN_EXE_shardlens")]);
        command.current_dir(scratch.path("")).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// The model comes through a pipe, which is opened only once the plan has been read.
    #[test]
    fn fix_refuses_a_file_that_changed_since_it_was_read() {
        let scratch = folder(&broken_plan());
        assert!(Command::new("mkfifo").arg(scratch.path("pipe")).status().unwrap().success());
        let child = start(&scratch, ":", "check plan.py pipe --devices 8 --fix");
        let mut pipe = fs::File::options().write(true).open(scratch.path("pipe")).unwrap();
        let edited = broken_plan().replace("by columns", "BY COLUMNS");
        scratch.write("plan.py", &edited);
        pipe.write_all(MODEL.as_bytes()).unwrap();
        drop(pipe);
        let output = child.wait_with_output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains("changed since shardlens read it"), "{output:?}");
        assert_eq!((output.status.code(), scratch.read("plan.py")), (Some(2), edited));
    }

    /// Repairs a sparse file of `bytes`, and sends a signal as soon as the draft shows.
    fn signalled(prelude: &str, signal: &str, bytes: u64) -> (Option<i32>, Vec<String>) {
        let scratch = Scratch::new(&[]);
        let header = format!(r#"{{"w.weight":{{"dtype":"U8","shape":[{bytes}],"data_offsets":[0,{bytes}]}}}}"#);
        let mut file = fs::File::create(scratch.path("large")).unwrap();
        file.write_all(&[&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat()).unwrap();
        file.set_len(8 + header.len() as u64 + bytes).unwrap();
        let mut child = start(&scratch, prelude, "repair large --output out");
        while names(&scratch).len() < 2 {
            assert!(child.try_wait().unwrap().is_none() || names(&scratch).len() == 2, "it wrote nothing");
            std::thread::yield_now();
        }
        Command::new("sh").args(["-c", &format!("kill -{signal} {}", child.id())]).status().unwrap();
        (child.wait().unwrap().signal(), names(&scratch))
    }

    #[test]
    fn an_interrupt_leaves_no_draft() {
        assert_eq!(signalled(":", "TERM", 16 << 30), (Some(15), vec!["large".to_owned()]));
    }

    #[test]
    fn a_signal_that_is_to_be_ignored_stays_ignored() {
        assert_eq!(signalled("trap '' HUP", "HUP", 128 << 20), (None, vec!["large".to_owned(), "out".to_owned()]));
    }
}
