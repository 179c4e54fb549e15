//! Several scripts: separate runs, or the parts of one.

use crate::{BAD, GOOD, IMPORTS, NONE, adapted, common, split, value};

#[test]
fn each_script_that_loads_a_model_is_checked_whatever_the_order() {
    let (good, bad) = (split(GOOD), split(BAD));
    let reports = [[("a.py", &*good), ("b.py", &*bad)], [("b.py", &*bad), ("a.py", &*good)]]
        .map(|files| common::check(&files, &["--devices", "8"]));
    for report in &reports {
        assert_eq!(report.codes("error"), ["head-split"]);
        assert_eq!(report.finding("head-split")["location"]["file"], "b.py");
    }
    assert_eq!(value(&reports[0], "model"), value(&reports[1], "model"));
}

#[test]
fn cells_that_are_pasted_as_files_share_their_names() {
    let cells = [
        ("1.py", IMPORTS),
        ("2.py", "R = 6\nmodel = AutoModelForCausalLM.from_pretrained('gpt2')\n"),
        ("3.py", "model = get_peft_model(model, LoraConfig(r=R))\n"),
    ];
    assert_eq!(value(&common::check(&cells, &[]), "lora_rank"), "6");
    let constants_last = [("train.py", &*format!("{IMPORTS}{}\n", adapted("R"))), ("values.py", "R = 6\n")];
    assert_eq!(value(&common::check(&constants_last, &[]), "lora_rank"), "6");
}

#[test]
fn a_plan_in_one_file_meets_the_model_of_another() {
    let plan = "import keras\nfrom keras.distribution import DeviceMesh, LayoutMap, ModelParallel
rules = LayoutMap(DeviceMesh((1, 8), ('batch', 'model')))\nrules['token_embedding/embeddings'] = ('model', None)
keras.distribution.set_distribution(ModelParallel(layout_map=rules))\n";
    let model = "import keras_hub\nlm = keras_hub.models.GemmaCausalLM.from_preset('gemma_2b_en')\n";
    for files in [[("rules.py", plan), ("model.py", model)], [("model.py", model), ("rules.py", plan)]] {
        let report = common::check(&files, &[]);
        assert_eq!(report.codes("error"), NONE);
        assert_eq!(report.variable("token_embedding/embeddings")["shard_shape"][0], 32_000);
    }
}
