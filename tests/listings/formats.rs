//! The same two variables in every way of printing them, and texts that must not pass for a listing.

use serde_json::json;

use super::forms::FORMS;
use super::{columns, common, read};

#[test]
fn every_way_of_printing_a_row_reads_alike() {
    for (first, second) in FORMS {
        let text = format!(
            "{}\n{}\n",
            first.replace("{p}", "block_0/query/kernel"),
            second.replace("{p}", "block_0/norm/scale")
        );
        let run = common::Scratch::new(&[("weights.txt", &text)]).run(&["check", "weights.txt", "--format", "json"]);
        let json = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{text}: {}", run.stderr));
        let report = common::Checked { status: run.status, json };
        let wanted = [json!(["block_0/query/kernel", [8, 64, 16]]), json!(["block_0/norm/scale", [64]])];
        assert_eq!(columns(&report, &["path", "shape"]), wanted, "{text}");
        assert!(!report.json["unchecked"].to_string().contains("of the listing"), "{text}");
    }
}

#[test]
fn dtypes_flags_scalars_and_odd_names_are_kept() {
    let report =
        read("a/kernel (2, 2) bfloat16 False\nstep () int32\n<b>my(1)</b> layer/kernel (4, 2) trainable=True\n", &[]);
    let wanted = [
        json!(["a/kernel", [2, 2], "bfloat16", false]),
        json!(["step", [], "int32", false]),
        json!(["<b>my(1)</b> layer/kernel", [4, 2], "float32", true]),
    ];
    assert_eq!(columns(&report, &["path", "shape", "dtype", "trainable"]), wanted);
}

#[test]
fn a_row_that_cannot_be_read_is_named() {
    let good = "a.q_proj.weight (4, 4)\na.k_proj.weight (4, 4)\n";
    for (bad, named) in [
        ("a.v_proj.weight (4, None)", "line 3"),
        ("a.v_proj.weight torch.Size([4, ", "line 3"),
        ("a.v_proj.weight 4,096", "line 3"),
        ("a.v_proj.weight 4.4", "line 3"),
        ("a.v_proj.weight\t4\t8", "line 3"),
        ("a.v_proj.weight (99999999999999999999, 4)", "line 3"),
        ("a.sinks ?\na.v_proj.weight (4, 4)", "line 3"),
        ("a.v_proj.weight (9999999999, 9999999999)", "limit"),
        ("a.v_proj.weight torch.Size([0])", "ZeRO-3"),
        ("a.q_proj.weight (2, 4)", "twice"),
    ] {
        let message = common::refusal(&[("weights.txt", &format!("{good}{bad}\n"))], &[]);
        assert!(message.contains(named), "{bad}: {message}");
    }
    assert!(common::refusal(&[("weights.txt", "a.q_proj.weight 16\na.norm.weight 4\n")], &[]).contains("counts"));
    assert!(read(&format!("{good}...\nlm_head.weight (9, 4)\n"), &[]).json["unchecked"].to_string().contains("`...`"));
}

#[test]
fn code_logs_and_other_data_are_no_listing() {
    for text in [
        "shapes = {\n    \"a/kernel\": (4, 4),\n    \"b/kernel\": (4, 4),\n}\n",
        "import keras\n# a/kernel (4, 4)\n\"\"\"\nb/kernel (4, 4)\n\"\"\"\n",
        "layout_map['a/kernel'] = (0, 1)\n",
        "torch.zeros((4, 4))\nmodel.fit(3)\n",
        "RuntimeError: Error(s) in loading state_dict for Net:\n\tsize mismatch for a.weight: torch.Size([0])\n",
        "{\".*kernel\": [\"model\", null], \"a/bias\": []}",
        "{\"optimizer\": {\"params\": {\"betas\": [1, 1]}}, \"train_batch_size\": 8}",
        "num_processes: 8\nfsdp_config:\n  fsdp_version: 2\n",
        "Loading model.safetensors 5\nepoch 1\n",
    ] {
        let run = common::Scratch::new(&[("text", text)]).run(&["check", "--model", "text", "--format", "json"]);
        assert!(run.status == 2 && !run.stderr.contains("of the listing"), "{text}: {}{}", run.stderr, run.stdout);
    }
}

#[test]
fn a_path_keeps_its_equals_signs_and_loses_its_label() {
    let report =
        read("block/dim=4/kernel (4, 8)\nlr=0.1/dense/bias (8,)\npath=a/kernel shape=(4, 4)\nb/kernel=4x4\n", &[]);
    let paths = ["block/dim=4/kernel", "lr=0.1/dense/bias", "a/kernel", "b/kernel"];
    assert_eq!(columns(&report, &["path"]), paths.map(|path| json!([path])));
}
