use crate::common;
use crate::{NONE, leaves_unchecked, model, script, value};

const QLORA: &str = r#"
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig
from trl import SFTConfig, SFTTrainer
from peft import LoraConfig

settings = {"model": "mistralai/Mistral-7B-v0.3", "rank": 16}
tokenizer = AutoTokenizer.from_pretrained("someone/a-tokenizer")
model = AutoModelForCausalLM.from_pretrained(
    settings["model"],
    dtype=torch.float16,
    device_map="auto",
    quantization_config=BitsAndBytesConfig(load_in_4bit=True),
)
unused = LoraConfig(r=2)
arguments = SFTConfig("out", per_device_train_batch_size=3, max_length=768, gradient_checkpointing=True)
SFTTrainer(model, args=arguments, peft_config=LoraConfig(r=settings["rank"])).train()
"#;

#[test]
fn a_script_gives_its_model_and_step() {
    let report = script(QLORA, &[]);
    assert_eq!(report.codes("error"), NONE);
    let wanted = [
        ("model", "mistralai/Mistral-7B-v0.3"),
        ("dtype", "float16"),
        ("quantization", "int4"),
        ("lora_rank", "16"),
        ("batch_size", "3"),
        ("sequence_length", "768"),
        ("devices", "1"),
    ];
    for (name, wanted) in wanted {
        assert_eq!(value(&report, name), wanted);
    }
    assert!(leaves_unchecked(&report, "device_map"));
}

#[test]
fn options_override_the_text() {
    let report = script(QLORA, &["--model", &model("tiny_llama"), "--lora-rank", "2", "--quantization", "none"]);
    let weight = report.variable("base_model.model.model.layers.0.self_attn.q_proj.base_layer.weight");
    assert_eq!((weight["shape"][0].as_u64(), weight["dtype"].as_str()), (Some(64), Some("float16")));
    assert_eq!(value(&report, "lora_rank"), "2");
}

#[test]
fn an_unknown_model_is_asked_for() {
    let report = script("AutoModelForCausalLM.from_pretrained('meta-llama/Lama-3.1-8B', tp_plan='auto')", &[]);
    assert!(report.finding("needs-input").to_string().contains("`meta-llama/Llama-3.1-8B`"));
    assert_eq!(
        script("AutoModelForCausalLM.from_pretrained(pick(), tp_plan='auto')", &[]).codes("error"),
        ["needs-input"]
    );
    assert_eq!(script("tp_plan = 'auto'", &[]).message("needs-input"), "the script does not name a model to load");
}

#[test]
fn configs_and_heads_change_the_model() {
    let changed = "config = AutoConfig.from_pretrained('meta-llama/Llama-3.1-8B')
config.num_hidden_layers = 1
model = AutoModelForCausalLM.from_config(config)";
    assert_eq!(script(changed, &[]).list("variables").len(), 12);
    let built =
        "LlamaForCausalLM(LlamaConfig(hidden_size=64, num_attention_heads=4, num_hidden_layers=1, vocab_size=99))";
    assert_eq!(script(built, &[]).variable("lm_head.weight")["shape"][0], 99);
    let classifier = "AutoModelForSequenceClassification.from_pretrained('meta-llama/Llama-3.1-8B', num_labels=5)";
    assert_eq!(script(classifier, &[]).variable("score.weight")["shape"][0], 5);
}

#[test]
fn launch_lines_give_the_device_count() {
    let cases = [
        ("torchrun --nproc-per-node=4 train.py --nproc_per_node 9", "4"),
        ("torchrun --nnodes 2 \\\n  --nproc_per_node 8 train.py", "16"),
        ("CUDA_VISIBLE_DEVICES=0,1,2 torchrun --nproc_per_node gpu train.py", "3"),
        ("python -m torch.distributed.run --nproc_per_node 6 train.py", "6"),
        ("cd work && deepspeed --num_gpus 2 --num_nodes 3 train.py", "6"),
        ("deepspeed --include localhost:4,5 train.py", "2"),
        ("accelerate launch --num_machines 2 --num_processes 16 train.py", "16"),
        ("pip install deepspeed accelerate", "1"),
    ];
    for (line, devices) in cases {
        let report = script(&format!("AutoModel.from_pretrained('gpt2')\n!{line}\n"), &[]);
        assert_eq!(value(&report, "devices"), devices, "{line}");
    }
    let unknown = script("AutoModel.from_pretrained('gpt2')\n!torchrun --nproc_per_node $GPUS train.py\n", &[]);
    assert!(leaves_unchecked(&unknown, "the number of devices"));
}

#[test]
fn a_launch_line_alone_describes_a_run() {
    let line = "#!/bin/bash\ndeepspeed --num_gpus 4 sft.py --model_name_or_path Qwen/Qwen2.5-7B --deepspeed ds.json \
                --per_device_train_batch_size 2 --gradient_accumulation_steps 2 --bf16 --lora_r 32\n";
    let json = r#"{"train_batch_size": 32, "train_micro_batch_size_per_gpu": "auto", "gradient_accumulation_steps": "auto",
                   "zero_optimization": {"stage": 3}}"#;
    let report = common::check(&[("run.sh", line), ("ds.json", json)], &[]);
    assert!(report.message("batch-mismatch").starts_with("`train_batch_size` is 32, but must be 16"));
    assert_eq!((value(&report, "lora_rank"), value(&report, "model")), ("32", "Qwen/Qwen2.5-7B"));
}

#[test]
fn what_is_not_modelled_is_listed() {
    let cases = [
        ("parallelize_module(model, mesh, {'mlp.c_fc': ColwiseParallel()})", "parallelize_module"),
        ("model.resize_token_embeddings(50300)", "resized vocabulary"),
        ("get_peft_model(model, IA3Config())", "IA3Config"),
        ("PeftModel.from_pretrained(model, 'adapter')", "adapter_config.json"),
        ("!accelerate launch --config_file fsdp.yaml train.py", "fsdp.yaml"),
        ("judge = AutoModel.from_pretrained('t5-base')", "other models"),
    ];
    for (line, words) in cases {
        let report = script(&format!("model = AutoModelForCausalLM.from_pretrained('gpt2')\n{line}\n"), &[]);
        assert!(report.status == 0 && leaves_unchecked(&report, words), "{line}: {}", report.json["unchecked"]);
    }
}

#[test]
fn an_adapter_on_the_positions_of_opt_is_given_the_mask() {
    let run = |targets| script("LoraConfig()", &["--model", &model("tiny_opt"), "--lora-targets", targets]);
    assert!(run("q_proj,embed_positions").message("no-lora-target").contains("attention mask"));
    assert!(!run("q_proj,embed_tokens").has("no-lora-target"));
}
