//! JSON and YAML are read whole, as their own parsers read them, or refused with the cause.

use serde_json::json;

use crate::common::{Scratch, fixture, refusal};
use crate::{LISTING, MESH, paste};

const FSDP: &str = "compute_environment: LOCAL_MACHINE\ndistributed_type: FSDP\nfsdp_config:\n  fsdp_version: 2\n";

#[test]
fn yaml_that_pyyaml_refuses_is_refused() {
    let glued = "a space must follow the colon after `num_processes`";
    for (text, line, cause) in [
        (format!("num_processes:4\n{FSDP}"), 1, glued),
        (format!("{FSDP}num_processes:4\n"), 5, glued),
        (format!("$ cat a.yaml\n{FSDP}num_processes:4\nuse_cpu: false\n"), 6, glued),
        (format!("{FSDP}num_processes 4\n"), 5, "`key: value`"),
        (format!("{FSDP}num_processes = 4\nuse_cpu: false\n"), 5, "`key: value`"),
        (FSDP.replace("  ", "\t"), 4, "a tab"),
        (format!("{FSDP}num_processes:\t4\n"), 5, "a tab"),
        (format!("{FSDP}---\nnum_processes: 4\n"), 5, "a second document"),
        (format!("{FSDP}num_processes: !env GPUS\n"), 5, "tag"),
        (format!("{FSDP}num_processes: {{{{ gpus }}}}\n"), 5, "template"),
    ] {
        let said = refusal(&[("a.yaml", &text)], &[]);
        let place = format!("not valid YAML at line {line}:");
        assert!(said.contains(&place) && said.contains(cause), "{text}: {said}");
    }
}

#[test]
fn yaml_that_pyyaml_reads_is_read_to_its_end() {
    let llama = fixture("truth/torch/models/tiny_llama.config.json");
    for more in ["name: \"a\tb\" #\tc\n", "url: http://a:80\n\n# Two\n", "gpu_ids:\n- 0\n- 1\nrdzv_conf:\n"] {
        let report = paste(&format!("---\n{FSDP}{more}num_processes: 2\n"), &["--model", &llama]);
        assert_eq!(report.assumption("devices")["value"], "2", "{more}");
    }
}

#[test]
fn a_broken_config_in_a_page_is_an_error_unless_it_is_an_excerpt() {
    let page = |yaml: &str| paste(&format!("```\n{LISTING}```\n```yaml\n{yaml}```\n"), &[]);
    assert_eq!(page(&format!("{FSDP}num_processes:4\n")).finding("syntax-error")["location"]["line"], 10);
    assert!(!page(&format!("{FSDP}  ...\n")).has("syntax-error"));
}

#[test]
fn json_has_its_own_escapes_and_numbers() {
    let rules = r#"{"block\/d\u0065nse\/kernel(\ud83d\ude42)?": ["model", null]}"#;
    let report = paste(&format!("{rules}\nblock/dense/kernel🙂 (8, 4)\n"), &MESH);
    assert_eq!(report.variable("block/dense/kernel🙂")["shard_shape"], json!([4, 4]));

    let llama = fixture("truth/torch/models/tiny_llama.config.json");
    let zero =
        r#"{"zero_optimization": {"stage": 3, "reduce_bucket_size": 5E8}, /* off */ "gradient_clipping": Infinity,}"#;
    assert_eq!(paste(zero, &["--model", &llama]).status, 0);
}

#[test]
fn broken_json_is_never_half_read() {
    for (text, cause) in [
        ("{\"zero_optimization\": {\"stage\": 3},\n\"a\": [\"b\" \"c\"]}", "line 2: expected comma"),
        ("{\"zero_optimization\": {\"stage\": 3}},\n\"bf16\": {}}", "line 1"),
        ("{\"zero_optimization\": {\"stage\": 3}\n", "ends before its brackets are closed"),
    ] {
        let said = refusal(&[("ds.json", text)], &[]);
        assert!(said.contains(cause), "{text}: {said}");
    }
}

#[test]
fn a_line_that_was_saved_in_another_encoding_says_so() {
    let scratch = Scratch::new(&[("model", LISTING)]);
    scratch.write("plan", b"layout_map['.*bias'] = (None,)\nlayout_map[\x93.*kernel\x94] = ('model',)\n");
    assert!(scratch.check(&["plan", "model"]).message("syntax-error").contains("not saved as UTF-8"));
}

#[test]
fn names_and_escapes_are_unicodes_as_in_python() {
    let rules =
        "axe\u{301} = 'model'\nlayout_map['.*caf\\N{LATIN SMALL LETTER E WITH ACUTE}/kernel'] = (ax\u{e9}, None)\n";
    let report = paste(&format!("{rules}caf\u{e9}/kernel (8, 4)\n"), &MESH);
    assert_eq!(report.variable("caf\u{e9}/kernel")["shard_shape"], json!([4, 4]));
}

#[test]
fn another_tools_settings_are_not_taken_for_faulty_rules() {
    let settings = r#"{"extends": "../base.json", "include": ["src"], "exclude": ["node_modules"]}"#;
    let message = crate::common::refusal(&[("tsconfig.json", settings)], &[]);
    assert!(message.contains("`\"extends\"`") || message.contains("`'extends'`"), "{message}");
}
