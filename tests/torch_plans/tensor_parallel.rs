use serde_json::json;

use crate::common::{self, Checked};
use crate::{NONE, leaves_unchecked, mended, model, script, value};

/// A plan in which `~` stands for `model.layers.*.`.
fn plan(rules: &[(&str, &str)]) -> String {
    let rules = rules.iter().map(|(key, style)| format!("    '{}': '{style}',\n", key.replace('~', "model.layers.*.")));
    format!("tp_plan = {{\n{}}}\n", rules.collect::<String>())
}

fn on(name: &str, devices: &str, text: &str, more: &[&str]) -> Checked {
    script(text, &[&["--model", &model(name), "--devices", devices], more].concat())
}

#[test]
fn each_fault_has_its_own_code_and_a_fix() {
    let attention = |column, row| {
        let names = ["~self_attn.q_proj", "~self_attn.k_proj", "~self_attn.v_proj", "~self_attn.o_proj"];
        names.into_iter().zip([column, column, column, row]).collect::<Vec<_>>()
    };
    let cases = [
        ("tiny_llama", vec![("~mlp.down_proj", "replicate")], "unpaired-styles"),
        ("tiny_llama", vec![("~mlp.up_proj", "colwise_rep")], "unpaired-styles"),
        ("tiny_llama", vec![("lm_head", "colwise")], "ungathered-head"),
        ("tiny_llama", vec![("model.embed_tokens", "rowwise")], "misplaced-style"),
        ("tiny_llama", vec![("~mlp.up_proj", "columnwise")], "invalid-layout"),
        ("tiny_llama", vec![("layers.*.mlp.up_proj", "colwise")], "dead-rule"),
        ("tiny_llama", vec![("model.layers.0.mlp.up_proj", "colwise")], "dead-rule"),
        ("tiny_llama", vec![("~input_layernorm", "embedding_colwise")], "rank-mismatch"),
        ("tiny_llama_tied", vec![("model.embed_tokens", "replicate")], "tied-conflict"),
        ("tiny_llama_tied", vec![("model.embed_tokens", "embedding_colwise")], "tied-conflict"),
        ("tiny_phi3", vec![("~mlp.gate_up_proj", "colwise"), ("~mlp.down_proj", "rowwise")], "fused-split"),
        ("tiny_phi3", vec![("~self_attn.qkv_proj", "colwise"), ("~self_attn.o_proj", "rowwise")], "fused-split"),
        ("tiny_mixtral", vec![("~mlp.experts.gate_up_proj", "packed_colwise")], "misplaced-style"),
        ("tiny_olmo2", attention("colwise", "rowwise"), "unsplittable-attention"),
        ("tiny_gemma", attention("colwise", "rowwise"), "head-split"),
    ];
    for (name, rules, code) in cases {
        let text = plan(&rules);
        assert_eq!(on(name, "2", &text, &[]).codes("error"), [code], "{text}");
        let fixed = mended(&[("plan.py", &text)], &["--model", &model(name), "--devices", "2"]);
        assert!(!fixed.contains('"'), "the quotes changed: {fixed}");
    }
}

#[test]
fn a_split_head_comes_with_the_sizes_that_work() {
    let text = "model = AutoModelForCausalLM.from_pretrained('Qwen/Qwen2.5-7B', tp_plan='auto', tp_size=8)\n\
                # torchrun --nproc-per-node=8 train.py\n";
    let report = script(text, &[]);
    assert!(report.message("head-split").starts_with("28 query heads and 4 KV heads cannot be split 8 ways"));
    assert!(report.finding("head-split").to_string().contains("the sizes that work are 1, 2 and 4"));
    assert!(mended(&[("train.py", text)], &[]).contains("'model.layers.*.self_attn.q_proj': 'colwise_gather_output'"));
}

#[test]
fn auto_is_mended_into_a_dict_when_the_devices_are_fixed() {
    let options = ["--model", &model("tiny_qwen3"), "--devices", "8", "--lora-rank", "4"];
    let fixed = mended(&[("plan.py", "tp_plan = \"auto\"\n")], &options);
    assert!(fixed.contains("\"model.layers.*.self_attn.k_proj\": \"colwise_gather_output\""), "{fixed}");
    assert_eq!(script(&fixed, &options).codes("warning"), NONE);
}

#[test]
fn versions_differ() {
    let old = ["--pin", "transformers==4.57.6"];
    let auto = "tp_plan = 'auto'";
    let head = |report: &Checked| report.variable("lm_head.weight")["shard_shape"].clone();
    assert_eq!(head(&on("tiny_llama", "2", auto, &old)), json!([256, 64]));
    assert_eq!(head(&on("tiny_llama", "2", auto, &[])), json!([128, 64]));
    assert_eq!(on("tiny_llama_bias", "3", auto, &old).codes("error"), ["indivisible"]);
    assert_eq!(on("tiny_llama", "2", auto, &[old[0], old[1], "--lora-rank", "4"]).codes("error"), ["unsupported-lora"]);

    let mlp = plan(&[("~mlp.gate_proj", "colwise"), ("~mlp.up_proj", "colwise"), ("~mlp.down_proj", "rowwise")]);
    assert_eq!(on("tiny_llama", "2", &mlp, &old).codes("error"), ["invalid-call"]);
    // Before 5.19 the dict replaces the model's own plan, so that the heads stay whole.
    assert_eq!(on("tiny_llama", "8", &mlp, &["--pin", "transformers==5.18.0"]).codes("error"), NONE);
    assert_eq!(on("tiny_llama", "8", &mlp, &[]).codes("error"), ["head-split"]);
}

#[test]
fn one_device_applies_no_rule() {
    let report = on("tiny_llama", "1", &plan(&[("lm_head", "colwise")]), &[]);
    assert_eq!(report.codes("error"), NONE);
    assert_eq!(report.variable("lm_head.weight")["shard_shape"], json!([256, 64]));
}

#[test]
fn a_model_without_a_plan_of_its_own_is_refused() {
    assert_eq!(on("tiny_gpt2", "2", "tp_plan = 'auto'", &[]).codes("error"), ["invalid-call"]);
    assert_eq!(on("tiny_gpt2", "2", "tp_plan = {}", &[]).codes("error"), NONE);
}

#[test]
fn a_plan_that_cannot_be_read_never_passes() {
    for text in
        ["tp_plan = load_plan()", "tp_plan = {'lm_head': pick()}", "tp_plan = {**shared(), 'lm_head': 'replicate'}"]
    {
        assert_eq!(on("tiny_llama", "2", text, &[]).codes("error"), ["needs-input"], "{text}");
    }
}

#[test]
fn sizes_must_multiply_to_the_launch() {
    let load = "AutoModelForCausalLM.from_pretrained('meta-llama/Llama-3.1-8B', \
                distributed_config=DistributedConfig(tp_size=2, fsdp_size=4))\n";
    let report = script(&format!("{load}!torchrun --nnodes 2 --nproc_per_node 4 train.py"), &[]);
    assert_eq!(report.codes("error"), NONE);
    assert_eq!(report.variable("model.layers.0.mlp.up_proj.weight")["shard_shape"], json!([1792, 4096]));
    assert_eq!(report.variable("model.layers.0.mlp.down_proj.weight")["shard_shape"], json!([1024, 7168]));
    let report = script(&format!("{load}!torchrun --nproc_per_node 4 train.py"), &[]);
    assert_eq!(report.message("conflicting-setup"), "the plan needs 8 devices, and the launch starts 4");
}

#[test]
fn with_no_device_count_the_report_says_so() {
    let report = script("AutoModelForCausalLM.from_pretrained('Qwen/Qwen2.5-7B', tp_plan='auto')", &[]);
    assert_eq!((report.status, value(&report, "devices")), (0, "2"));
    assert!(leaves_unchecked(&report, "since that number is not given"));
    assert_eq!(report.json["status"], "incomplete");
}

#[test]
fn a_mesh_names_the_tensor_axis() {
    let report = common::check(
        &[("plan.py", "tp_plan = 'auto'")],
        &["--model", &model("tiny_llama"), "--mesh", "batch=4,model=2"],
    );
    assert_eq!(report.variable("lm_head.weight")["spec"], json!(["model", null]));
    assert_eq!(report.variable("lm_head.weight")["shard_shape"], json!([128, 64]));
}

#[test]
fn neuron_keeps_half_of_a_tied_head() {
    let text = |id: &str| {
        format!(
            "from optimum.neuron import NeuronSFTConfig, NeuronSFTTrainer\n\
             model = AutoModelForCausalLM.from_pretrained('{id}')\n\
             arguments = NeuronSFTConfig('out', tensor_parallel_size=2)\n\
             NeuronSFTTrainer(model=model, args=arguments, peft_config=LoraConfig(r=16))\n\
             !pip install optimum-neuron==0.0.27\n\
             !torchrun --nproc_per_node 32 train.py\n"
        )
    };
    let tied = script(&text("meta-llama/Llama-3.2-1B"), &[]);
    assert!(tied.message("partial-tensor").ends_with("keeps only 64128 of its 128256 rows"));
    assert_eq!(tied.status, 0);
    assert!(!script(&text("meta-llama/Llama-3.1-8B"), &[]).has("partial-tensor"));
    assert!(!script(&text("meta-llama/Llama-3.2-1B"), &["--lora-rank", "0"]).has("partial-tensor"));
}
