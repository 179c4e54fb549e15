"""Record what Transformers builds from configs with other flags, odd sizes, other heads and fields left out.

Under Transformers 5 this writes truth/torch/models-extra/ and modules-5.jsonl; under 4, modules-4.jsonl.
A modules file holds each model's module tree, default `tp_plan` and `_no_split_modules`.
"""

import json
import warnings
from pathlib import Path

import torch
import transformers

HERE = Path(__file__).parent
TRUTH = HERE.parent / "truth/torch"
MAJOR = int(transformers.__version__.split(".")[0])

ODD = dict(vocab_size=101, hidden_size=48, intermediate_size=55, num_hidden_layers=1, num_attention_heads=6)
FLAGS = dict(ODD, num_key_value_heads=3, head_dim=10, attention_bias=True, mlp_bias=True, tie_word_embeddings=True)
UNTIED = dict(ODD, attention_bias=False, tie_word_embeddings=False)
LABELS = dict(ODD, id2label={"0": "a", "1": "b", "2": "c"})
MOE = dict(ODD, num_hidden_layers=4, moe_intermediate_size=9, num_experts_per_tok=2)
VISION = dict(hidden_size=24, intermediate_size=30, num_hidden_layers=1, num_attention_heads=2, image_size=64)

# Each model type with the stem of its classes' names.
STEMS = dict(
    bert="Bert", bloom="Bloom", deepseek_v3="DeepseekV3", falcon="Falcon", gemma="Gemma", gemma2="Gemma2",
    gemma3_text="Gemma3Text", gpt2="GPT2", gpt_neox="GPTNeoX", gpt_oss="GptOss", granite="Granite", jamba="Jamba",
    llama="Llama", mamba="Mamba", mistral="Mistral", mixtral="Mixtral", olmo2="Olmo2", opt="OPT", phi="Phi",
    phi3="Phi3", qwen2="Qwen2", qwen2_moe="Qwen2Moe", qwen3="Qwen3", qwen3_moe="Qwen3Moe", roberta="Roberta", t5="T5",
)  # fmt: skip
USUAL = dict(
    bert="BertForMaskedLM", gemma3="Gemma3ForConditionalGeneration", gemma3_text="Gemma3ForCausalLM",
    gpt2="GPT2LMHeadModel", roberta="RobertaForMaskedLM", t5="T5ForConditionalGeneration",
)  # fmt: skip
HEADS = dict(
    bare="Model", classifier="ForSequenceClassification", tokens="ForTokenClassification",
    answers="ForQuestionAnswering", choice="ForMultipleChoice", pretraining="ForPreTraining",
    sentences="ForNextSentencePrediction", encoder="EncoderModel",
)  # fmt: skip

SPECIAL = dict(
    llama_half=("llama", dict(ODD, dtype="bfloat16", torch_dtype="float16")),
    llama_nulls=("llama", dict(ODD, head_dim=None, num_key_value_heads=None, torch_dtype=None)),
    llama_labels=("llama", dict(ODD, architectures=["LlamaForSequenceClassification"], num_labels=1)),
    qwen2_null_kv=("qwen2", dict(ODD, num_key_value_heads=None)),
    mixtral_alias=("mixtral", dict(MOE, num_hidden_layers=1, num_experts=3, head_dim=None)),
    qwen3_moe_sparse=("qwen3_moe", dict(MOE, num_experts=3, decoder_sparse_step=2, mlp_only_layers=[3])),
    qwen3_moe_alias=("qwen3_moe", dict(MOE, num_hidden_layers=1, num_local_experts=3, mlp_only_layers=None)),
    qwen3_moe_dense=("qwen3_moe", dict(ODD, num_experts=0)),
    qwen2_moe_sparse=("qwen2_moe", dict(MOE, num_experts=3, mlp_only_layers=[0, 2], qkv_bias=False)),
    deepseek_v3_sparse=("deepseek_v3", dict(MOE, n_routed_experts=3, n_shared_experts=2, first_k_dense_replace=2)),
    deepseek_v3_half=("deepseek_v3", dict(ODD, num_local_experts=2, first_k_dense_replace=0, torch_dtype="bfloat16")),
    deepseek_v3_plain_query=("deepseek_v3", dict(FLAGS, q_lora_rank=None, v_head_dim=7, qk_rope_head_dim=4)),
    gpt_oss_alias=("gpt_oss", dict(ODD, num_experts=3, num_key_value_heads=2)),
    jamba_periods=("jamba", dict(MOE, num_experts=3, attn_layer_period=3, attn_layer_offset=0, expert_layer_offset=0)),
    jamba_biases=("jamba", dict(MOE, num_experts=1, mamba_conv_bias=False, mamba_proj_bias=True, mamba_expand=3)),
    jamba_head=("jamba", dict(FLAGS, attn_layer_offset=0, mamba_dt_rank="auto")),
    mamba_biases=("mamba", dict(ODD, use_bias=True, use_conv_bias=False, time_step_rank="auto", conv_kernel=3)),
    mamba_expand=("mamba", dict(hidden_size=20, num_hidden_layers=1, expand=3, state_size=5, time_step_rank=7)),
    falcon_new=("falcon", dict(ODD, new_decoder_architecture=True, num_kv_heads=2, ffn_hidden_size=50)),
    falcon_one_norm=("falcon", dict(ODD, new_decoder_architecture=True, num_ln_in_parallel_attn=1)),
    falcon_two_norms=("falcon", dict(ODD, num_ln_in_parallel_attn=2, num_kv_heads=2)),
    falcon_serial=("falcon", dict(ODD, n_embed=60, multi_query=False, parallel_attn=False, bias=True, alibi=True)),
    bloom_old=("bloom", dict(ODD, n_embed=36, n_layer=2, n_head=3)),
    gpt2_cross=("gpt2", dict(n_embd=24, n_head=2, n_layer=1, n_inner=31, n_positions=17, add_cross_attention=True)),
    gpt2_both_names=("gpt2", dict(ODD, n_embd=24, n_layer=2, max_position_embeddings=9)),
    opt_projected=("opt", dict(ODD, word_embed_proj_dim=20, ffn_dim=33, enable_bias=False, tie_word_embeddings=False)),
    opt_bare_norms=("opt", dict(ODD, layer_norm_elementwise_affine=False, max_position_embeddings=7)),
    opt_no_final_norm=("opt", dict(ODD, _remove_final_layer_norm=True)),
    opt_projected_score=("opt", dict(ODD, architectures=["OPTForSequenceClassification"], word_embed_proj_dim=20)),
    phi_norms=("phi", dict(ODD, qk_layernorm=True)),
    bert_decoder=("bert", dict(ODD, architectures=["BertLMHeadModel"], is_decoder=True, add_cross_attention=True)),
    roberta_decoder=("roberta", dict(ODD, architectures=["RobertaForCausalLM"], is_decoder=True, type_vocab_size=1)),
    t5_gated=("t5", dict(d_model=20, d_kv=3, num_layers=1, num_decoder_layers=2, feed_forward_proj="gated-gelu")),
    t5_saved=("t5", dict(d_model=20, num_layers=2, relative_attention_num_buckets=5, is_gated_act=True)),
    gemma3_vision=(
        "gemma3",
        dict(text_config=ODD, vision_config=dict(VISION, vision_use_head=False), dtype="bfloat16"),
    ),
    gemma3_pooling=("gemma3", dict(text_config=FLAGS, vision_config=dict(VISION, patch_size=4, num_channels=1))),
    gemma3_untied=("gemma3", dict(text_config=UNTIED, vision_config=VISION, tie_word_embeddings=False)),
    gemma3_whole=("gemma3", dict(architectures=["Gemma3Model"], text_config=ODD, vision_config=VISION)),
)  # fmt: skip


def configs():
    cases = dict(SPECIAL)
    for model_type, stem in STEMS.items():
        few = {"num_experts": 2, "num_local_experts": 2, "n_routed_experts": 2, "num_experts_per_tok": 1}
        few = few if model_type in ("mixtral", "qwen2_moe", "qwen3_moe") else {}
        depth = {"gpt2": "n_layer", "bloom": "n_layer", "t5": "num_layers"}.get(model_type, "num_hidden_layers")
        cases[f"{model_type}_defaults"] = (model_type, {depth: {"deepseek_v3": 4, "jamba": 5}.get(model_type, 1)})
        if model_type != "falcon":  # whose `head_dim` cannot be set
            cases[f"{model_type}_flags"] = (model_type, FLAGS | few)
        cases[f"{model_type}_untied"] = (model_type, UNTIED | few)
        for name, head in HEADS.items():
            if hasattr(transformers, stem + head):
                cases[f"{model_type}_{name}"] = (model_type, LABELS | few | {"architectures": [stem + head]})
    for name, (model_type, fields) in cases.items():
        usual = USUAL.get(model_type) or STEMS[model_type] + "ForCausalLM"
        extra = {"pad_token_id": 0} if model_type == "phi3" else {}
        extra = {"num_decoder_layers": 1} if model_type == "t5" and "num_hidden_layers" in fields else extra
        yield f"tiny_{name}", {"model_type": model_type, "architectures": [usual], **extra, **fields}


def build(fields):
    config = transformers.CONFIG_MAPPING[fields["model_type"]].from_dict(json.loads(json.dumps(fields)))
    with torch.device("meta"):
        return getattr(transformers, fields["architectures"][0])._from_config(config)


def parameters(model):
    for name, p in model.named_parameters():
        yield name, ",".join(map(str, p.shape)), str(p.dtype).removeprefix("torch.")


def describe(path, model):
    """Each module as dots for its depth, its name and its class."""
    modules = list(model.named_modules(remove_duplicate=False))[1:]
    tree = " ".join(f"{'.' * name.count('.')}{name.split('.')[-1]}:{type(m).__name__}" for name, m in modules)
    row = dict(config=path, tp_plan=model.tp_plan or {}, no_split=sorted(model._no_split_modules or []), modules=tree)
    if MAJOR < 5:
        row["parameters"] = " ".join(f"{name}:{shape}" for name, shape, _ in parameters(model))
    return json.dumps(row) + "\n"


def main():
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    if MAJOR >= 5:
        (TRUTH / "models-extra").mkdir(exist_ok=True)
        for name, fields in configs():
            rows = ["path\tshape\tdtype", *map("\t".join, parameters(build(fields)))]
            (TRUTH / f"models-extra/{name}.config.json").write_text(json.dumps(fields) + "\n")
            (TRUTH / f"models-extra/{name}.vars.tsv").write_text("\n".join(rows) + "\n")
    with (HERE / f"modules-{MAJOR}.jsonl").open("w") as out:
        for path in sorted(TRUTH.glob("models*/tiny_*.config.json")):
            try:
                model = build(json.loads(path.read_text()))
            except (AttributeError, ValueError) as error:  # a class or spelling that this release lacks
                print(path.name, "is left out:", error)
                continue
            if sum(1 for _ in model.modules()) < 300:  # Transformers 4 has five modules for each expert
                out.write(describe(str(path.relative_to(TRUTH)), model))


if __name__ == "__main__":
    main()
