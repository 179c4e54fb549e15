//! One plan, as it arrives from notebooks, blogs, terminals and Windows.

use serde_json::json;

use crate::common::{Scratch, refusal};
use crate::{HEAD, assert_splits_query, on_tiny, tiny_gemma, with_map};

fn plan() -> String {
    format!(
        "{HEAD}for name in [\"query\"]:\n    rules[f\".*{{name}}/kernel\"] = (\n        \"model\",  # heads\n        None,\n    )\n"
    )
}

fn each_line(change: impl Fn(&str) -> String) -> String {
    plan().lines().map(|line| change(line) + "\n").collect()
}

pub fn notebook(cells: &[&str]) -> String {
    let cell = |source: &&str| json!({"cell_type": "code", "metadata": {}, "outputs": [{"output_type": "stream", "text": ["é\n"]}], "source": source.split_inclusive('\n').collect::<Vec<_>>()});
    let title = json!({"cell_type": "markdown", "source": "rules['.*'] = ('wrong',)"});
    serde_json::to_string_pretty(
        &json!({"cells": ([title].into_iter().chain(cells.iter().map(cell)).collect::<Vec<_>>()), "nbformat": 4}),
    )
    .unwrap()
}

#[test]
fn every_form_gives_the_same_placement() {
    let mut open = false;
    let curly: String = plan()
        .chars()
        .map(|c| {
            if c == '"' {
                open = !open;
                if open { '“' } else { '”' }
            } else {
                c
            }
        })
        .collect();
    let forms = [
        plan().replace('\n', "\r\n"),
        plan().replace('\n', "\r"),
        plan().replace("    ", "\t"),
        plan().replace(' ', "\u{a0}"),
        format!("\u{feff}{}", plan()),
        curly,
        each_line(|line| format!("      {line}")),
        each_line(|line| format!("    {line}")).trim_start().to_owned(),
        each_line(|line| format!("{} {line}", if line.starts_with(' ') { "..." } else { ">>>" }))
            + ">>> mesh\n<DeviceMesh shape=(1, 8)>\n",
        each_line(|line| format!("{} {line}", if line.starts_with(' ') { "   ...:" } else { "In [3]:" }))
            + "Out[3]: Mesh('batch': 1)\n",
        format!(
            "# Guide\n\nIt's a mesh (1x8.\n\n```bash\npip install keras\n```\n\n```python\n{}```\n\n```\nEpoch 1/2\n  warnings.warn(\"unusable:\"\n```\n",
            plan()
        ),
        format!(
            "!pip install keras \\\n  jax\n%env A=1\nfiles = !ls\nNow let's build the mesh (see above):\n{}Epoch 1/2\nnormalizer.cc(51) LOG(INFO) map is empty.\n3/3 ━━━ 5s - loss: 0.1\nif you want a layout map, read on\n",
            plan()
        ),
        format!("\"\"\"\n```python\nrules['.*'] = ('wrong',)\n```\n\"\"\"\n{}", plan()),
        format!("!pip install keras\nprompt = f\"\"\"Reply so:\n```json\n{{x}}\n```\"\"\"\n{}", plan()),
        format!("```python\nprompt = '''\n```\nA (\n```\n'''\n{}```\n", plan()),
        format!(
            "If you see CUDA out of memory, edit a.py in vim.\nError: an NCCL error is rare.\nrules = all of them\n```python\n{}```\n",
            plan()
        ),
        format!("```python\n{HEAD}```\nAnd then:\n\n{}", plan().replace(HEAD, "")),
        format!("```python\n{HEAD}```\n```rules['.*query/kernel'] = ('model',)```\n"),
        format!("```python\n{}```\nThe layout(s don't work\n", plan().trim_end()),
        format!("```{}```", plan()),
        format!("> ```python\n{}> ```\n", each_line(|line| format!("> {line}"))),
        format!("{}```python\n{}```\n", "```yaml\na: 1\n```\n".repeat(2000), plan()),
        notebook(&["%%bash\nls (", "!pip install keras", &plan(), "%%time\nprint(mesh)"]),
    ];
    for form in forms {
        let report = on_tiny(&form, &[]);
        assert_splits_query(&report, &form);
        assert!(report.list("findings").is_empty(), "{form}\n{:#}", report.json["findings"]);
    }
}

#[test]
fn powershell_and_windows_encodings_are_read() {
    let utf16: Vec<u8> = "\u{feff}".encode_utf16().chain(plan().encode_utf16()).flat_map(u16::to_le_bytes).collect();
    for bytes in [utf16, [b"# caf\xe9\n", plan().as_bytes()].concat()] {
        let scratch = Scratch::new(&[]);
        scratch.write("plan.py", bytes);
        assert_splits_query(&scratch.check(&["plan.py", "--model", &tiny_gemma()]), "");
    }
}

#[test]
fn json_may_have_comments_trailing_commas_and_curly_quotes() {
    for rules in
        ["// plan\n{\".*query\\/kernel\": [\"model\", null,], /* heads */}", "{“.*query/kernel”:\u{a0}[“model”]}"]
    {
        assert_splits_query(&on_tiny(rules, &["--mesh", "model=8"]), rules);
    }
    let printed = std::fs::read_to_string(tiny_gemma())
        .unwrap()
        .replace('"', "'")
        .replace("null", "None")
        .replace("true", "True")
        .replace("false", "False");
    assert_splits_query(&crate::check(&[("plan.py", &plan()), ("config.txt", &printed)], &[]), "");
}

#[test]
fn a_half_typed_rule_hides_no_other() {
    let report = with_map("rules['.*scale'] = ('model',\nrules['.*key/kernel'] = ('model',)", &[]);
    assert_eq!(report.codes("error"), ["indivisible", "syntax-error"]);
    assert_eq!(report.finding("syntax-error")["location"]["line"], 5);

    let report = on_tiny("{\".*key/kernel\": [\"model\"],\n \".*scale\": [\"mod", &["--mesh", "model=8"]);
    assert_eq!(report.codes("error"), ["indivisible", "syntax-error"]);
}

#[test]
fn a_bad_cell_that_has_nothing_to_do_with_the_plan_is_a_warning() {
    let report = on_tiny(&notebook(&["plt.plot(losses", &plan()]), &[]);
    assert_splits_query(&report, "");
    assert_eq!(report.codes("warning"), ["syntax-error"]);
}

#[test]
fn findings_point_at_cell_and_line() {
    let report = on_tiny(&notebook(&[HEAD, "# KV\nrules['.*key/kernel'] = ('model',)"]), &[]);
    let location = &report.finding("indivisible")["location"];
    assert_eq!((&location["cell"], &location["line"]), (&json!(3), &json!(2)));
}

#[test]
fn pip_lines_pin_versions() {
    for (line, version) in [
        ("!pip install -q \"keras==3.13.2\"", "3.13.2"),
        ("%pip install 'keras[jax]>=3.0,<3.14'", "3.13.2"),
        ("!pip install 'keras==3.11.*'", "3.11.3"),
        ("!pip install 'keras!=3.16.0,!=3.15.*'", "3.14.1"),
        ("!pip install keras==3.3.3\n!pip install 'keras>=3.5'", "3.16.0"),
        ("!pip install keras==3.3.3\n!pip install 'keras<3.9'", "3.3.3"),
        ("# pip install keras==3.3.3", "3.16.0"),
        ("RUN apt-get update && \\\n  # Keras\n  /opt/bin/pip3.11 install keras==3.5.0", "3.5.0"),
        ("pip install Keras~=3.5.0", "3.5.0"),
        ("!pip install -U keras>=3", "3.16.0"),
        ("!pip install keras==3.3.3\n!pip install -qU keras", "3.16.0"),
        ("# !pip install keras==3.3.3", "3.16.0"),
    ] {
        assert_eq!(with_map(line, &[]).assumption("keras")["value"], version, "{line}");
    }
}

#[test]
fn a_traceback_below_the_code_is_read_as_a_log() {
    let log = "Traceback (most recent call last):\n  File \"a.py\", line 1, in <module>\n    x = f(\nValueError: Invalid axis names for Layout. Valid axis names: {'batch', 'model'}, Got {'tp'}";
    assert_eq!(on_tiny(&format!("{}{log}", plan()), &[]).codes("error"), ["unknown-axis"]);
}

#[test]
fn input_of_the_wrong_kind_is_named() {
    let config = std::fs::read_to_string(tiny_gemma()).unwrap();
    for (text, message) in [
        (" \n", "is empty"),
        ("\u{1}\0\u{2}PNG", "binary file"),
        ("Dear diary, nothing happened today.", "not a plan"),
        (r#"{"name": "left-pad", "version": "1.0"}"#, "starts with `'name'`"),
        ("┃ Layer (type) ┃ Output Shape ┃ Param # ┃\n│ dense (Dense) │ (None, 4) │ 20 │\n", "print(v.path, v.shape)"),
        (&config[..300], "ends before its brackets are closed"),
        (&notebook(&[HEAD])[..200], "damaged or cut off"),
    ] {
        let said = refusal(&[("input", text)], &[]);
        assert!(said.contains(message), "{text}: {said}");
    }
    assert!(refusal(&[("a.json", &config), ("b.json", &config)], &[]).contains("both models"));
    assert_eq!(crate::check(&[("a.py", "print('hello')")], &[]).codes("error"), ["needs-input"]);
}

const FULL: &str = "Traceback (most recent call last):\nRuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB\n";

#[test]
fn a_log_is_read_inside_and_outside_fences() {
    for text in [
        format!("sample 1:\n```python\nx = 1\n```\n{FULL}"),
        format!("My code:\n```python\n{}```\nI get\n{FULL}", plan()),
        format!("```bash\n$ python a.py\n{FULL}```\n"),
    ] {
        assert_eq!(on_tiny(&text, &[]).codes("error"), ["out-of-memory"], "{text}");
    }
}

#[test]
fn a_file_of_which_nothing_is_used_does_not_pass() {
    let unrelated = ["{\"text\": \"a\"}\n{\"text\": \"b\"}\n", "lr = 0.1\nstep 1 done\n", "see(the notes\n", "$ ls\n"];
    for text in unrelated {
        assert!(on_tiny(text, &[]).message("needs-input").contains("nothing in `plan.py` was used"), "{text}");
    }
    let beside = crate::check(&[("a.py", &plan()), ("b.txt", unrelated[0])], &["--model", &tiny_gemma()]);
    assert_splits_query(&beside, "");
    assert!(beside.json["unchecked"].to_string().contains("`b.txt`, since shardlens found nothing to use in it"));
    assert_eq!(on_tiny("import keras\nmodel = build()\n", &[]).status, 0);
}

#[test]
fn rules_are_read_without_the_line_that_makes_their_map() {
    let (rule, mesh) = ("layout_map['.*query/kernel'] = ('model', None)\n", ["--mesh", "model=8"]);
    for text in [
        rule.to_owned(),
        format!("def fill(layout_map):\n    {rule}"),
        format!("def fill(m):\n    {}", rule.replace("layout_map", "m")),
        format!("layout_map = make()\n{rule}del layout_map['.*query/kernel']\n{rule}"),
    ] {
        assert_splits_query(&on_tiny(&text, &mesh), &text);
    }
    assert!(on_tiny(rule, &[]).message("needs-input").contains("no mesh"));
    for text in [rule.repeat(2), rule.replace("('model', None)", "['model', None]")] {
        assert_eq!(on_tiny(&text, &mesh).codes("error"), ["invalid-layout"], "{text}");
    }
    assert_eq!(on_tiny(&format!("if unknown():\n    {rule}"), &mesh).codes("error"), ["needs-input"]);
    assert!(
        on_tiny("import keras\nframe['names'] = ('a', 'b')\nfig.layout['title'] = 'x'\n", &mesh)
            .list("findings")
            .is_empty()
    );
}

#[test]
fn a_saved_output_is_an_error_only_if_the_code_cannot_be_checked() {
    let saved =
        |code: &str, output| json!({"cells": [{"cell_type": "code", "source": code, "outputs": [output]}]}).to_string();
    let printed = |text: &str| json!({"output_type": "stream", "text": text.split_inclusive('\n').collect::<Vec<_>>()});
    let raised =
        |class, message| json!({"ename": class, "evalue": message, "traceback": ["\u{1b}[31mCell In[1], line 1"]});
    let launched = crate::check(&[("a.ipynb", &saved("!torchrun train.py", printed(FULL)))], &[]);
    assert_eq!(launched.codes("error"), ["out-of-memory"]);
    for (output, warnings) in [
        (printed(FULL), &["out-of-memory"][..]),
        (raised("ValueError", "Shape and axis_names cannot be empty."), &["invalid-call"]),
        (raised("IndexError", "list index out of range"), &[]),
        (printed("AttributeError: 'MessageFactory' object has no attribute 'GetPrototype'\n"), &[]),
    ] {
        let report = on_tiny(&saved(&plan(), output), &[]);
        assert_eq!((report.status, report.codes("warning")), (0, warnings.to_vec()));
    }
}

#[test]
fn a_config_may_have_a_title_or_a_prompt() {
    let llama = crate::fixture("truth/torch/models/tiny_llama.config.json");
    let options = ["--model", &llama, "--devices", "2"];
    let zero = "{\n \"zero_optimization\": {\"stage\": 3, \"offload_params\": {}}\n}\n";
    let fsdp = "distributed_type: FSDP\nfsdp_config:\n  fsdp_version: 2\n  fsdp_transformer_layer_cls_to_wrap: Nope\n  \
                fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP\n";
    let printed = "- Platform: Linux\n- `Accelerate` default config:\n\t- compute_environment: LOCAL_MACHINE\n\t- distributed_type: FSDP\n\t- \
                   fsdp_config: {'fsdp_auto_wrap_policy': 'TRANSFORMER_BASED_WRAP', 'fsdp_transformer_layer_cls_to_wrap': 'Nope'}\n";
    for (text, codes) in [
        (format!("$ cat ds.json\n{zero}me@box:~$\n"), &["invalid-config"][..]),
        (format!("{zero}{FULL}"), &["invalid-config", "out-of-memory"]),
        (format!("$ cat a.yaml\n{fsdp}$\n"), &["fsdp-wrap"]),
        (format!("My config (FSDP):\n{}", fsdp.replace("  ", "\u{a0}\u{a0}")), &["fsdp-wrap"]),
        (format!("{}{zero}Run:\n```bash\nls\n```\n", "Some words.\n".repeat(9)), &["invalid-config"]),
        (printed.to_owned(), &["fsdp-wrap"]),
        (format!("\"\"\"\n{fsdp}\"\"\"\nimport torch\n"), &[]),
    ] {
        assert_eq!(crate::check(&[("paste", &text)], &options).codes("error"), codes, "{text}");
    }
    assert!(refusal(&[("paste", &format!("$ cat ds.json\n{}", zero.replace("3,", "3")))], &options).contains("line 3"));
    assert!(refusal(&[("paste", &format!("$ cat a\n{}", fsdp.replace("FSDP", "[")))], &options).contains("YAML"));
    let config = format!(">>> model.config\nLlamaConfig {}", std::fs::read_to_string(&llama).unwrap());
    for arguments in [&["paste"][..], &["--model", "paste"]] {
        assert_eq!(Scratch::new(&[("paste", &config)]).check(arguments).list("variables").len(), 21);
    }
}
