//! JAX partition rules.

use serde_json::json;

use crate::common::{Checked, check};

pub fn script(rules: &str) -> String {
    format!(
        "import jax\nfrom jax.sharding import PartitionSpec as P\nmesh = jax.make_mesh((2, 4), ('fsdp', 'tp'))\n\
         shapes = {{'layers': {{'0': {{'wq': {{'kernel': (16, 64), 'lora_a': (16, 6)}}}}}}, 'norm/scale': (16,), 'step': ()}}\n{rules}\n"
    )
}

fn run(rules: &str) -> Checked {
    check(&[("rules.py", &script(rules))], &[])
}

const KERNEL: &str = "layers/0/wq/kernel";

#[test]
fn the_first_match_wins_in_every_form() {
    for rules in [
        "rules = [('wq/kernel', P(None, ('fsdp', 'tp'))), ('.*', None)]",
        "rules = {'wq/kernel': P(None, ('fsdp', 'tp')), '.*': P()}",
        "rules = [((r'\\d+', 'w.', 'kernel'), P(None, ('fsdp', 'tp'))), (('.*',), P())]",
        "class C:\n    def rules(self, split=True):\n        return (('kernel$', P(None, ('fsdp', 'tp')) if split else P()), ('.*', P()))",
    ] {
        let report = run(rules);
        assert!(report.list("findings").is_empty(), "{rules}: {:#}", report.json["findings"]);
        assert_eq!(report.variable(KERNEL)["shard_shape"], json!([16, 8]), "{rules}");
        assert_eq!(report.variable(KERNEL)["spec"], json!([null, ["fsdp", "tp"]]), "{rules}");
    }
}

#[test]
fn a_tuple_pattern_must_match_whole_parts() {
    assert!(run("rules = [(('w', 'kernel'), P('tp')), ('.*', P())]").has("dead-rule"));
}

#[test]
fn a_shadowed_rule_is_reported_with_its_effect() {
    let report = run("rules = [('wq', P('fsdp', 'tp')), ('lora_a', P()), ('.*', P())]");
    assert!(report.message("dead-rule").contains("`lora_a` is never used"));
    assert_eq!(report.finding("indivisible")["variables"], json!(["layers/0/wq/lora_a"]));
}

#[test]
fn unmatched_variables_are_errors_but_scalars_are_exempt() {
    assert_eq!(run("rules = [('wq', P('fsdp'))]").finding("unmatched-variable")["variables"], json!(["norm/scale"]));
}

#[test]
fn what_is_missing_is_asked_for() {
    let rules = "rules = [('.*', P('tp'))]";
    assert!(check(&[("r.py", rules)], &["--mesh", "tp=2"]).message("needs-input").contains("no model"));
    assert!(
        check(&[("r.py", rules), ("m.txt", "a/kernel (4, 4)\nb/kernel (8, 4)")], &[])
            .message("needs-input")
            .contains("no mesh")
    );
    assert_eq!(run("rules = [('.*', P(axis()))]").codes("error"), ["needs-input"]);
}

#[test]
fn the_scripts_own_matcher_tells_how_rules_are_read() {
    for (key, matcher) in [
        (r"wq\.kernel", "re.search(rule, '.'.join(path))"),
        (r"wq\.kernel", "flax.traverse_util.flatten_dict(path, sep='.')"),
        (r"\[.wq.\]\[.kernel.\]", "re.search(rule, jax.tree_util.keystr(path))"),
        ("*/[0-9]/w?/kernel", "fnmatch.fnmatch(path, rule)"),
        ("wq/kernel", "re.match('step_[0-9]+', path)"),
    ] {
        let all = if key.starts_with('*') { "*" } else { ".*" };
        let report = run(&format!(
            "import re, fnmatch\nrules = [(r'{key}', P(None, 'tp')), ('{all}', P())]\ndef f(rule, path):\n    return {matcher}"
        ));
        assert_eq!(report.variable(KERNEL)["shard_shape"], json!([16, 16]), "{matcher}");
    }
}

#[test]
fn the_layout_of_a_batch_and_a_mesh_for_data_are_left_aside() {
    let report = run("rules = [('kernel', P(None, 'tp')), ('.*', P())]\nhosts = jax.make_mesh((8,), ('data',))\n\
                      batch = {'input_ids': P('data'), 'labels': P('data')}");
    assert!(report.list("findings").is_empty(), "{:#}", report.json["findings"]);
}

#[test]
fn only_the_join_that_reaches_the_matcher_counts() {
    let matcher = "import re\nrules = [('wq/kernel', P(None, 'tp')), ('.*', P())]\ndef find(parts, path):\n    for rule, spec in rules:\n        \
                   if re.search(rule, PATH):\n            return spec\n";
    for (path, tail, shard) in [
        ("path", "# '.'.join(parts)", [16, 16]),
        ("path", "    print('.'.join(parts))", [16, 16]),
        ("'.'.join(parts)", "# '/'.join(parts)", [16, 64]),
    ] {
        assert_eq!(
            run(&(matcher.replace("PATH", path) + tail)).variable(KERNEL)["shard_shape"],
            json!(shard),
            "{tail}"
        );
    }
}

#[test]
fn an_unmatched_variable_is_an_error_if_the_matcher_raises() {
    let looping = "for rule, spec in rules:\n        if re.search(rule, path):\n            return spec\n   ";
    for (body, severity) in [
        (format!("{looping} raise ValueError(path)"), "error"),
        ("return next(spec for rule, spec in rules if re.search(rule, path))".to_owned(), "error"),
        (format!("{looping} return P()  # never raise here"), "warning"),
        (format!("{looping} return P()\ndef other():\n    raise ValueError"), "warning"),
    ] {
        let report = run(&format!("import re\nrules = [('wq', P('fsdp'))]\ndef find(path):\n    {body}"));
        assert_eq!(report.finding("unmatched-variable")["severity"], severity, "{body}");
    }
}
