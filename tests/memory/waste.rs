//! Plans that are legal but send more than they need to.

use crate::common::Scratch;
use crate::{GEMMA, check, layout};

const GEMMA_ORDER: &str = r#"("model", None, None)"#;
const BY_HEADS: &str = r#"(None, "model", None)"#;

fn llama(mesh: (u64, u64), query: &str, key_and_value: &str) -> String {
    let rules = [
        (".*/query/kernel", query),
        (".*/(key|value)/kernel", key_and_value),
        (".*/attention_output/kernel", r#"("model", None, None)"#),
        (".*/feedforward_(intermediate|gate)_dense/kernel", r#"(None, "model")"#),
        (".*/feedforward_output_dense/kernel", r#"("model", None)"#),
    ];
    layout(mesh, &rules)
}

#[test]
fn gemma_s_axis_order_on_llama_is_flagged() {
    let scratch = Scratch::new(&[("plan.py", &llama((1, 8), GEMMA_ORDER, GEMMA_ORDER))]);
    let arguments = ["plan.py", "--model", "llama3_8b_en"];
    let report = scratch.check(&arguments);
    assert_eq!(report.finding("wasteful-layout")["severity"], "warning");
    assert!(report.message("wasteful-layout").contains("96 variables in 32 blocks"));

    assert!(report.finding("wasteful-layout")["help"][0].as_str().unwrap().contains(BY_HEADS));
}

#[test]
fn sound_plans_stay_quiet() {
    let stored = r#"("batch", "model", None)"#;
    let cases = [
        ("llama3_8b_en", llama((1, 8), BY_HEADS, BY_HEADS)),
        ("llama3_8b_en", llama((2, 4), stored, stored)),
        ("llama3_8b_en", llama((8, 1), GEMMA_ORDER, GEMMA_ORDER)),
        // Its 8 KV heads do not divide by 16.
        ("llama3_8b_en", llama((1, 16), BY_HEADS, GEMMA_ORDER)),
        ("gemma_7b_en", layout((1, 8), GEMMA)),
    ];
    for (model, plan) in cases {
        let report = check(&[("plan.py", &plan)], &format!("--model {model}"));
        assert!(report.status == 0 && !report.has("wasteful-layout"), "{model}:\n{plan}");
    }
}
