//! KerasHub's presets, the handles that name them, and their stock layouts.

use std::fs;

use crate::assert_none;
use crate::common::{Checked, check, fixture, refusal};

/// Presets whose published count no config of their architecture gives, with the count of the original release.
const MISCOUNTED: [(&str, u64); 15] = [
    ("opt_2.7b_en", 2_651_591_680),
    ("opt_6.7b_en", 6_658_465_792),
    ("pali_gemma2_mix_28b_448", 27_651_076_848),
    ("pali_gemma2_pt_28b_448", 27_651_076_848),
    ("pali_gemma2_pt_28b_896", 27_654_615_792),
    ("paraphrase_minilm_l3_v2_en", 17_389_824),
    ("qwen2.5_7b_en", 7_615_616_512),
    ("qwen2.5_coder_1.5b", 1_543_714_304),
    ("qwen2.5_coder_14b", 14_770_033_664),
    ("qwen2.5_coder_7b", 7_615_616_512),
    ("qwen2.5_coder_instruct_1.5b", 1_543_714_304),
    ("qwen2.5_coder_instruct_14b", 14_770_033_664),
    ("qwen2.5_coder_instruct_7b", 7_615_616_512),
    ("whisper_base_en", 72_593_408),
    ("whisper_tiny_en", 37_760_256),
];

fn parameters(checked: &Checked) -> u64 {
    checked.json["parameters"]["total"].as_u64().unwrap()
}

#[test]
fn each_preset_has_its_published_count_or_says_that_it_has_not() {
    let table = fs::read_to_string(fixture("truth/keras/presets.tsv")).unwrap();
    assert_none(table.lines().skip(1).filter_map(|row| {
        let [name, _, published] = row.split('\t').collect::<Vec<_>>()[..] else { panic!("{row}") };
        let checked = check(&[], &["--model", name]);
        let original = MISCOUNTED.iter().find(|(known, _)| *known == name).map(|(_, count)| *count);
        let doubted = checked.json["unchecked"].to_string().contains("KerasHub publishes");
        let (got, wanted) = (parameters(&checked), original.unwrap_or(published.parse().unwrap()));
        (got != wanted || doubted != original.is_some()).then(|| format!("{name}: {got}, not {wanted}"))
    }));
}

fn from_preset(handle: &str) -> Checked {
    let script = format!(
        "import keras, keras_hub\nkeras.distribution.set_distribution(keras.distribution.DataParallel())\n\
         model = keras_hub.models.CausalLM.from_preset({handle:?})\n"
    );
    check(&[("train.py", &script)], &[])
}

#[test]
fn a_handle_names_its_preset_in_any_form() {
    for (handle, count) in [
        ("Gemma_2B_en", 2_506_172_416),
        ("kaggle://keras/gemma/keras/gemma_7b_en", 8_537_680_896),
        ("kaggle://keras/gemma2/keras/gemma2_9b_en/2", 9_241_705_984),
        ("/kaggle/input/gemma/keras/gemma_1.1_instruct_2b_en/3/", 2_506_172_416),
        ("hf://keras/llama3_8b_en", 8_030_261_248),
        ("hf://google/gemma-2b-it-keras", 2_506_172_416),
        ("google/gemma-2-9b-it", 9_241_705_984),
        ("hf://meta-llama/Meta-Llama-3.1-8B-Instruct", 8_030_261_248),
        // The converter keeps the tied head that the preset of the same model loses.
        ("hf://meta-llama/Llama-3.2-1B", 1_235_814_400),
    ] {
        assert_eq!(parameters(&from_preset(handle)), count, "{handle}");
    }
}

#[test]
fn each_hub_name_leads_to_a_preset() {
    let folder = format!("{}/src/model/families/keras", env!("CARGO_MANIFEST_DIR"));
    let files: String =
        fs::read_dir(folder).unwrap().map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    let tables = files.split("\n@hub").skip(1);
    let rows = tables.flat_map(|table| table.lines().skip(1).take_while(|row| row.starts_with(' ')));
    let names: Vec<_> = rows.filter_map(|row| row.split_whitespace().next()).collect();
    assert!(names.len() > 50);
    for name in names {
        assert_eq!(from_preset(&format!("hf://someone/{name}")).assumption("model")["value"], name);
    }
}

#[test]
fn an_unknown_preset_gets_the_nearest_and_a_way_out() {
    let message = refusal(&[], &["--model", "gemma_3b_en"]);
    assert!(message.contains("`gemma_2b_en`") && message.contains("print(v.path, v.shape, v.dtype)"), "{message}");
}

#[test]
fn stock_rules_follow_the_release() {
    let rules = |version: &str| {
        let script = "import keras, keras_hub\nmesh = keras.distribution.DeviceMesh((1, 8), ['batch', 'model'])\n\
                      layout = keras_hub.models.GemmaBackbone.get_layout_map(mesh)\n";
        let checked = check(&[("plan.py", script)], &["--model", "gemma_7b_en", "--pin", version]);
        (checked.list("rules").len(), checked.json["rules"].to_string().contains(".*kernel"))
    };
    assert_eq!(rules("keras-nlp==0.12.1"), (5, true));
    assert_eq!(rules("keras-nlp==0.14.0"), (6, false));
}
