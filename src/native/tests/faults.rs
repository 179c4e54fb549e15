//! A run can fail: each test breaks one thing, and the comparison has to notice.

use super::gpu;
use super::models::{KERAS_MLP, PEFT_MLP, add_adapter, add_linear, mlp, place};
use crate::cost::communication::program::{Operation, Step};
use crate::cost::communication::schedule::Edges;
use crate::cost::communication::units::units;
use crate::finding::Code;
use crate::model::{Framework, Job, Model, Role};
use crate::native::backend::Backend;
use crate::native::trial::{Measured, Trial};
use crate::native::{Cpu, Settings, validate};
use crate::placement::Fault;
use crate::placement::Placement;

fn megatron_pairs() -> [Placement; 2] {
    [(Framework::Torch, PEFT_MLP), (Framework::Keras, KERAS_MLP)]
        .map(|(framework, specs)| place(mlp(framework, true), "batch=2,model=4", specs))
}

fn trial(placement: &Placement) -> Trial<'_> {
    Trial::new(placement, &units(placement)[0], Edges::Whole, 6)
}

fn wrong(measured: &Measured) -> Vec<&'static str> {
    measured.errors.iter().filter(|(_, error)| **error > measured.tolerance).map(|((_, name), _)| *name).collect()
}

/// The positions of the all-reduces in the program.
fn sums(trial: &Trial) -> Vec<usize> {
    let is_sum =
        |step: &Step| matches!(step.operation, Operation::Collective { kind, .. } if kind.name() == "all-reduce");
    let sums: Vec<_> = (0..trial.program.steps.len()).filter(|index| is_sum(&trial.program.steps[*index])).collect();
    assert!(sums.len() >= 8, "y, dx and the six factors' gradients are summed");
    sums
}

fn every_fault_is_caught(backend: &impl Backend) {
    for placement in &megatron_pairs() {
        assert_eq!(wrong(&trial(placement).run(backend, 2).unwrap()), [""; 0]);
        for index in sums(&trial(placement)) {
            let mut skipped = trial(placement);
            skipped.program.steps[index].operation = Operation::Copy(skipped.program.steps[index].reads()[0]);
            assert!(!skipped.run(backend, 1).unwrap().passed(), "leaving out step {index} went unnoticed");

            let mut doubled = trial(placement);
            let (program, mut again) = (&mut doubled.program, doubled_step(&trial(placement), index));
            program.tensors.push(program.tensors[again.result].clone());
            again.result = std::mem::replace(&mut program.steps[index].result, program.tensors.len() - 1);
            program.steps.insert(index + 1, again);
            assert!(!doubled.run(backend, 1).unwrap().passed(), "repeating step {index} went unnoticed");
        }

        let trial = trial(placement);
        let (inputs, ids) = (trial.inputs(), trial.ids());
        let expected = trial.expected(&inputs, &ids);
        for id in trial.program.inputs.iter().filter(|id| !trial.program.tensors[**id].varies().is_empty()) {
            let mut cluster = trial.load(backend, inputs.clone(), &ids).unwrap();
            cluster.values[*id].shards.swap(0, 1);
            assert!(
                !trial.measure(cluster, &expected, 1).unwrap().passed(),
                "swapping {:?} went unnoticed",
                trial.key(*id)
            );
        }
    }
}

/// The same collective, reading a tensor that is yet to be added to the program.
fn doubled_step(trial: &Trial, index: usize) -> Step {
    let mut step = trial.program.steps[index].clone();
    if let Operation::Collective { from, .. } = &mut step.operation {
        *from = trial.program.tensors.len();
    }
    step
}

#[test]
fn a_missing_sum_a_double_sum_and_swapped_shards_are_caught_on_the_cpu() {
    every_fault_is_caught(&Cpu::new());
}

#[test]
fn a_missing_sum_a_double_sum_and_swapped_shards_are_caught_on_the_gpu() {
    every_fault_is_caught(&gpu());
}

#[test]
fn a_missing_sum_in_the_adapter_spoils_its_gradient_and_leaves_y_right() {
    let placement = place(mlp(Framework::Torch, true), "batch=1,model=4", PEFT_MLP);
    let mut trial = Trial::new(&placement, &units(&placement)[0][..1], Edges::Split, 6);
    let is_hidden = |index: &usize| trial.program.tensors[trial.program.steps[*index].result].name == "d_lora_hidden";
    let index = (0..trial.program.steps.len()).rfind(is_hidden).unwrap();
    trial.program.steps[index].operation = Operation::Copy(trial.program.steps[index].reads()[0]);
    assert_eq!(wrong(&trial.run(&Cpu::new(), 1).unwrap()), ["d_lora_a", "dx"]);
}

#[test]
fn products_larger_than_a_tile_and_longer_than_one_dispatch_are_right() {
    let mut model = Model::new("wide", Framework::Keras);
    add_linear(&mut model, "dense", Job::Other, &[(4100, Role::Other), (270, Role::Other)], &[0]);
    add_adapter(&mut model, 3);
    let placement = place(model, "batch=1,model=2", &[("kernel", "- model")]);
    for tokens in [3, 16, 37] {
        let trial = Trial::new(&placement, &units(&placement)[0], Edges::Whole, tokens);
        assert_eq!(wrong(&trial.run(&gpu(), 1).unwrap()), [""; 0]);
        assert_eq!(wrong(&trial.run(&Cpu::new(), 2).unwrap()), [""; 0]);
    }
}

/// The codes of the cuts that fail, and the disagreements, when the engine's verdict on `up` is `fault`.
fn cut(spec: &str, fault: Option<Fault>) -> (Vec<Code>, Vec<String>) {
    let mut placement = place(mlp(Framework::Keras, false), "batch=3,model=4", &[("up/kernel", spec)]);
    placement.placed[1].fault = fault;
    let validation = validate(&placement, &Cpu::new(), &Settings::default(), |_, _, _| ()).unwrap();
    (validation.refusals.iter().map(|refusal| refusal.code).collect(), validation.disagreements)
}

#[test]
fn the_cut_finds_each_fault_by_itself() {
    let cases = [
        ("- model -", Fault::RankMismatch),
        ("batch -", Fault::Indivisible),
        ("- tensor", Fault::UnknownAxis),
        ("model model", Fault::DuplicateAxis),
    ];
    for (spec, fault) in cases {
        let code = fault.code();
        assert_eq!(cut(spec, Some(fault)), (vec![code], vec![]));
        let unpredicted = format!("the check accepts `mlp/up/kernel`, but splitting it fails with {code}");
        assert_eq!(cut(spec, None), (vec![code], vec![unpredicted]));
        let false_error = format!("the check rejects `mlp/up/kernel` with {code}, but it can be split");
        assert_eq!(cut("- model", Some(fault)), (vec![], vec![false_error]));
    }
    assert_eq!(cut("batch -", Some(Fault::RankMismatch)).1.len(), 1);
    assert_eq!(cut("- model", Some(Fault::AmbiguousRule)), (vec![], vec![]));
}

#[test]
fn both_back_ends_round_to_bfloat16() {
    let placement = &megatron_pairs()[0];
    let trial = trial(placement).rounding_to(crate::experiment::precision::Precision::Bfloat16);
    for measured in [trial.run(&Cpu::new(), 1).unwrap(), trial.run(&gpu(), 1).unwrap()] {
        assert!(measured.passed() && measured.worst_error() > 1e-3, "{:?}", measured.errors);
    }
}
