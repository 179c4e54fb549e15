//! Scripts that look into their model: loops over its parameters and modules, and what they ask of each.

use crate::changes::{on_llama, trained};
use crate::{NONE, leaves_unchecked, script, value};

const FREEZE: &str = "model.requires_grad_(False)\n";
const FIND: &str = "def find(model, kind):
    names = set()
    for name, module in model.named_modules():
        if isinstance(module, kind):
            names.add(name.split('.')[-1])
    if 'lm_head' in names:
        names.remove('lm_head')
    return list(names)
";
const ALL_LINEAR: &str = "q_proj,k_proj,v_proj,o_proj,gate_proj,up_proj,down_proj";

/// What an expression comes to, as the script's own LoRA rank shows it.
fn evaluated(before: &str, expression: &str) -> String {
    let report = on_llama(&format!("{before}\nfound = {expression}\nget_peft_model(model, LoraConfig(r=found))"), &[]);
    assert_eq!(report.codes("error"), NONE, "{expression}: {}", report.json["findings"]);
    value(&report, "lora_rank").to_owned()
}

#[test]
fn a_model_answers_for_its_sizes() {
    let cases = [
        ("len(model.model.layers)", "2"),
        ("len({n.split('.')[0] for n, _ in model.named_parameters()} - {'lm_head'} | {'a', 'b', 'model'})", "3"),
        ("model.config.hidden_size // model.config.num_attention_heads", "8"),
        ("len(list(model.parameters()))", "21"),
        ("sum(p.numel() for p in model.model.layers[-1].mlp.parameters())", "33792"),
        ("model.model.layers[0].self_attn.k_proj.out_features", "32"),
        ("model.get_input_embeddings().weight.shape[0]", "256"),
        ("len([m for m in model.modules() if type(m).__name__ == 'LlamaRMSNorm'])", "5"),
        ("len(list(model.base_model.layers[0].children()))", "4"),
        ("3 if hasattr(model, 'transformer') else 4 if model.lm_head.bias is None else 5", "4"),
    ];
    for (expression, wanted) in cases {
        assert_eq!(evaluated("", expression), wanted, "{expression}");
    }
    let head = format!("{FREEZE}model.lm_head.requires_grad_(True)");
    assert_eq!(evaluated(&head, "sum(p.numel() for p in model.parameters() if p.requires_grad)"), "16384");
}

#[test]
fn any_way_of_choosing_parameters_is_followed() {
    let cases = [
        (
            "for layer in model.model.layers[1:]:\n    for p in layer.mlp.parameters():\n        p.requires_grad = True",
            3,
        ),
        ("model.model.layers[:1].requires_grad_(True)", 9),
        ("for p in list(model.parameters())[-2:]:\n    p.requires_grad = True", 2),
        ("for n, p in model.named_parameters():\n    p.requires_grad = any(k in n for k in ('q_proj', 'v_proj'))", 4),
        (
            "for m in model.modules():\n    if isinstance(m, torch.nn.Embedding):\n        m.weight.requires_grad = True",
            1,
        ),
        ("for p in model.parameters():\n    p.requires_grad = p.ndim == 1", 5),
        ("for i, p in enumerate(model.parameters()):\n    if i == 3:\n        break\n    p.requires_grad_()", 3),
        ("def thaw(part):\n    for p in part.parameters():\n        p.requires_grad = True\nthaw(model.model.norm)", 1),
        ("for i in range(model.config.num_hidden_layers):\n    model.model.layers[i].mlp.up_proj.requires_grad_()", 2),
    ];
    for (text, count) in cases {
        let report = on_llama(&format!("{FREEZE}{text}"), &[]);
        assert_eq!((trained(&report).len(), report.json["status"].as_str()), (count, Some("passed")), "{text}");
    }
}

#[test]
fn a_long_loop_over_a_large_model_is_not_cut_short() {
    let text = "model = AutoModelForCausalLM.from_pretrained('meta-llama/Llama-3.1-70B')
for name, p in model.named_parameters():
    logging.info(name, p.numel())
    p.requires_grad = name.startswith('model.layers.79.')";
    let report = script(text, &[]);
    assert_eq!((trained(&report).len(), leaves_unchecked(&report, "requires_grad")), (9, false));
}

#[test]
fn a_tied_head_shares_the_embedding() {
    let text = "model = AutoModelForCausalLM.from_pretrained('gpt2')\nmodel.requires_grad_(False)
for p in model.lm_head.parameters():\n    p.requires_grad = True";
    assert_eq!(trained(&script(text, &[])), ["transformer.wte.weight"]);
}

#[test]
fn the_search_for_linear_layers_is_evaluated() {
    let run = |loading: &str, kind: &str, options: &[&str]| {
        let load = format!("model = AutoModelForCausalLM.from_pretrained('Qwen/Qwen2.5-0.5B', {loading})");
        script(&format!("{FIND}{load}\nget_peft_model(model, LoraConfig(target_modules=find(model, {kind})))"), options)
    };
    let (four_bits, packed) = ("quantization_config=BitsAndBytesConfig(load_in_4bit=True)", "bnb.nn.Linear4bit");
    for report in [
        run("", "torch.nn.Linear", &[]),
        run(four_bits, packed, &[]),
        run(four_bits, packed, &["--quantization", "none"]),
    ] {
        assert_eq!((report.codes("error"), value(&report, "lora_targets")), (vec![], ALL_LINEAR));
    }
    assert_eq!(run("", packed, &[]).codes("error"), ["no-lora-target"]);
    assert_eq!(run("load_in_4bit=acme.small()", packed, &[]).codes("error"), ["needs-input"]);
    assert_eq!(run("", "acme.Dense", &[]).codes("error"), ["needs-input"]);
}

#[test]
fn a_wrapped_model_has_pefts_names() {
    let wrap = "model = get_peft_model(model, LoraConfig(target_modules=['q_proj']))\n";
    let cases = [
        ("model.base_model.model.model.layers[0].self_attn.q_proj.lora_A['default'].requires_grad_(False)", 3),
        ("model.model.model.layers[1].requires_grad_(False)", 2),
        ("model.get_output_embeddings().weight.requires_grad = True", 5),
        ("for n, p in model.named_parameters():\n    p.requires_grad = n.startswith('base_model.model.lm_head')", 1),
    ];
    for (text, count) in cases {
        assert_eq!(trained(&on_llama(&format!("{wrap}{text}"), &[])).len(), count, "{text}");
    }
}

#[test]
fn a_cast_reaches_what_it_is_called_on() {
    let text = "model.bfloat16()\nmodel.lm_head.to(torch.float16)
for p in model.parameters():\n    if p.ndim == 1:\n        p.data = p.data.to(torch.float32)";
    let report = on_llama(text, &[]);
    let dtypes = ["model.embed_tokens.weight", "lm_head.weight", "model.norm.weight"]
        .map(|path| &report.variable(path)["dtype"]);
    assert_eq!(dtypes, ["bfloat16", "float16", "float32"]);
}
