//! Sound inputs for each parser, from which the fuzzer starts.

use std::fs;

use crate::common::{fixture, json_lines};
use crate::forms::FORMS;

/// The file to be changed, and the model that it is checked against.
pub struct Seed {
    pub content: Vec<u8>,
    pub model: Option<Vec<u8>>,
    pub options: &'static [(&'static str, &'static str)],
}

fn read(path: &str) -> Vec<u8> {
    fs::read(fixture(path)).unwrap()
}

/// The files of a folder whose names end so, if they are small enough to be quick.
fn files(folder: &str, ending: &str) -> Vec<Vec<u8>> {
    let mut paths: Vec<_> = fs::read_dir(fixture(folder))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.to_string_lossy().ends_with(ending))
        .collect();
    paths.sort();
    paths.iter().filter_map(|path| fs::read(path).ok()).filter(|content| content.len() < 40_000).collect()
}

/// The same among the field cases, each of which has a folder.
fn in_field(ending: &str) -> Vec<Vec<u8>> {
    let cases = fs::read_dir(fixture("truth/field")).unwrap().map(|entry| entry.unwrap());
    let mut names: Vec<_> = cases.filter(|case| case.path().is_dir()).map(|case| case.file_name()).collect();
    names.sort();
    names.iter().flat_map(|name| files(&format!("truth/field/{}", name.display()), ending)).collect()
}

/// One field of each case: text as it is, and anything else as JSON.
fn column(suite: &str, field: &str) -> Vec<Vec<u8>> {
    let text = |value: &serde_json::Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned).into();
    json_lines(fixture(suite)).iter().map(|case| text(&case[field])).collect()
}

fn printed_listings() -> Vec<Seed> {
    let cases = json_lines(fixture("listings/printed.jsonl"));
    let recorded =
        cases.iter().flat_map(|case| ["printed", "parameters"].map(|field| case[field].as_str().unwrap().to_owned()));
    let forms =
        FORMS.iter().map(|(first, second)| format!("{first}\n{second}").replace("{p}", "attention/query/kernel"));
    let options = &[("lora_targets", "query,q_proj,c_attn,embed_tokens"), ("lora_rank", "2")];
    forms.chain(recorded).map(|text| Seed { content: text.into(), model: None, options }).collect()
}

/// Each kind of input by name, with its share of the run and its seeds. Plans get less: trying their fixes is slow.
pub fn all() -> Vec<(&'static str, u64, Vec<Seed>)> {
    let (gemma, llama) =
        (read("truth/keras/models/gemma_tiny.config.json"), read("truth/torch/models/tiny_llama.config.json"));
    let with = |model: Option<&Vec<u8>>, contents: Vec<Vec<u8>>| {
        contents.into_iter().map(|content| Seed { content, model: model.cloned(), options: &[] }).collect::<Vec<_>>()
    };
    let own = |ending: &str| files("fuzz/seeds", ending);
    let small = |folder: &str, ending: &str| {
        [format!("_2l{ending}"), format!("tiny{ending}")]
            .iter()
            .flat_map(|ending| files(folder, ending))
            .collect::<Vec<_>>()
    };
    let tiny_torch: Vec<_> = files("truth/torch/models", ".config.json")
        .into_iter()
        .filter(|config| config.windows(5).any(|text| text == b": 64,"))
        .collect();
    let plain = ["mlp", "nested", "convnet", "attention"]
        .map(|name| read(&format!("truth/keras/models/plain_{name}.config.json")));
    let on_accelerator = |contents: Vec<Vec<u8>>| {
        let options = &[("accelerator", "a100-40gb"), ("ignore", "large-replica")];
        contents.into_iter().map(|content| Seed { content, model: None, options }).collect::<Vec<_>>()
    };
    let flax = [column("truth/flax/random.jsonl", "script"), files("truth/flax/scenarios", ".py")].concat();
    let kinds = vec![
        ("Keras plans", 1, with(Some(&gemma), column("truth/keras/cases.jsonl", "layout"))),
        ("PyTorch plans", 3, with(Some(&llama), column("truth/torch/cases.jsonl", "layout"))),
        ("evaluator", 4, with(Some(&gemma), own(".py"))),
        (
            "notebooks and pastes",
            2,
            with(
                Some(&gemma),
                [own(".ipynb"), own(".md"), files("truth/scenarios", ".py")]
                    .into_iter()
                    .flatten()
                    .filter(|text| !text.windows(12).any(|text| text == b"transformers"))
                    .collect(),
            ),
        ),
        (
            "PyTorch scripts",
            3,
            with(
                Some(&llama),
                [files("truth/scenarios", "-save.py"), files("truth/scenarios", "-init.py"), own(".sh"), own(".torch")]
                    .concat(),
            ),
        ),
        ("scripts with their model", 3, with(None, own(".whole"))),
        ("regexes and bare rules", 1, with(Some(&gemma), own(".json"))),
        ("adapter configs", 5, with(Some(&llama), files("truth/torch/checkpoints/healthy", "adapter_config.json"))),
        (
            "model configs",
            20,
            with(None, [small("truth/keras/models", ".config.json"), tiny_torch, plain.to_vec()].concat()),
        ),
        ("listings", 15, with(None, [small("truth/keras/models", ".vars.tsv"), own(".txt")].concat())),
        ("printed listings with LoRA", 15, printed_listings()),
        ("Transformers families", 4, with(None, column("torch_models/architectures-5.jsonl", "config"))),
        ("recipes", 4, on_accelerator([in_field(".yaml"), in_field(".yml")].concat())),
        ("launch and serving commands", 4, on_accelerator(in_field(".sh"))),
        ("field scripts", 4, on_accelerator(in_field(".py"))),
        ("Flax scripts", 2, with(None, flax)),
        ("error logs", 18, with(None, [own(".log"), in_field(".log")].concat())),
        ("checkpoints", 30, with(Some(&llama), [own(".safetensors"), own(".pt")].concat())),
    ];
    kinds.iter().for_each(|(name, _, seeds)| assert!(!seeds.is_empty(), "no seeds for {name}"));
    kinds
}
