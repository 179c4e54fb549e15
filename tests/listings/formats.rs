//! The same two variables in every way of printing them, and texts that must not pass for a listing.

use serde_json::json;

use super::{columns, common, read};

/// Two rows in each way of printing them, with `{p}` for the path.
pub const FORMS: &[(&str, &str)] = &[
    ("{p} (8, 64, 16)", "{p} (64,)"),
    ("{p}   [8, 64, 16]   float32", "{p}   [64]   float32"),
    ("{p}: (8,64,16)", "{p}: (64)"),
    ("{p}\t8,64,16\tfloat32", "{p}\t64\tfloat32"),
    ("{p},8,64,16,float32", "{p},64,float32"),
    ("\"{p}\";\"8,64,16\"", "\"{p}\";\"64\""),
    ("{p} 8x64x16", "{p} 64"),
    ("{p} -> 8 × 64 × 16", "{p} -> 64"),
    ("{p} = TensorShape([8, 64, 16]) <dtype: 'float32'>", "{p} = TensorShape([64]) <dtype: 'float32'>"),
    ("{p} torch.Size([8, 64, 16]) torch.float32 True", "{p} torch.Size([64]) torch.float32 True"),
    ("{p}  (8, 64, 16)  PartitionSpec('model', None, None)", "{p}  (64,)  PartitionSpec(None,)"),
    ("{p} (8, 64, 16) NamedSharding(mesh=Mesh('batch': 1, 'model': 8), spec=P('model',))", "{p} (64,) ('model',)"),
    ("{p} float32[8,64,16]", "{p} float32[64]"),
    ("{p} 8192 (8, 64, 16)", "{p} 64 (64,)"),
    ("{p}\t8,64,16\t8192", "{p}\t64\t64"),
    ("0: {p} (8, 64, 16)", "1: {p} (64,)"),
    ("- `{p}` (8, 64, 16)", "- **{p}** (64,)"),
    ("Name: {p}, Shape: (8, 64, 16), Trainable: True", "Name: {p}, Shape: (64,), Trainable: True"),
    ("[rank0]: {p} has shape (8, 64, 16)", "[rank0]: {p} has shape (64,)"),
    ("('{p}', (8, 64, 16))", "(‘{p}’,\u{a0}(64,))"),
    ("{'{p}': (8, 64, 16),", " '{p}': (64,)}"),
    ("[('{p}', TensorShape([8, 64, 16])),", " ('{p}', TensorShape([64]))]"),
    (
        "[{\"path\": \"{p}\",\n \"shape\": [8, 64, 16]},",
        "{\"path\": \"{p}\", \"dtype\": \"float32\", \"shape\": [64]}]",
    ),
    ("{\"{p}\": {\"dtype\": \"F32\", \"shape\": [8, 64, 16]},", "\"{p}\": {\"shape\": [64]}}"),
    ("path,shape,count\n{p},\"8,64,16\",8192", "{p},64,64"),
    ("dtype;shape;name\nfloat32;8,64,16;{p}", "float32;64;{p}"),
    ("| Path | Shape |\n|---|---|\n| `{p}` | (8, 64, 16) |", "| `{p}` | (64,) |"),
    ("Weights of google/gemma-2b (2024)\n\n{p} (8, 64, 16)\n", "{p} (64,)\n\nTotal: 8,256 parameters"),
    (">>> for v in model.weights:\n...     print(v.path, v.shape)\n{p} (8, 64, 16)", "{p} (64,)"),
    (
        "[<Variable path={p}, shape=(8, 64, 16), dtype=float32, value=[[[0.1 0.2\n 0.3]]]>,",
        " <Variable path={p}, shape=(64,), dtype=float32, value=[0. 0.]>]",
    ),
    (
        "<KerasVariable shape=(8, 64, 16), dtype=float32, path={p}>",
        "<KerasVariable shape=(64,), dtype=float32, path={p}>",
    ),
    ("<tf.Variable '{p}:0' shape=(8, 64, 16) dtype=float32>", "<tf.Variable '{p}:0' shape=(64,) dtype=float32>"),
    ("{p}:0 (8, 64, 16)", "{p}:0 (64,)"),
    ("['block_0']['query']['kernel'] (8, 64, 16)", "('block_0', 'norm', 'scale'): (64,)"),
    (
        "{'block_0': {'query': {'kernel': (8, 64, 16)},",
        "'norm': {'scale': ShapeDtypeStruct(shape=(64,), dtype=float32)}}}",
    ),
    ("FrozenDict({\n block_0: {\n query: {\n kernel: (8, 64, 16),\n },", "norm: {\n scale: (64,),\n },\n },\n})"),
];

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
