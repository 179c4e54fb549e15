//! # zero-init-recursion
//!
//! `get_peft_model` is called inside `zero.Init`, which PEFT before 0.12.0 answers with a `RecursionError`.
//!
//! `zero.Init` asks each new module for an attribute before its constructor has run. `PeftModel`
//! passes the question on to `self.base_model`, which does not exist yet, and so asks itself without
//! end. Lightning runs `configure_sharded_model` and `configure_model` inside the context.
//!
//! ```python
//! with deepspeed.zero.Init(config_dict_or_path=config):
//!     model = get_peft_model(AutoModelForCausalLM.from_pretrained(name), lora)
//! ```
//!
//! Upgrade to PEFT 0.12.0, or wrap the model after the block:
//!
//! ```python
//! with deepspeed.zero.Init(config_dict_or_path=config):
//!     model = AutoModelForCausalLM.from_pretrained(name)
//! model = get_peft_model(model, lora)
//! ```

use crate::checks::torch::edit;
use crate::finding::{Code, Finding, Fix, Safety};
use crate::input::Span;
use crate::python::Call;
use crate::read::torch::loading;
use crate::read::torch::run::Run;
use crate::run::torch::zero::Zero;
use crate::setup::Setup;
use crate::versions::{self, Library};

pub(crate) fn check(run: &Run, zero: Option<&Zero>, setup: &mut Setup) {
    let wraps = |call: &&Call| {
        call.name() == "get_peft_model" || call.name().starts_with("PeftModel") || call.owner().starts_with("PeftModel")
    };
    let in_lightning =
        |call: &Call| zero.filter(|zero| zero.stage == 3 && is_in_sharded_hook(run, call)).map(|zero| zero.span);
    let inside = |call| Some((call, run.zero_init_around(call).map(|init| init.span).or_else(|| in_lightning(call))?));
    let Some((call, context)) = run.trace.calls.iter().filter(wraps).find_map(inside) else { return };
    if setup.has(&versions::ZERO_INIT_GUARD) {
        return;
    }
    let message =
        format!("peft {} recurses without end when it wraps a model inside `zero.Init`", setup.version(Library::Peft));
    let finding = Finding::new(run.severity(call), Code::ZERO_INIT_RECURSION, message)
        .at(call.span)
        .see(context, "`zero.Init` is in force")
        .raises("RecursionError: maximum recursion depth exceeded while calling a Python object")
        .help(format!("upgrade to peft {}, or call `get_peft_model` after the block", versions::ZERO_INIT_GUARD.since))
        .propose(super::upgrade(&versions::ZERO_INIT_GUARD, setup.sources, setup))
        .propose(move_out(run, call, context));
    setup.report(finding);
}

fn is_in_sharded_hook(run: &Run, call: &Call) -> bool {
    let before = Span { start: 0, ..call.span.start() }.text(run.sources);
    let function = before.lines().rev().find_map(|line| line.trim_start().strip_prefix("def "));
    function.is_some_and(|line| line.starts_with("configure_sharded_model(") || line.starts_with("configure_model("))
}

/// Unindents the call, when it is the last line of a block that does something else before.
fn move_out(run: &Run, call: &Call, context: Span) -> Option<Fix> {
    let (source, statement) = (call.span.source(run.sources)?, call.at.statement);
    let header = source.lines(context);
    let outer = header.text(run.sources).split(|c: char| !c.is_whitespace()).next()?;
    let inner = edit::indentation(statement, run.sources)?;
    let next = source.text.get(source.lines(statement).end as usize..)?.lines().find(|line| !line.trim().is_empty());
    let loads_here = run.trace.calls.iter().any(|other| loading::is_load(other) && statement.contains(other.span));
    let is_first = Span { start: header.end, ..statement.start() }.text(run.sources).trim().is_empty();
    let indentation = Span { start: statement.start - inner.len() as u32, ..statement.start() };
    let fits =
        header.file == statement.file && !loads_here && !is_first && next.is_none_or(|line| !line.starts_with(inner));
    fits.then(|| Fix::replace("wrap the model after the block", Safety::Unsafe, indentation, outer))
}
