//! Accelerators' names, device counts and limits.

use crate::common::refusal;
use crate::{GEMMA, GIB, check, fit, layout};

const MIB: u64 = 1 << 20;
const TORCH: &str = "--model Qwen/Qwen2.5-0.5B";

#[test]
fn names_are_read_as_people_write_them() {
    let cases = [
        ("v2-8", "TPU v2", 7_660 * MIB),
        ("TPU v3-8", "TPU v3", 15_852 * MIB),
        ("tpu-v5litepod-8", "TPU v5e", 16_128 * MIB),
        ("Kaggle TPU", "TPU v5e", 16_128 * MIB),
        ("V6E-4", "TPU v6e", 32_000 * MIB),
        ("Tesla T4", "T4", 15 * GIB),
        ("GPU T4 x2", "T4", 15 * GIB),
        ("colab", "T4", 15 * GIB),
        ("a100", "A100 40 GB", 40 * GIB),
        ("NVIDIA A100-SXM4-80GB", "A100 80 GB", 80 * GIB),
        ("8 × A100 80 GB", "A100 80 GB", 80 * GIB),
        ("h100:8", "H100", 81_559 * MIB),
        ("trn1.32xlarge", "Trainium core", 16 * GIB),
        ("24", "24 GiB", 24 * GIB),
        ("4x12.5GiB", "12.5 GiB", 25 * GIB / 2),
        ("24 GB", "24 GiB", 24 * GIB),
    ];
    for (name, label, limit) in cases {
        let report = crate::common::check(&[], &["--model", "Qwen/Qwen2.5-0.5B", "--accelerator", name]);
        assert_eq!(
            (fit(&report, "accelerator").as_str(), fit(&report, "limit").as_u64()),
            (Some(label), Some(limit)),
            "{name}"
        );
    }
}

#[test]
fn a_name_that_is_unknown_is_refused_with_the_nearest() {
    let refuse = |name: &str| refusal(&[], &["--model", "gemma_2b_en", &format!("--accelerator={name}")]);
    assert!(refuse("H10").contains("H100"));
    for name in ["v4-7", "0xT4", "v3-0", "0", "-8", "nan", "inf", "1e300", "", "x", "99999999999999999999xT4"] {
        assert!(refuse(name).contains("there is no accelerator"), "{name}");
    }
    assert!(refuse("99999999xT4").contains("device limit"));
}

#[test]
fn a_mesh_must_have_the_devices_that_jax_counts() {
    let plan = layout((1, 8), GEMMA);
    let on = |name| check(&[("plan.py", &plan)], &format!("--model gemma_7b_en --devices 8 --accelerator {name}"));
    for name in ["v2-8", "v3-8", "v4-16", "v5e-8", "v5p-16", "v6e-8", "kaggle-tpu", "8xH100", "H100", "80"] {
        assert!(!on(name).has("device-mismatch"), "{name}");
    }
    for (name, devices) in [("v4-8", 4), ("v5p-8", 4), ("kaggle-gpu", 2), ("v5e-16", 16), ("trn1.32xlarge", 32)] {
        assert!(on(name).message("device-mismatch").contains(&format!("`{name}` has {devices},")), "{name}");
    }
}

#[test]
fn jax_takes_three_quarters_of_a_gpu_unless_told_otherwise() {
    let limit = |script: &str, options: &str| {
        let plan = format!("import os\n{script}\n{}", layout((1, 1), &[]));
        let report = check(&[("plan.py", &plan)], &format!("--model gemma_2b_en --accelerator 1xA100 {options}"));
        fit(&report, "limit").as_u64().unwrap()
    };
    let raised = r#"os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = "1.00""#;
    assert_eq!(limit("", ""), 30 * GIB);
    assert_eq!(limit(raised, ""), 40 * GIB);
    assert_eq!(limit(&format!("# {raised}"), ""), 30 * GIB);
    assert_eq!(limit(raised, "--value XLA_PYTHON_CLIENT_MEM_FRACTION=.5"), 20 * GIB);
    assert_eq!(*fit(&check(&[], &format!("{TORCH} --accelerator A100")), "limit"), 40 * GIB);
}
