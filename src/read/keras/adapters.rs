//! The calls of `enable_lora`: what each asks for, and which of them Keras refuses.

use crate::basis::Found;
use crate::checks::{invalid_call, needs_input};
use crate::finding::Finding;
use crate::help::Ask;
use crate::maps::HashSet;
use crate::model::keras::{self, HandBuilt, Lora, LoraTargets};
use crate::python::{Call, Trace, Value};
use crate::setup::Setup;
use crate::versions::{TARGET_LAYER_NAMES, TARGET_NAMES};
use crate::words;

/// Why this call raises, after the `earlier` calls on the same model.
pub(super) fn refusal<'a>(
    call: &Call,
    mut earlier: impl Iterator<Item = &'a Call>,
    trace: &Trace,
    setup: &mut Setup,
) -> Option<Finding> {
    let made = trace.calls.get(call.callee.root?).filter(|_| call.at.doubts.is_empty())?;
    let class = if made.name() == "from_preset" { made.owner() } else { made.name() };
    let is_direct = call.callee.path == "enable_lora";
    let is_task = keras::kind_of(class).is_some_and(|kind| kind != "Backbone");
    if is_direct && (is_task || matches!(class, "Sequential" | "Model")) {
        return Some(invalid_call::lora_on_model(call, class, is_task, setup));
    }
    if call.owner() == "backbone" || (is_direct && class.ends_with("Backbone")) {
        let targets = (!call.keywords.iter().all(|(name, _)| &**name == "rank")).then(|| {
            if setup.has(&TARGET_LAYER_NAMES) {
                Some("target_layer_names")
            } else {
                setup.has(&TARGET_NAMES).then_some("target_names")
            }
        });
        let parameters: Vec<_> = std::iter::once("rank").chain(targets.flatten()).collect();
        if let Some((name, value)) = call.keywords.iter().find(|(name, _)| !parameters.contains(&&**name)) {
            return Some(invalid_call::unexpected_keyword(call, name, value.span, &parameters));
        }
    }
    let is_plain = |call: &Call| call.arguments.len() + call.keywords.len() == 1 && call.at.doubts.is_empty();
    let first = earlier.find(|first| first.callee == call.callee && first.at.entry == call.at.entry && is_plain(first));
    Some(invalid_call::lora_twice(call, first.filter(|_| is_plain(call))?))
}

/// The adapter that one call and the options describe.
pub(super) fn lora(call: Option<&Call>, built: &HandBuilt, trace: &Trace, setup: &mut Setup) -> Option<Lora> {
    let options = setup.options;
    let given = call.and_then(|call| call.argument(0, "rank").or(call.hidden.as_ref()));
    let found = given.and_then(|rank| Some(Found { value: rank.as_u64().filter(|rank| *rank > 0)?, span: rank.span }));
    let Some(rank) = setup.choose("lora_rank", options.lora_rank, found) else {
        match (call, given) {
            (_, Some(rank)) if rank.is_opaque() => {
                setup.report(needs_input::unknown("the LoRA rank", rank, trace, Ask::LORA_RANK))
            }
            (Some(call), _) => setup.report(invalid_call::lora_rank(call, given)),
            _ if options.lora_targets.is_some() => {
                setup.report(needs_input::missing("there are LoRA targets, but no rank", Ask::LORA_RANK))
            }
            _ => {}
        }
        return None;
    };
    if let Some(doubt) = call.and_then(|call| call.at.doubts.last()).filter(|_| options.lora_rank.is_none()) {
        setup.skip(
            "the run without LoRA: this condition could not be decided, so LoRA was taken to be on",
            Some(doubt.span),
        );
    }
    let targets = match (&options.lora_targets, call) {
        (Some(names), _) => {
            LoraTargets::Names(setup.choose("lora_targets", Some(names.join(",")), None).map(|_| names.clone())?)
        }
        (None, Some(call)) => targets(call, built, trace, setup)?,
        (None, None) => LoraTargets::Default,
    };
    let alpha = call.and_then(|call| call.keyword("lora_alpha")).and_then(Value::as_f64);
    (rank > 0).then_some(Lora { rank, alpha, targets })
}

fn targets(call: &Call, built: &HandBuilt, trace: &Trace, setup: &mut Setup) -> Option<LoraTargets> {
    const GIVE_TARGETS: Ask = Ask::LORA_TARGETS;
    let receiver = call.callee.root.filter(|_| call.callee.path == "enable_lora");
    let layers = |test: &dyn Fn(usize) -> bool| {
        Some((0..built.model.layers.len()).filter(|index| test(*index)).collect::<Vec<_>>())
            .filter(|layers| !layers.is_empty())
    };
    let by_name = receiver
        .and_then(|id| trace.calls.get(id))
        .filter(|call| call.name() == "get_layer")
        .and_then(|call| call.argument(0, "name")?.as_str());
    let own = layers(&|index| {
        (receiver.is_some() && built.constructed.get(index) == Some(&receiver))
            || Some(built.model.layers[index].name()) == by_name
    });
    if let Some(layers) = own.filter(|layers| {
        layers.iter().all(|index| built.model.layers[*index].kind != crate::model::LayerKind::Container)
    }) {
        return Some(LoraTargets::Layers(layers));
    }
    let on_backbone = call.owner() == "backbone"
        || receiver.is_some_and(|id| trace.calls[id].callee.root.is_none())
        || (call.callee.root.is_none() && call.at.doubts.is_empty());
    if !on_backbone {
        setup.report(
            needs_input::missing("which layers get LoRA here could not be worked out", GIVE_TARGETS).at(call.span),
        );
        return None;
    }
    let Some(given) =
        call.argument(1, "target_layer_names").or(call.keyword("target_names")).filter(|names| !names.is_none())
    else {
        return Some(LoraTargets::Default);
    };
    let names = given
        .items()
        .and_then(|items| items.iter().map(|name| Some(name.as_str()?.to_owned())).collect::<Option<Vec<_>>>());
    // Given a string, Keras goes through its letters, which name no layer.
    let letters = || Some(given.as_str()?.chars().map(String::from).collect::<HashSet<_>>().into_iter().collect());
    let Some(mut names) = names.or_else(letters) else {
        setup.report(needs_input::unknown(
            "the list of LoRA targets",
            &given.first_unknown().unwrap_or(given.clone()),
            trace,
            GIVE_TARGETS,
        ));
        return None;
    };
    if given.as_str().is_some() {
        names.sort();
    }
    setup.choose("lora_targets", None, Some(Found { value: words::join(&names, ","), span: given.span }));
    Some(LoraTargets::Names(names))
}
