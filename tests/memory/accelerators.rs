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
        ("2x4090", "RTX 4090", 24 * GIB),
        ("NVIDIA GeForce RTX 4070 Ti SUPER", "RTX 4070 Ti Super", 16 * GIB),
        ("rtx3090x2", "RTX 3090", 24 * GIB),
        ("8 A100", "A100 40 GB", 40 * GIB),
        ("NVIDIA H100 80GB HBM3", "H100", 81_559 * MIB),
        ("Tesla V100-SXM2-32GB", "V100 32 GB", 32 * GIB),
        ("Tesla P100-PCIE-16GB", "P100", 16 * GIB),
        ("NVIDIA RTX A6000", "RTX A6000", 48 * GIB),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "RTX PRO 6000", 96 * GIB),
        ("NVIDIA GH200 480GB", "GH200", 97_871 * MIB),
        ("8xMI300X", "MI300X", 196_288 * MIB),
        ("AMD Instinct MI300X VF", "MI300X", 196_288 * MIB),
        ("TPU v5 lite", "TPU v5e", 16_128 * MIB),
        ("TPU v6 lite", "TPU v6e", 32_000 * MIB),
        ("tpu7x-8", "TPU7x", 98_228 * MIB),
        ("Trainium 2", "Trainium 2 logical core", 24 * GIB),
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
    for name in
        ["2070", "-4090", "v4-7", "0xT4", "v3-0", "0", "-8", "nan", "inf", "1e300", "", "x", "99999999999999999999xT4"]
    {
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
    assert_eq!(limit(&raised.replace("_PYTHON", ""), ""), 40 * GIB);
    assert_eq!(*fit(&check(&[], "--model gemma_2b_en --accelerator 40GiB"), "limit"), 30 * GIB);
    assert_eq!(limit(&format!("# {raised}"), ""), 30 * GIB);
    assert_eq!(limit(raised, "--value XLA_PYTHON_CLIENT_MEM_FRACTION=.5"), 20 * GIB);
    assert_eq!(*fit(&check(&[], &format!("{TORCH} --accelerator A100")), "limit"), 40 * GIB);
}

#[test]
fn every_row_of_the_table_has_a_source_and_can_be_named() {
    let table = include_str!("../../src/run/accelerator/chips.txt");
    for row in table.lines().filter(|line| !line.starts_with('#')) {
        let [names, label, kind, gib, _, source] = row.split(" | ").collect::<Vec<_>>()[..] else { panic!("{row}") };
        assert!(table.contains(&format!("#   {source} ")), "{row}");
        let size = if kind == "gpu" { format!("-{gib}GB") } else { String::new() };
        let name = names.split(' ').next().unwrap();
        assert_eq!(*fit(&check(&[], &format!("{TORCH} --accelerator {name}{size}")), "accelerator"), label);
    }
}
