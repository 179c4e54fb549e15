//! A plan counts only if it takes effect: the order, the backend, the hosts and the versions.

use serde_json::json;

use crate::QUERY;
use crate::common::{Checked, check};
use crate::order::script;

const WHOLE: [u64; 3] = [16, 3072, 256];
const SPLIT: [u64; 3] = [2, 3072, 256];

const PLAN: &str = "mesh = keras.distribution.DeviceMesh((1, 8), ('batch', 'model'))
rules = keras.distribution.LayoutMap(mesh)
rules['.*(kernel|embeddings)'] = ('model',)
keras.distribution.set_distribution(keras.distribution.ModelParallel(layout_map=rules))
model = keras_hub.models.GemmaCausalLM.from_preset('gemma_7b_en')
";

/// A sound plan for Gemma 7B, after these first lines.
fn after(head: &str, options: &[&str]) -> Checked {
    check(&[("train.py", &format!("import os\n{head}\n{PLAN}"))], options)
}

#[test]
fn a_script_without_a_distribution_stays_on_one_device() {
    let text =
        "import keras_hub\nm = keras_hub.models.GemmaCausalLM.from_preset('gemma_2b_en')\nm.fit(x, batch_size=8)\n";
    let run = |text: &str, options: &[&str]| check(&[("train.py", text)], options);
    let (eight, unsaid) = (run(text, &["--devices", "8"]), run(text, &[]));
    assert!(eight.message("idle-devices").contains("1 of the 8 devices"));
    assert_eq!(eight.json["memory"], unsaid.json["memory"]);
    assert!(!unsaid.has("idle-devices"));
    for head in [
        "import keras\nkeras.distribution.set_distribution(keras.distribution.DataParallel())",
        "import tensorflow as tf\ntf.distribute.experimental_set_strategy(tf.distribute.MirroredStrategy())",
    ] {
        assert!(!run(&format!("{head}\n{text}"), &["--devices", "8"]).has("idle-devices"), "{head}");
    }
}

#[test]
fn a_plan_that_the_model_never_meets_is_unused() {
    for (lines, message) in [
        ("LOAD\nmodel.fit(x)", "never set"),
        ("if 1 > 2:\n    set_distribution(d)\nLOAD", "never set"),
        ("LOAD\nmodel.fit(x)\nset_distribution(d)", "after the model is built"),
        ("set_distribution(d)\nkeras.backend.clear_session()\nLOAD\nmodel.fit(x)", "no longer active"),
        ("with d.scope():\n    pass\nLOAD", "no longer active"),
        ("set_distribution(DataParallel())\nLOAD", "has no effect"),
    ] {
        let report = script(lines);
        assert!(report.message("unused-plan").contains(message), "{lines}");
        assert_eq!(report.variable(QUERY)["shard_shape"], json!(WHOLE), "{lines}");
    }
    let unwrapped = check(&[("a.py", &PLAN.replace("keras.distribution.set_distribution", "# "))], &[]);
    assert!(unwrapped.message("unused-plan").contains("this layout map is never passed to a distribution"));
}

#[test]
fn an_unused_plan_is_still_checked_and_fails_nothing() {
    let report = script("rules['.*scale'] = ('model', None)\nLOAD");
    assert_eq!((report.status, &report.finding("rank-mismatch")["severity"]), (0, &json!("warning")));
}

#[test]
fn a_plan_that_may_be_set_out_of_sight_is_not_called_unused() {
    for lines in [
        "import acme\nacme.activate(d)\nLOAD",
        "set_distribution(pick())\nLOAD",
        "if on_tpu():\n    set_distribution(d)\nLOAD",
        "def prepare():\n    set_distribution(d)\nLOAD",
    ] {
        let report = script(lines);
        assert!(!report.has("unused-plan"), "{lines}");
        assert_eq!(report.json["status"], "incomplete", "{lines}");
    }
    let copied =
        script("other = LayoutMap(mesh)\nother.update(rules)\nset_distribution(ModelParallel(layout_map=other))\nLOAD");
    assert!(!copied.has("unused-plan"));
}

#[test]
fn the_backend_is_the_one_in_force_at_the_import() {
    let set = |name: &str| format!("os.environ['KERAS_BACKEND'] = '{name}'");
    let (jax, import) = (set("jax"), "import keras, keras_hub");
    for (head, backend, ignores) in [
        (import.to_owned(), "jax", false),
        (format!("{jax}\n{import}"), "jax", false),
        (format!("{jax}\n{import}\n{jax}"), "jax", false),
        (format!("{import}\nkeras.config.set_backend('jax')\n{jax}"), "jax", false),
        (format!("{import}\n{jax}"), "tensorflow", true),
        (format!("import tensorflow\n{jax}\n{import}"), "tensorflow", true),
        (format!("{}\n{import}", set("tensorflow")), "tensorflow", true),
        (format!("!pip install keras==3.15.0\n{}\n{import}", set("torch")), "torch", true),
        (format!("{}\n{import}", set("torch")), "torch", false),
    ] {
        let report = after(&head, &[]);
        assert_eq!(
            (&report.assumption("$KERAS_BACKEND")["value"], report.has("wrong-backend")),
            (&json!(backend), ignores),
            "{head}"
        );
        assert_eq!(report.variable(QUERY)["shard_shape"], json!(if ignores { WHOLE } else { SPLIT }), "{head}");
    }
    let late = format!("{import}\n{jax}");
    assert_eq!(after(&late, &["--value", "KERAS_BACKEND=jax"]).json["status"], "passed");
    assert_eq!(after(&format!("os.environ['KERAS_BACKEND'] = pick()\n{import}"), &[]).json["status"], "incomplete");
}

#[test]
fn only_a_pinned_pair_fails_to_import() {
    let fails =
        |pins: &str| after(&format!("!pip install {pins}\nimport keras, keras_hub"), &[]).has("incompatible-versions");
    assert!(fails("keras==3.16.0 keras-hub==0.32.0"));
    for pins in ["keras==3.15.1 keras-hub==0.32.0", "keras==3.16.0 keras-hub==0.25.0", "keras==3.16.0 keras-hub"] {
        assert!(!fails(pins), "{pins}");
    }
}

/// A small model on `hosts` processes of two devices each, which is then given `data`.
fn on_hosts(hosts: &str, shape: &str, arguments: &str, data: &str) -> Checked {
    let text = format!(
        "import keras, numpy as np, tensorflow as tf
keras.distribution.initialize(num_processes={hosts})
rules = keras.distribution.LayoutMap(keras.distribution.DeviceMesh({shape}, ('batch', 'model')))
keras.distribution.set_distribution(keras.distribution.ModelParallel(layout_map=rules, {arguments}))
model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(16)])
model.fit({data})"
    );
    check(&[("pod.py", &text)], &[])
}

#[test]
fn each_host_may_bring_a_batch_of_its_own() {
    let own = |hosts, size| {
        on_hosts(hosts, "(4, 1)", "auto_shard_dataset=False", &format!("np.zeros((12, 8)), batch_size={size}"))
    };
    assert_eq!(
        (&own("2", 2).json["status"], &own("2", 2).assumption("batch_size")["value"]),
        (&json!("passed"), &json!("4"))
    );
    assert_eq!(own("2", 3).codes("error"), ["batch-mismatch"]);
    assert_eq!(own("1", 2).codes("error"), ["batch-mismatch"]);
    assert_eq!(own("None", 2).json["status"], "incomplete");
}

#[test]
fn keras_shares_only_a_dataset_among_hosts() {
    let dataset = "tf.data.Dataset.from_tensor_slices(rows).batch(4)";
    assert!(on_hosts("2", "(4, 1)", "", "np.zeros((12, 8)), batch_size=4").message("invalid-call").contains("2 hosts"));
    assert_eq!(on_hosts("2", "(4, 1)", "", dataset).json["status"], "passed");
    assert_eq!(on_hosts("2", "(4, 1)", "", "load()").json["status"], "incomplete");
    assert!(on_hosts("3", "(2, 3)", "", dataset).message("invalid-call").contains("3 hosts"));
}

#[test]
fn a_count_of_visible_devices_is_one_hosts() {
    let head = "os.environ['CUDA_VISIBLE_DEVICES'] = '0,1,2,3'\nimport keras, keras_hub";
    assert_eq!(after(head, &[]).codes("error"), ["invalid-call"]);
    assert_eq!(after(&format!("{head}\nkeras.distribution.initialize(num_processes=2)"), &[]).status, 0);
}
