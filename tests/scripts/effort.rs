//! Work that has no bearing on the plan is passed over, and what it may have changed is unknown.

use crate::common::{self, Checked};
use crate::{IMPORTS, adapted, value};

fn after(work: &str, rank: &str) -> Checked {
    common::check(&[("train.py", &format!("{IMPORTS}{work}\nmodel = {}\n", adapted(rank)))], &[])
}

#[test]
fn heavy_work_reaches_no_limit() {
    let cases = [
        "while True:\n    pass",
        "for i in range(10**12):\n    n = i",
        "x = list(range(10**12))\ny = [0] * 10**9\nz = 'ab' * 10**12",
        "s = 'ab'\nwhile True:\n    s += s",
        "x = [1]\nfor i in range(90):\n    x.extend(x)",
        "rows = [{'text': f'{a} + {b}'} for a in range(10**4) for b in range(10**4)]",
        "def f():\n    return f()\nf()",
        "def fib(n):\n    return n if n < 2 else fib(n - 1) + fib(n - 2)\nfib(35)",
        "def packed(rows):\n    while True:\n        yield torch.LongTensor(rows)\nstream = packed([1])",
        "for step in range(10**6):\n    loss = torch.nn.CrossEntropyLoss()(torch.LongTensor(step))",
        "for step in range(10**6):\n    critic.weight.requires_grad = step % 2 == 0",
        "def slow(x):\n    return sum(i * x for i in range(5000))\nys = list(map(slow, range(5000)))",
    ];
    for work in cases {
        let report = after(work, "4");
        assert_eq!((report.status, value(&report, "lora_rank")), (0, "4"), "{work}");
    }
    let many = "total = 0\nfor i in range(20000):\n    total += i * i\n".repeat(60);
    assert_eq!(value(&after(&many, "4"), "lora_rank"), "4");
}

#[test]
fn what_a_skipped_loop_changes_is_unknown() {
    let cases = [
        ("r = 4\nfor i in range(10**7):\n    if i == 10**6:\n        r = 8", "r"),
        ("r, n = 4, 0\nwhile n < 10**7:\n    n += 1\n    if n == 10**6:\n        r = 8", "r"),
        ("seen = []\nfor i in range(10**7):\n    seen.append(i)", "len(seen)"),
        ("c = {'r': 4}\nfor i in range(10**7):\n    if i > 10**6:\n        c['r'] = 8", "c['r']"),
        (
            "r = 4\ndef down(n):\n    global r\n    if n == 0:\n        r = 8\n    else:\n        down(n - 1)\ndown(500)",
            "r",
        ),
    ];
    for (work, rank) in cases {
        let report = after(work, rank);
        assert!(report.message("needs-input").contains("was skipped"), "{work}: {}", report.message("needs-input"));
    }
    let untouched = "r, debug = 4, False\nfor i in range(10**7):\n    if debug:\n        r = 1";
    assert_eq!(value(&after(untouched, "r"), "lora_rank"), "4");
}

#[test]
fn a_table_is_built_to_its_end() {
    let table = "ranks = {}\nfor i in range(126):\n    for j in range(40):\n        ranks[f'{i}.{j}'] = j";
    assert_eq!(value(&after(table, "ranks['125.39']"), "lora_rank"), "39");
}

#[test]
fn a_refusal_names_the_file_and_the_line() {
    let rules = "import keras\nrules = keras.distribution.LayoutMap(keras.distribution.DeviceMesh((1, 8), ('a', 'b')))
for i in range(10**9):\n    rules[f'k{i}'] = ()\n";
    let said = common::refusal(&[("train.py", "import rules\n"), ("rules.py", rules)], &[]);
    assert!(said.contains("rules.py, line 4") && said.contains("rule limit"), "{said}");
    let said = common::refusal(&[("train.py", &format!("import keras\n\nx = {}\ny = 1\n", "(".repeat(200)))], &[]);
    assert!(said.contains("train.py: line 3") && said.contains("nesting limit"), "{said}");
}
