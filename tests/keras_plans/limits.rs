//! Past a limit, the answer is a refusal that names it.

use crate::common::refusal;
use crate::{HEAD, assert_splits_query, tiny_gemma, with_map};

#[test]
fn runaway_input_is_refused_by_name() {
    let cases = [
        ((0..60).map(|n| format!("def f{n}():\n    f{}()\n", n + 1)).collect::<String>() + "f0()", "call depth limit"),
        (
            (0..30).map(|n| format!("def f{n}():\n    f{0}()\n    f{0}()\n", n + 1)).collect::<String>()
                + "f30 = int\nf0()",
            "evaluation step limit",
        ),
        ("for i in range(10**12):\n    rules[f'k{i}'] = ()".to_owned(), "rule limit"),
        (format!("x = {}", "(".repeat(100_000)), "nesting limit"),
        (format!("x = {}1", "-".repeat(100_000)), "expression length limit"),
        (format!("x = 1{}", " + 1".repeat(100_000)), "expression length limit"),
        (format!("x = {}1", "lambda a, b: ".repeat(100_000)), "expression length limit"),
        ("DeviceMesh((10**9, 10**9), 'ab')".to_owned(), "device limit"),
        ("rules['a' * 10**6] = ()".to_owned(), "regex size limit"),
        ("keras_hub.models.GemmaBackbone(256, 10**9, 8, 1, 64, 256, 16)".to_owned(), "variable limit"),
    ];
    for (lines, limit) in cases {
        let model = if lines.contains("Backbone") { Vec::new() } else { vec!["--model".to_owned(), tiny_gemma()] };
        let said =
            refusal(&[("plan.py", &format!("{HEAD}{lines}"))], &model.iter().map(String::as_str).collect::<Vec<_>>());
        assert!(said.contains(limit), "{}: {said}", &lines[..lines.len().min(60)]);
    }
    for data in ["[".repeat(100_000), "{\"a\":".repeat(100_000), format!("fsdp_config: {}", "[".repeat(100_000))] {
        assert!(refusal(&[("data", &data)], &[]).contains("nesting limit"));
    }
}

#[test]
fn deep_and_circular_values_do_no_harm() {
    for lines in [
        "x = ()\nfor i in range(200000):\n    x = (x,)\ny = str(x)",
        "x = []\nx.append(x)\nd = {}\nd['d'] = d\ny = f'{x}{d}'",
        "x = [1]\nfor i in range(90):\n    x = [x, x]\nfetch(x)",
        "n = 2 ** 63 * 10 ** 30 // 0",
    ] {
        assert_splits_query(&with_map(&format!("{lines}\nrules['.*query/kernel'] = ('model',)"), &[]), lines);
    }
}
