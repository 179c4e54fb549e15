//! Flax, Qwix and Tunix: what the real libraries did with the scripts in `truth/flax/`, and what a user is told.

mod common;

use common::{Checked, Scratch, check, fixture, json_lines};
use serde_json::{Map, Value, json};

const HEADER: &str = "import jax, optax, qwix\nimport jax.numpy as jnp\nfrom flax import linen as nn, nnx\n\
    from jax.sharding import AxisType, NamedSharding, PartitionSpec as P\n\
    mesh = jax.make_mesh((2, 4), ('fsdp', 'tp'), axis_types=(AxisType.Auto,) * 2)\n\
    init = nnx.initializers.normal(0.02)\n";

fn report(body: &str, options: &[&str]) -> Checked {
    check(&[("train.py", &format!("{HEADER}{body}"))], options)
}

/// A model with one `up` layer, made on the mesh.
fn net(layer: &str) -> String {
    format!(
        "class Net(nnx.Module):\n    def __init__(self, rngs):\n        self.up = {layer}\n    \
         def __call__(self, x):\n        return self.up(x)\njax.set_mesh(mesh)\nmodel = Net(nnx.Rngs(0))\n"
    )
}

fn linear(columns: u32, spec: &str) -> String {
    net(&format!("nnx.Linear(16, {columns}, kernel_init=nnx.with_partitioning(init, {spec}), rngs=rngs)"))
}

fn assert_agrees(script: &str, recorded: &Value) {
    let report = check(&[("script.py", script)], &["--devices", "8"]);
    let errors = report.codes("error");
    if let Some(error) = recorded.get("error") {
        let is_told =
            recorded["code"].as_str().map_or(report.json["status"] != "passed", |code| errors.contains(&code));
        assert!(is_told, "{errors:?} for {error}:\n{script}");
        return;
    }
    assert!(errors.is_empty(), "{errors:?}:\n{script}");
    let row =
        |it: &Value| (it["path"].as_str().unwrap().to_owned(), json!([it["shape"], it["shard_shape"], it["dtype"]]));
    assert_eq!(
        Value::from(report.list("variables").iter().map(row).collect::<Map<_, _>>()),
        recorded["variables"],
        "{script}"
    );
}

#[test]
fn random_scripts_agree_with_their_recordings() {
    for recorded in json_lines(fixture("truth/flax/random.jsonl")) {
        assert_agrees(recorded["script"].as_str().unwrap(), &recorded);
    }
}

#[test]
fn written_scripts_agree_with_their_recordings() {
    for recorded in json_lines(fixture("truth/flax/scenarios.jsonl")) {
        let path = fixture(&format!("truth/flax/scenarios/{}", recorded["file"].as_str().unwrap()));
        assert_agrees(&std::fs::read_to_string(path).unwrap(), &recorded);
    }
}

#[test]
fn a_kernels_spec_on_an_adapter_is_found_and_mended() {
    let text = std::fs::read_to_string(fixture("truth/flax/scenarios/kernel_spec_on_adapter.py")).unwrap();
    let scratch = Scratch::new(&[("train.py", &text)]);
    assert_eq!(scratch.check(&["train.py"]).finding("rank-mismatch")["variables"], json!(["adapter/lora_a"]));
    scratch.run(&["check", "train.py", "--fix", "--unsafe-fixes"]);
    assert_eq!(scratch.check(&["train.py"]).status, 0);
}

#[test]
fn a_misspelt_axis_is_mended_where_it_is_written() {
    let scratch = Scratch::new(&[("train.py", &format!("{HEADER}{}", linear(32, "('fspd', 'tp')")))]);
    assert_eq!(scratch.check(&["train.py"]).finding("unknown-axis")["location"]["line"], 9);
    scratch.run(&["check", "train.py", "--fix"]);
    assert_eq!(scratch.check(&["train.py"]).variable("up/kernel")["shard_shape"], json!([8, 8]));
}

#[test]
fn the_mesh_option_replaces_the_scripts() {
    let script = linear(12, "(None, 'tp')");
    assert_eq!(report(&script, &[]).json["status"], "passed");
    assert_eq!(report(&script, &["--mesh", "fsdp=1,tp=8"]).codes("error"), ["indivisible"]);
}

#[test]
fn before_eager_sharding_an_annotation_alone_does_nothing() {
    let report = report(&linear(32, "(None, 'tp')"), &["--pin", "flax==0.11.2"]);
    assert!(report.has("unused-plan"));
    assert_eq!(report.variable("up/kernel")["shard_shape"], json!([16, 32]));
}

#[test]
fn only_adapters_train_and_a_pattern_that_misses_is_named() {
    let adapted = |pattern: &str| {
        let provider = format!("qwix.LoraProvider(module_path='{pattern}', rank=2, alpha=1.0)");
        report(
            &format!(
                "{}model = qwix.apply_lora_to_model(model, {provider}, jnp.ones((2, 16)))\n",
                linear(32, "(None, 'tp')")
            ),
            &[],
        )
    };
    assert_eq!(adapted(".*up").json["parameters"]["trainable"], 2 * (16 + 32));
    assert!(!adapted(".*up").has("no-lora-target"));
    assert!(adapted(".*up|.*q_proj").message("no-lora-target").starts_with("`.*q_proj` does not match"));
}

#[test]
fn what_is_not_followed_is_never_passed() {
    let scripts = [
        net("nnx.GRUCell(16, 32, rngs=rngs)"),
        net("nnx.Linear(16, int(input()), rngs=rngs)"),
        net("nnx.Param(jnp.ones(4, 4), out_sharding=(None, 'tp'))"),
        linear(32, "tuple(input().split())"),
        linear(32, "(None, 'tp')") + "import other\nother.reshard(model)\n",
    ];
    for script in scripts {
        assert_eq!(report(&script, &[]).json["status"], "incomplete", "{script}");
    }
}

#[test]
fn tunix_models_have_the_recorded_variables_and_specs() {
    for recorded in json_lines(fixture("truth/flax/tunix.jsonl")) {
        let (family, config) = (recorded["family"].as_str().unwrap(), recorded["config"].as_str().unwrap());
        let mut script = format!(
            "from tunix.models.{family} import model, params\nconfig = model.ModelConfig.{config}\n\
             config.num_layers -= {} - 1\n\
             net = params.create_model_from_safe_tensors('weights', config, mesh)\n",
            recorded["layers"]
        );
        if let Some(targets) = recorded["targets"].as_str() {
            script += &format!(
                "provider = qwix.LoraProvider(module_path='{targets}', rank=4, alpha=1.0)\n\
                 net = qwix.apply_lora_to_model(net, provider, **net.get_model_input())\n"
            );
        }
        let report = report(&script, &["--mesh", "fsdp=4,tp=2"]);
        let is_kept =
            |it: &&Value| it["path"].as_str().is_some_and(|it| !it.contains("blocks/") || it.contains("blocks/0/"));
        assert_eq!(
            report.list("variables").iter().filter(is_kept).count(),
            recorded["variables"].as_object().unwrap().len(),
            "{config}"
        );
        for (path, variable) in recorded["variables"].as_object().unwrap() {
            let pieces = |at: usize| variable[1][at].as_str().map_or(1, |axis| if axis == "fsdp" { 4 } else { 2 });
            let sizes = variable[0].as_array().unwrap().iter().enumerate();
            let shard: Vec<_> = sizes.map(|(at, size)| size.as_u64().unwrap() / pieces(at)).collect();
            let ours = report.variable(path);
            assert_eq!((&ours["shape"], &ours["shard_shape"]), (&variable[0], &json!(shard)), "{config}: {path}");
        }
    }
}

#[test]
fn a_hub_id_gives_tunix_its_model() {
    let script = "from tunix import AutoModel\nmodel, _ = AutoModel.from_pretrained('Qwen/Qwen3-0.6B', mesh)\n";
    assert_eq!(report(script, &[]).json["parameters"]["total"], 596_049_920);
}

#[test]
fn what_the_optimizer_sets_to_zero_is_not_trained() {
    let report = Scratch::new(&[]).check(&[&fixture("truth/flax/scenarios/einops_and_frozen_kernels.py")]);
    assert_eq!(report.json["parameters"]["trainable"], 64 * 2 + 2 * 24);
}
