//! `check` on a folder.

use crate::common::Scratch;
use crate::{BAD, GOOD, IMPORTS, NONE, leaves_unchecked, split, value};

fn accelerate(processes: u32) -> String {
    format!(
        "compute_environment: LOCAL_MACHINE\ndistributed_type: FSDP\nnum_processes: {processes}\nfsdp_config:\n  fsdp_version: 2\n"
    )
}

#[test]
fn a_launch_line_picks_its_config_and_the_rest_is_passed_over() {
    let train =
        format!("{IMPORTS}Trainer(AutoModelForCausalLM.from_pretrained('gpt2'), TrainingArguments('out')).train()\n");
    let scratch = Scratch::new(&[
        ("train.py", &train),
        ("configs/four.yaml", &accelerate(4)),
        ("configs/two.yaml", &accelerate(2)),
        ("run.sh", "accelerate launch --config_file configs/four.yaml train.py\n"),
        ("prepare.py", "import json\nrows = json.load(open('a.json'))\nplot(rows\n"),
        ("data/a.json", "{\"text\": 1}"),
        ("out/config.json", "{\"model_type\": \"llama\"}"),
        (".gitignore", "old/\n"),
        ("old/train.py", &split(BAD)),
        ("env/pyvenv.cfg", ""),
        ("env/lib/other.py", &split(BAD)),
    ]);
    let report = scratch.check(&["."]);
    assert_eq!((value(&report, "devices"), value(&report, "model")), ("4", "gpt2"));
    assert!(report.status == 0 && !report.has("syntax-error") && !leaves_unchecked(&report, "found nothing to use"));

    std::fs::remove_file(scratch.path("run.sh")).expect("the file is there");
    assert!(leaves_unchecked(&scratch.check(&["."]), "which of the folder's 2 configs"));
}

#[test]
fn every_script_of_a_folder_is_checked() {
    let scratch = Scratch::new(&[("p/a.py", &split(GOOD)), ("p/deep/b.py", &split(BAD))]);
    let report = scratch.check(&["p", "p/a.py", "--devices", "8"]);
    assert_eq!(report.codes("error"), ["head-split"]);
    assert_eq!(scratch.check(&["p", "--devices", "4"]).codes("error"), NONE);
}

#[test]
fn a_config_is_not_pressed_on_one_of_several_scripts() {
    let scratch = Scratch::new(&[("a.py", &split(GOOD)), ("b.py", &split(GOOD)), ("fsdp.yaml", &accelerate(3))]);
    let report = scratch.check(&["."]);
    assert!(report.status == 0 && leaves_unchecked(&report, "which of the folder's scripts"));
}

#[test]
fn fixes_are_written_to_the_file_that_they_are_in() {
    let rules = "RULES = {'token_embedding/embeddings': ('modle', None)}\n";
    let train = "import keras, keras_hub\nfrom rules import RULES
plan = keras.distribution.LayoutMap(keras.distribution.DeviceMesh((1, 8), ('batch', 'model')))\nplan.update(RULES)
keras.distribution.set_distribution(keras.distribution.ModelParallel(layout_map=plan))
keras_hub.models.GemmaCausalLM.from_preset('gemma_2b_en')\n";
    let scratch = Scratch::new(&[("p/a.json", "{}1"), ("p/rules.py", rules), ("p/main.py", train)]);
    let run = scratch.run(&["check", "p", "--fix", "--unsafe-fixes"]);
    assert_eq!(run.status, 0, "{}{}", run.stdout, run.stderr);
    assert!(scratch.read("p/rules.py").contains("'model'") && scratch.read("p/main.py") == train);
}

#[test]
fn a_folder_with_nothing_or_too_much_is_refused() {
    let scratch = Scratch::new(&[("p/notes.md", "Hello.")]);
    assert!(scratch.run(&["check", "p"]).stderr.contains("p holds no script"));
    (0..=1000).for_each(|number| scratch.write(&format!("p/{number}.py"), "x = 1\n"));
    assert!(scratch.run(&["check", "p"]).stderr.contains("folder limit of 1,000"));
}
