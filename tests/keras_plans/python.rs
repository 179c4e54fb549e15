//! The evaluator: many ways to write one rule, and what must not be guessed.

use crate::{assert_splits_query, with_map};

/// Each adds the rule `.*query/kernel` = `("model", None, None)`.
const SPELLINGS: &[&str] = &[
    r#"rules[".*" "query" + '/kernel'] = ("model",) + (None,) * 2"#,
    r#"rules["%s/%s" % (".*query", "kernel")] = "model", None, None"#,
    r#"rules["{}/{leaf}".format(".*query", leaf="kernel")] = tuple(["model", None])"#,
    r#"rules["/".join([".*QUERY".lower(), " kernel ".strip()])] = (*["model"], None)"#,
    r#"for i in range(2): rules[f"decoder_block_{i:01d}/attention/query/kernel"] = ("model",)"#,
    r#"rules.update({f".*{n}/kernel": ("model",) for n in ("query", "key") if n != "key"})"#,
    r#"rules.update(zip([".*query/kernel"], [("model",)]))"#,
    r#"rules.update(dict([(".*query/kernel", ("model",))]) | {})"#,
    "def add(key, *axes, into=rules):\n    into[key] = axes\nadd('.*query/kernel', 'model', None)",
    "add = lambda key: rules.update({key: (mesh.axis_names[-1],)})\nadd('.*query/kernel')",
    "def pairs():\n    yield '.*query/kernel', ('model',)\nfor key, spec in pairs():\n    rules[key] = spec",
    "class Plan:\n    axis = 'model'\n    def __init__(self, key):\n        self.key = key\n    @property\n    def spec(self):\n        return (self.axis,)\np = Plan('.*query/kernel')\nrules[p.key] = p.spec",
    "from dataclasses import dataclass\n@dataclass\nclass Config:\n    key: str\n    axis: str = 'model'\nc = Config('.*query/kernel')\nrules[c.key] = (c.axis,)",
    "n = 0\nwhile True:\n    n += 1\n    if n < 3:\n        continue\n    break\nrules['.*query/kernel'] = ('model',) + (None,) * (n - 1)",
    "if mesh.shape[1] // 2 == 4 and -7 % 4 == 1:\n    rules['.*query/kernel'] = ('model',)\nelse:\n    rules['.*'] = ('wrong',)",
    "try:\n    axis = {}['absent']\nexcept KeyError:\n    axis = 'model'\nrules['.*query/kernel'] = (axis,)",
    "match len(list_devices()):\n    case 1 | 2:\n        axis = None\n    case _:\n        axis = 'model'\nrules['.*query/kernel'] = (axis,)",
    "class Axis(str, enum.Enum):\n    TP = 'model'\nrules['.*query/kernel'] = (Axis.TP.value,)",
    "def work(rank, axis):\n    rules['.*query/kernel'] = (axis,)\nmp.spawn(work, args=('model',))",
    "@dataclass\nclass A:\n    axis: str = field(default='model')\na, t = HfArgumentParser((A, Other)).parse_args_into_dataclasses()\nrules['.*query/kernel'] = (a.axis,)",
    "first, *rest = 'model', None, None\nrules['.*query/kernel'] = (first, *rest)",
    "import re\nrules[re.compile('.*QUERY/kernel', re.I)] = ('model',)",
    "import functools\nlayout = functools.partial(TensorLayout, device_mesh=mesh)\nrules['.*query/kernel'] = layout(['model'])",
    "import os\nrules['.*query/kernel'] = (os.environ.get('AXIS', 'model'),)",
    "rules['.*query/kernel'] = (None,)\ndel rules['.*query/kernel']\nrules['.*query/kernel'] = ('model',)",
    "rules['.*query/kernel'] = (None,)\nfor key in list(rules):\n    rules.pop(key)\n    rules[key] = ('model',)",
    "axis = 'model' if unknown() else 'model'\nrules[max(['.*query/kernel', '.*'], key=len)] = (axis,)",
    "rules['.*query/kernel'] = ('model',)\nfor step in range(10**9):\n    loss = train_step(next(batches))\n    print(loss)",
    "rules['.*query/kernel'] = ('model',)\nwhile True:\n    for step in range(1000):\n        optimizer.apply(step)",
    "def walk(layer):\n    for child in layer.layers:\n        walk(child)\nwalk(model)\nrules['.*query/kernel'] = ('model',)",
];

#[test]
fn every_spelling_gives_the_rule() {
    for spelling in SPELLINGS {
        assert_splits_query(&with_map(spelling, &[]), spelling);
    }
}

#[test]
fn what_cannot_be_worked_out_is_asked_for() {
    let plans = [
        ("import os\nrules['.*kernel'] = (os.environ['AXIS'],)", "`AXIS`"),
        ("rules[load_key()] = ('model',)", "`load_key()`"),
        ("rules['.*kernel'] = SPEC", "`SPEC`"),
        ("if has_tpu():\n    rules['.*query/kernel'] = ('model',)", "`has_tpu()`"),
        ("for key in read_keys():\n    rules[key] = ('model',)", "`read_keys()`"),
        ("axis = 'model' if coin() else None\nrules['.*query/kernel'] = (axis,)", "`coin()`"),
        ("keys = ['a']\nif coin():\n    keys.append('b')\nfor key in keys:\n    rules[key] = ()", "`coin()`"),
        ("more = {}\nif coin():\n    more['a'] = ()\nrules.update(more)", "`coin()`"),
        ("for key in 'ab':\n    if coin():\n        continue\n    rules[key] = ()", "`coin()`"),
        ("from utils import add_rules\nadd_rules(rules)", "`add_rules()`"),
        ("def axis():\n    if coin():\n        return None\n    return 'model'\nrules['a'] = (axis(),)", "`coin()`"),
    ];
    for (plan, cause) in plans {
        let report = with_map(plan, &[]);
        assert_eq!(report.codes("error"), ["needs-input"], "{plan}");
        assert!(report.message("needs-input").contains(cause), "{plan}: {}", report.message("needs-input"));
    }
}

#[test]
fn a_value_can_be_given_and_is_shown() {
    let report = with_map("import os\nrules['.*query/kernel'] = (os.environ['AXIS'],)", &["--value", "AXIS=model"]);
    assert_splits_query(&report, "");
    assert_eq!(report.assumption("$AXIS")["source"], "option");
}

#[test]
fn arguments_come_from_the_launch_line_before_their_defaults() {
    let script = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--split-axis', default='batch')\nrules['.*query/kernel'] = (p.parse_args().split_axis,)";
    assert_eq!(with_map(script, &[]).assumption("--split_axis")["value"], "batch");
    assert_splits_query(&with_map(&format!("{script}\n!python train.py --split-axis model"), &[]), "");
}

#[test]
fn a_credential_is_never_shown() {
    let report = with_map("import os\ntoken = os.getenv('HF_TOKEN', 'hf_secret')", &[]);
    assert!(!report.json.to_string().contains("hf_secret"));
}

#[test]
fn a_function_that_nothing_calls_is_still_read() {
    let plan = "def plan(keras, axis='model'):\n    mesh = keras.distribution.DeviceMesh((1, 8), ('batch', axis))\n    rules = keras.distribution.LayoutMap(mesh)\n    rules['.*query/kernel'] = (axis,)\n    return rules\n";
    assert_splits_query(&crate::on_tiny(plan, &[]), plan);
}
