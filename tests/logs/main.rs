//! Error logs, as launchers and terminals really print them.

#[path = "../common/mod.rs"]
mod common;
mod table;
mod threads;

use common::{Checked, check, fixture};
use serde_json::json;

const TRACEBACK: &str = "Traceback (most recent call last):\n  File \"train.py\", line 41, in <module>\n    main()\n";

/// A row of `messages.txt`: `=== code | phrase | phrase`, then the end of a traceback.
struct Case {
    code: &'static str,
    phrases: Vec<&'static str>,
    ending: &'static str,
}

fn cases() -> impl Iterator<Item = Case> {
    include_str!("messages.txt").split("=== ").skip(1).map(|row| {
        let (title, ending) = row.split_once('\n').unwrap();
        let mut parts = title.split(" | ");
        Case { code: parts.next().unwrap(), phrases: parts.collect(), ending }
    })
}

fn log_with(phrase: &str) -> String {
    TRACEBACK.to_owned() + cases().find(|case| case.phrases.contains(&phrase)).unwrap().ending
}

fn each_line(log: &str, dress: impl Fn(&str) -> String) -> String {
    log.lines().map(|line| dress(line) + "\n").collect()
}

fn wrap(line: &str, width: usize) -> String {
    let characters: Vec<char> = line.chars().collect();
    characters.chunks(width).map(String::from_iter).collect::<Vec<_>>().join("\n")
}

/// Eight copies, each rank a line behind the one before it.
fn interleave(log: &str, prefix: impl Fn(usize) -> String) -> String {
    let lines: Vec<&str> = log.lines().collect();
    let turns = (0..lines.len() + 8).flat_map(|turn| (0..8).map(move |rank| (rank, turn.wrapping_sub(rank))));
    turns.filter_map(|(rank, line)| Some(format!("{}{}\n", prefix(rank), lines.get(line)?))).collect()
}

/// Every message gives its code once, with its numbers, after `dress` has been at the log.
fn assert_all_known(dress: impl Fn(&str) -> String, skips: fn(&Case) -> bool) {
    let mut failures = Vec::new();
    for case in cases().filter(|case| !skips(case)) {
        let checked = check(&[("log.txt", &dress(&(TRACEBACK.to_owned() + case.ending)))], &[]);
        let findings = checked.list("findings");
        let said =
            findings.iter().map(|finding| format!("{} {}", finding["message"], finding["help"])).collect::<String>();
        let is_right = findings.len() == 1 && checked.codes("error") == [case.code] && checked.status == 1;
        if !is_right || case.phrases.iter().any(|phrase| !said.contains(phrase)) {
            failures.push(format!("{} {:?}: {:?} {said}", case.code, case.phrases, checked.codes("error")));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// An unknown error is quoted only as far as its first line goes.
fn is_unknown(case: &Case) -> bool {
    case.code == "unknown-log"
}

#[test]
fn knows_each_message() {
    assert_all_known(str::to_owned, |_| false);
}

#[test]
fn reads_through_prefixes_times_and_colours() {
    let dress = |line: &str| {
        format!(
            "2025-03-04T09:15:02.114Z [1,mpirank:0,algo-1]<stderr>:[rank5]: \x1b[31m{}\x1b[0m\r",
            line.replace('\t', "#011")
        )
    };
    assert_all_known(|log| each_line(log, dress), |_| false);
    assert_all_known(
        |log| each_line(log, |line| format!("812.4s\t97\t#033[1m{}", line.replace(": ", ":[0m "))),
        |_| false,
    );
}

#[test]
fn reads_wrapped_lines() {
    assert_all_known(|log| each_line(log, |line| wrap(&format!("[rank0]: {line}"), 67)), is_unknown);
}

#[test]
fn reads_what_loggers_and_viewers_make_of_a_log() {
    let numbered = |log: &str| log.lines().zip(98..).map(|(line, at)| format!("{at:>6}\t{line}\n")).collect();
    let events = |log: &str| log.lines().map(|line| json!({"timestamp": 7, "message": line})).collect::<Vec<_>>();
    let forms: [&dyn Fn(&str) -> String; 10] = [
        &numbered,
        &|log| each_line(log, |line| format!("Jan  5 10:00:01 gpu1 python[42]: {line}")),
        &|log| format!("Jan  5 10:00:01 gpu1 python[42]: {}", log.replace('\n', "#012").replace('\t', "#011")),
        &|log| each_line(log, |line| format!("(Engine pid=812) ERROR 03-04 09:15:02 [core.py:918] {line}")),
        &|log| each_line(log, |line| format!("worker.7 <stderr> ~ {line}")),
        &|log| format!("{}\n{}\n", json!({"message": "start"}), json!({"level": "error", "failure": log})),
        &|log| format!("{:#}", json!({"events": events(log)})),
        &|log| json!({"events": events(log)}).to_string(),
        &|log| format!("step 1\n{}{log}", "\0".repeat(9000)),
        &|log| format!("{{\n  \"zero_optimization\": {{\"stage\": 3}},\n  \"train_batch_size\": 8\n}}\n{log}"),
    ];
    let samples = ["one of 2 shards", "896 MiB", "IndexError", "(1, 2048, 256)"];
    for (form, phrase) in forms.iter().flat_map(|form| samples.map(|phrase| (form, phrase))) {
        let (plain, log) = (check(&[("log", &log_with(phrase))], &[]), form(&log_with(phrase)));
        let (checked, code) = (check(&[("log", &log)], &[]), plain.codes("error")[0]);
        assert_eq!(checked.codes("error"), [code], "{log}");
        // An unknown error is quoted, and what looks like a string or a comment in it is blanked.
        let [got, wanted] = [&checked, &plain].map(|report| report.message(code).split("list index").next());
        assert_eq!(got, wanted, "{log}");
    }
}

#[test]
fn reads_interleaved_copies() {
    assert_all_known(
        |log| interleave(&each_line(log, |line| wrap(line, 100)), |rank| format!("[rank{rank}]: ")),
        is_unknown,
    );
    assert_all_known(|log| interleave(log, |_| String::new()), |_| false);
}

#[test]
fn knows_a_message_without_its_traceback_or_class() {
    let line = log_with("one of 2 shards").lines().last().unwrap().trim().to_owned();
    assert_eq!(check(&[("paste", &line)], &[]).codes("error"), ["partial-tensor"]);
    let doubtful = check(&[("paste", "RecursionError: maximum recursion depth exceeded\n")], &[]);
    assert!(
        doubtful.finding("zero-init-recursion")["help"].to_string().contains("other mistakes raise the same error")
    );
}

#[test]
fn ignores_messages_in_the_code_that_a_traceback_quotes() {
    let log = "ValueError                                Traceback (most recent call last)
File /venv/keras/src/distribution/distribution_lib.py:165, in DeviceMesh.__init__(self, shape, axis_names, devices)
    152     raise ValueError(
    153         \"Shape and axis_names cannot be empty. Received: \"
--> 165     raise ValueError(

ValueError: Shape does not match the number of devices. Received: shape=(1, 8); devices.shape=(1,)
";
    assert!(check(&[("log", log)], &[]).message("invalid-call").contains("needs 8 devices, and JAX sees 1"));
}

#[test]
fn a_script_that_mentions_errors_is_no_log() {
    let script = r#"from keras.errors import (
    SomeError
)
def load():
    """Raises:
        RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB
    """
    # ValueError: Shape and axis_names cannot be empty.
    if "CUDA out of memory" in log:
        raise RuntimeError('size mismatch: CUDA out of memory')
"#;
    let checked = check(&[("train.py", script)], &["--model", "gemma_2b_en"]);
    assert_eq!(checked.codes("error"), [""; 0]);
}

#[test]
fn an_unknown_log_quotes_the_first_failure_and_not_the_launcher() {
    let log = format!(
        "{TRACEBACK}KeyError: 'labels'\n{TRACEBACK}torch.distributed.elastic.errors.ChildFailedError: train.py\n"
    );
    let checked = check(&[("log", &log)], &[]);
    assert_eq!(checked.status, 1);
    assert!(checked.message("unknown-log").contains("KeyError: 'labels'"));
    assert!(check(&[("log", TRACEBACK)], &[]).message("unknown-log").contains("ends before its error message"));
}

fn variables(checked: &Checked, code: &str) -> Vec<String> {
    serde_json::from_value(checked.finding(code)["variables"].clone()).unwrap()
}

#[test]
fn a_model_names_the_variable() {
    let checked = check(&[("log", &log_with("(1, 2048, 256)"))], &["--model", "gemma_2b_en"]);
    assert!(checked.message("indivisible").starts_with("1 KV head cannot be split 8 ways"));
    assert_eq!(
        variables(&checked, "indivisible")[..2],
        ["decoder_block_0/attention/key/kernel", "decoder_block_0/attention/value/kernel"]
    );

    let llama = fixture("truth/torch/models/llama_3_1_8b.config.json");
    let checked = check(&[("log", &log_with("has 64 outputs"))], &["--model", &llama]);
    assert_eq!(
        variables(&checked, "head-split")[..2],
        ["model.layers.0.self_attn.k_proj.weight", "model.layers.0.self_attn.v_proj.weight"]
    );
}

#[test]
fn joins_the_plans_own_finding() {
    let rules = r#"{"decoder_block.*attention.*(query|key|value).*kernel.*": ["model", null, null]}"#;
    let options = ["--model", "gemma_7b_en", "--mesh", "batch=1,model=8", "--lora-rank", "8"];
    let alone = check(&[("rules.json", rules)], &options);
    let checked = check(&[("rules.json", rules), ("log", &log_with("3 entries"))], &options);
    assert_eq!(checked.list("findings").len(), alone.list("findings").len());
    assert!(variables(&checked, "rank-mismatch").iter().all(|path| path.ends_with("lora_kernel_b")));
    assert!(checked.finding("rank-mismatch").to_string().contains("the log shows this error"));
}

#[test]
fn a_log_may_open_with_a_bracket_or_be_json() {
    let record = |line: &str| json!({"stream_name": "stderr", "time": 1.5, "data": format!("{line}\n")}).to_string();
    assert_all_known(|log| format!("[{}\n]", log.lines().map(record).collect::<Vec<_>>().join("\n,")), |_| false);
    assert_all_known(|log| format!("{{'loss': 1.9}}\nloading model_type llama\n{log}"), |_| false);
    for opening in ["{'text': ['a']}\n", "Features: ['text']\n"] {
        assert_eq!(
            check(&[("log", &(opening.to_owned() + &log_with("896 MiB")))], &[]).codes("error"),
            ["out-of-memory"]
        );
    }
    let long = format!("[{{{}\n", "-".repeat(1 << 20)).repeat(17) + &log_with("896 MiB");
    assert_eq!(check(&[("log", &long)], &[]).codes("error"), ["out-of-memory"]);
}

#[test]
fn a_run_that_was_killed_or_timed_out_is_a_log() {
    let timeout =
        "[rank1]:[E ProcessGroupNCCL.cpp:563] [Rank 1] Watchdog caught collective operation timeout: WorkNCCL\n";
    for (log, hint) in [
        (timeout, "timed out waiting"),
        ("steps = 10\nrun.sh: line 3:  1234 Killed     python train.py\n", "host memory"),
        ("traceback : Signal 9 (SIGKILL) received by PID 12\n", "host memory"),
        (&format!("[rank0]: KeyError: 'labels'\n{timeout}"), "labels"),
    ] {
        assert!(check(&[("log", log)], &[]).finding("unknown-log").to_string().contains(hint), "{log}");
    }
}

#[test]
fn a_plan_beside_the_log_settles_a_common_message() {
    let llama = fixture("truth/torch/models/tiny_llama.config.json");
    let codes = |log: &str, plan| {
        check(&[("log", log), ("plan", plan)], &["--model", &llama, "--devices", "2"]).codes("error").join(" ")
    };
    let log = log_with("nothing here shows tensor parallelism");
    assert_eq!(codes(&log, "tp_plan = 'auto'"), "unpaired-styles");
    assert_eq!(codes(log.lines().last().unwrap(), "distributed_type: FSDP"), "unknown-log");
}
