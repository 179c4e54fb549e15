//! Whose a launch line is.

use crate::{BAD, GOOD, IMPORTS, NONE, common, leaves_unchecked, split, value};

fn by_flag() -> String {
    let parser = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--model')";
    format!("{IMPORTS}{parser}\nmodel = AutoModelForCausalLM.from_pretrained(p.parse_args().model, tp_plan='auto')\n")
}

#[test]
fn flags_go_to_the_script_that_the_line_names() {
    let lines = [
        format!("torchrun --nproc_per_node 8 tune/train.py --model {BAD}\npython merge.py --model {GOOD}\n"),
        format!("torchrun --nproc_per_node 8 -m tune.train --model {BAD} && torchrun --nproc_per_node 2 score.py\n"),
    ];
    for line in lines {
        let report = common::check(&[("train.py", &by_flag()), ("run.sh", &line)], &[]);
        assert_eq!((value(&report, "model"), value(&report, "devices")), (BAD, "8"), "{line}");
    }
}

#[test]
fn the_launch_of_another_script_is_left_open() {
    let line = "torchrun --nproc_per_node 4 score.py\n";
    let report = common::check(&[("train.py", &split(GOOD)), ("run.sh", line)], &[]);
    assert!(value(&report, "devices") != "4" && leaves_unchecked(&report, "the launch of `score.py`"));
    // A paste has no name of its own.
    assert_eq!(value(&common::check(&[("plan.py", &split(GOOD)), ("run.sh", line)], &[]), "devices"), "4");
}

#[test]
fn each_file_that_starts_a_script_is_a_run() {
    let [bad, good] = [BAD, GOOD].map(|model| format!("torchrun --nproc_per_node 8 train.py --model {model}\n"));
    let report = common::check(&[("train.py", &by_flag()), ("a.sh", &bad), ("b.sh", &good)], &[]);
    assert_eq!(report.codes("error"), ["head-split"]);
}

#[test]
fn a_comment_speaks_only_for_its_own_file() {
    let devices = |files: &[(&str, &str)]| value(&common::check(files, &[]), "devices").to_owned();
    let (script, line) = (split(GOOD), "# torchrun --nproc_per_node 4");
    assert_eq!(devices(&[("train.py", &format!("{script}{line} train.py\n"))]), "4");
    assert_eq!(devices(&[("copy.py", &format!("{line} train.py\n{script}"))]), "4");
    assert_eq!(devices(&[("copy.py", &format!("{script}{line} tune.py\n"))]), "4");
    assert_ne!(devices(&[("train.py", &format!("{script}{line} score.py\n"))]), "4");
    assert_ne!(devices(&[("train.py", &script), ("notes.py", &format!("{line} train.py\nx = 1\n"))]), "4");
}

#[test]
fn a_comment_alone_makes_no_error() {
    let line = "torchrun --nproc_per_node 3 train.py\n";
    let hinted = common::check(&[("train.py", &format!("# {line}{}", split(GOOD)))], &[]);
    assert_eq!(hinted.codes("error"), NONE);
    let launched = common::check(&[("train.py", &split(GOOD)), ("run.sh", line)], &[]);
    assert!(launched.status == 1 && launched.codes("error").iter().all(|code| hinted.codes("warning").contains(code)));
}
