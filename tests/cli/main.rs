//! The command line, as a user or a script drives it.

#[path = "../common/mod.rs"]
mod common;

mod commands;
mod fixing;
mod hub;
mod ignoring;
mod inputs;
mod playground;
mod projects;
mod saving;

use std::io::Write;
use std::process::{Output, Stdio};

/// Two blocks, each with a kernel and a bias.
const MODEL: &str = "block_0/dense/kernel (16, 64)\nblock_0/dense/bias (64,)\n\
                     block_1/dense/kernel (16, 64)\nblock_1/dense/bias (64,)\n";

const PLAN: &str = r#"import keras

mesh = keras.distribution.DeviceMesh((1, 8), ["batch", "model"], keras.distribution.list_devices())
layout_map = keras.distribution.LayoutMap(mesh)
layout_map[".*dense/kernel"] = (None, "model")  # by columns
keras.distribution.set_distribution(keras.distribution.ModelParallel(layout_map=layout_map))
"#;

const OPTIONS: [&str; 4] = ["--model", "model.txt", "--devices", "8"];

/// The plan with a list where Keras wants a tuple, which has a safe fix.
fn broken_plan() -> String {
    PLAN.replace(r#"(None, "model")"#, r#"[None, "model"]"#)
}

fn folder(plan: &str) -> common::Scratch {
    common::Scratch::new(&[("plan.py", plan), ("model.txt", MODEL)])
}

/// `check` on the plan and the model of [`folder`].
fn check(scratch: &common::Scratch, more: &[&str]) -> common::Run {
    scratch.run(&[&["check", "plan.py"], &OPTIONS[..], more].concat())
}

fn with_stdin(scratch: &common::Scratch, arguments: &[&str], input: &str) -> Output {
    let mut command = common::binary();
    command.args(arguments).current_dir(scratch.path("")).stdin(Stdio::piped());
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    child.wait_with_output().unwrap()
}
