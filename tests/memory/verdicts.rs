//! Fits, tight or out of memory, and what to do about it.

use crate::common::{Checked, fixture};
use crate::{GEMMA, GIB, bytes, check, fit, layout};

fn gemma_7b(options: &str) -> Checked {
    check(&[("plan.py", &layout((1, 8), GEMMA))], &format!("--model gemma_7b_en --accelerator v3-8 {options}"))
}

fn severity(report: &Checked) -> &str {
    report.finding("out-of-memory")["severity"].as_str().unwrap()
}

#[test]
fn without_an_accelerator_there_is_no_verdict() {
    let report = check(&[], "--model llama3_8b_en --batch-size 1024");
    assert!(report.json["memory"]["fit"].is_null() && !report.has("out-of-memory"));
}

#[test]
fn a_sharded_lora_run_fits() {
    let report = gemma_7b("--lora-rank 8 --batch-size 2 --sequence-length 512");
    assert_eq!(*fit(&report, "verdict"), "fits");
    assert!(!report.has("out-of-memory") && !report.has("tight-memory"));
}

#[test]
fn the_largest_batch_and_sequence_are_the_last_that_fit() {
    let run = |batch: u64, sequence: u64| {
        gemma_7b(&format!("--lora-rank 8 --batch-size {batch} --sequence-length {sequence}"))
    };
    let report = run(1, 256);
    let [batch, sequence] = ["largest_batch", "longest_sequence"].map(|field| fit(&report, field).as_u64().unwrap());
    for (fits, tight) in [(run(batch, 256), run(batch + 1, 256)), (run(1, sequence), run(1, sequence + 1))] {
        assert_eq!((fit(&fits, "verdict").as_str(), fit(&tight, "verdict").as_str()), (Some("fits"), Some("tight")));
    }
}

#[test]
fn a_large_batch_is_an_error_that_accumulation_cures() {
    let report = gemma_7b("--lora-rank 8 --batch-size 64 --sequence-length 512");
    assert_eq!((report.status, severity(&report)), (1, "error"));
    let remedy = format!("use a batch of {} with", fit(&report, "largest_batch"));
    assert!(fit(&report, "remedy").as_str().unwrap().starts_with(&remedy));
}

#[test]
fn weights_that_overflow_are_an_error_whatever_the_step() {
    let report = check(&[], "--model gemma_7b_en --accelerator v3-8");
    assert_eq!(severity(&report), "error");
    assert!(fit(&report, "largest_batch").is_null());
    assert!(fit(&report, "remedy").as_str().unwrap().contains("spread the weights over all 8 devices"));
}

#[test]
fn an_overflow_that_rests_on_a_default_is_a_warning() {
    // Nothing says that this model is trained, nor, in the second, how long its sequences are.
    for report in [gemma_7b(""), gemma_7b("--lora-rank 8 --batch-size 16")] {
        assert!(report.status == 0 && report.has("tight-memory") && !report.has("out-of-memory"));
    }
    assert_eq!(severity(&gemma_7b("--lora-rank 8 --batch-size 16 --sequence-length 1024")), "error");
}

#[test]
fn the_verdict_changes_at_the_ends_of_the_range() {
    let step = "--model Qwen/Qwen2.5-0.5B --lora-rank 4 --batch-size 4 --sequence-length 1024";
    let report = check(&[], step);
    let [low, high] = ["low", "high"].map(|end| bytes(&report, end));
    let between = report.json["memory"]["between"].as_array().unwrap();
    assert_eq!(between.iter().map(|part| part["bytes"].as_u64().unwrap()).sum::<u64>(), high - low);
    let cases =
        [(low - 99, "out-of-memory", 1), (low + 99, "tight", 0), (high - 99, "tight", 0), (high + 99, "fits", 0)];
    for (size, verdict, status) in cases {
        let report = check(&[], &format!("{step} --accelerator {}GiB", size as f64 / GIB as f64));
        assert_eq!((fit(&report, "verdict").as_str(), report.status), (Some(verdict), status));
    }
}

#[test]
fn the_short_report_carries_the_fit_and_its_range() {
    let arguments = ["check", "--quiet", "--model", "Qwen/Qwen2.5-0.5B", "--lora-rank", "4", "--accelerator", "L4"];
    let text = String::from_utf8(crate::common::binary().args(arguments).output().unwrap().stdout).unwrap();
    let line = text.lines().find(|line| line.starts_with("A step needs")).unwrap_or_else(|| panic!("{text}"));
    assert!(line.contains("iB to ") && line.contains("It fits L4"), "{line}");
}

#[test]
fn overflowing_only_jax_s_share_of_a_gpu_is_a_warning() {
    let report = check(&[], "--model gemma_7b_en --lora-rank 4 --sequence-length 32 --accelerator 1xA100");
    assert_eq!(severity(&report), "warning");
}

#[test]
fn weights_alone_never_earn_fits() {
    let model = fixture("truth/keras/models/plain_convnet.config.json");
    let report = crate::common::check(&[], &["--model", &model, "--accelerator", "H100"]);
    assert_eq!(*fit(&report, "verdict"), "unknown");
    assert!(report.json["unchecked"].to_string().contains("activations"));
}

#[test]
fn a_plan_that_fails_gets_no_verdict() {
    let report = check(&[("plan.py", &layout((1, 8), GEMMA))], "--model gemma_2b_en --accelerator 8x1GiB");
    assert_eq!(report.codes("error"), ["indivisible"]);
    assert_eq!(*fit(&report, "verdict"), "unknown");
}
