//! # zero-init-recursion
//!
//! `get_peft_model` is called inside `zero.Init`, which raises a `RecursionError` before PEFT 0.12.0.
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

use super::edit;
use crate::checks::{Analysis, Findings, errors};
use crate::finding::{Code, Finding, Fix, Safety};
use crate::run::torch::Workload;
use crate::run::torch::events::Wrap;
use crate::source::{Source, Span};
use crate::versions::{self, Library};

pub(super) fn check(work: &Workload, analysis: &Analysis, findings: &mut Findings) {
    let stage_3 = work.plans.zero.as_ref().filter(|zero| zero.stage == 3).map(|zero| zero.span);
    let context = |wrap: &Wrap| wrap.init.or(stage_3.filter(|_| wrap.is_in_hook));
    let Some((wrap, context)) = work.events.wraps.iter().find_map(|wrap| Some((wrap, context(wrap)?))) else { return };
    if analysis.has(&versions::ZERO_INIT_GUARD) {
        return;
    }
    let message = format!(
        "peft {} raises a `RecursionError` when it wraps a model inside `zero.Init`",
        analysis.version(Library::Peft)
    );
    let finding = Finding::new(wrap.event.site.severity(), Code::ZERO_INIT_RECURSION, message)
        .at(wrap.event.site.span)
        .see(context, "`zero.Init` is active here")
        .raises(errors::RECURSION_DEPTH)
        .help(format!("upgrade to peft {}, or call `get_peft_model` after the block", versions::ZERO_INIT_GUARD.since))
        .propose(super::upgrade(&versions::ZERO_INIT_GUARD, analysis.sources, analysis))
        .propose(move_out(wrap, context, analysis.sources));
    findings.report(finding);
}

/// Unindents the call, when it is the last line of a block that does something else before.
fn move_out(wrap: &Wrap, context: Span, sources: &[Source]) -> Option<Fix> {
    let (source, statement) = (wrap.event.site.span.source(sources)?, wrap.event.site.statement);
    let header = source.lines(context);
    let outer = header.text(sources).split(|c: char| !c.is_whitespace()).next()?;
    let inner = edit::indentation(statement, sources)?;
    let next = source.text.get(source.lines(statement).end as usize..)?.lines().find(|line| !line.trim().is_empty());
    let is_first = Span { start: header.end, ..statement.start() }.text(sources).trim().is_empty();
    let indentation = Span { start: statement.start - inner.len() as u32, ..statement.start() };
    let fits =
        header.file == statement.file && !wrap.loads && !is_first && next.is_none_or(|line| !line.starts_with(inner));
    fits.then(|| Fix::replace("wrap the model after the block", Safety::Unsafe, indentation, outer))
}
