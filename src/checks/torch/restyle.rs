//! Fixes that give modules other styles, wherever and however the user wrote the plan.

use std::ops::Deref;

use super::edit;
use crate::finding::{Edit, Fix, Safety};
use crate::model::{Job, LayerKind};
use crate::place::torch::tp::style::Style;
use crate::place::torch::tp::{Block, Module, Plan};
use crate::run::torch::tensor::Route;
use crate::source::Source;
use crate::words;

/// A plan with the text that it is written in.
pub(super) struct WrittenPlan<'a> {
    pub plan: &'a Plan<'a>,
    pub sources: &'a [Source],
}

impl<'a> Deref for WrittenPlan<'a> {
    type Target = Plan<'a>;

    fn deref(&self) -> &Plan<'a> {
        self.plan
    }
}

/// Styles for a block's input projections and its output projection that work together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pairing {
    /// Activations stay split between the two.
    Split,
    /// Weights are split and activations whole, which works for any size.
    Gathered,
    Replicated,
}

impl WrittenPlan<'_> {
    /// Changes the user's rules for these keys, and adds those that the user has not written.
    pub fn restyle(&self, title: impl Into<String>, safety: Safety, styles: &[(&str, &str)]) -> Option<Fix> {
        let (mut edits, mut added) = (Vec::new(), Vec::new());
        for (key, style) in styles {
            match self.rules.get(*key) {
                Some(entry) if entry.name == *style => {}
                Some(entry) if let Some((_, written)) = &entry.written => {
                    edits.push(edit::text(written, style, self.sources)?)
                }
                _ => added.push((*key, *style)),
            }
        }
        // Several rules may share one literal.
        edits.dedup();
        if !added.is_empty() {
            edits.push(self.add_rules(&added)?);
        }
        (!edits.is_empty()).then(|| Fix::new(title, safety, edits))
    }

    fn add_rules(&self, rules: &[(&str, &str)]) -> Option<Edit> {
        let span = self.request.plan.as_ref().or(self.request.given.get("tp_size"))?.span;
        let quote = edit::quote_in(span.text(self.sources));
        let entry = |(key, style): &(&str, &str)| {
            format!("{}: {}", words::python_string(key, quote), words::python_string(style, quote))
        };
        let entries: Vec<String> = rules.iter().map(entry).collect();
        let source = span.source(self.sources)?;
        let line = source.lines(span).text(self.sources);
        let (newline, indent) = (source.newline(), &line[..line.len() - line.trim_start().len()]);
        let dict =
            format!("{{{newline}{indent}    {}{newline}{indent}}}", entries.join(&format!(",{newline}{indent}    ")));
        match &self.request.plan {
            Some(plan) if plan.as_str().is_some() => {
                span.text(self.sources).starts_with(quote).then_some(Edit { span, text: dict })
            }
            Some(plan) => edit::insert(plan, &entries, self.sources),
            None if self.request.route == Route::DistributedConfig && self.request.given.span.contains(span) => {
                Some(Edit { span: span.end(), text: format!(", tp_plan={dict}") })
            }
            None => None,
        }
    }

    /// Gives a whole block styles that pair.
    pub fn pair(&self, block: &Block, pairing: Pairing) -> Option<Fix> {
        let style = |module: &Module| match (pairing, module.layer.job) {
            (Pairing::Replicated, _) => "replicate",
            (Pairing::Gathered, Job::AttentionOutput | Job::Down) => "rowwise_split_input",
            (Pairing::Gathered, _) => "colwise_gather_output",
            (Pairing::Split, Job::AttentionOutput | Job::Down) => "rowwise",
            (Pairing::Split, Job::FusedGateUp) => "packed_colwise",
            (Pairing::Split, _) => "colwise",
        };
        let (leader, output) = (block.leader().0, block.output.0);
        let mut styles: Vec<_> = block.modules().into_iter().map(|module| (&*module.key, style(module))).collect();
        // Norms and latent keys that sum their gradient over split heads must not do so over whole ones.
        let sums = |module: &&Module| matches!(module.style, Some(Style::SumGradient | Style::LatentKey));
        let beside = self.children(leader.parent()).filter(|_| pairing != Pairing::Split);
        styles.extend(beside.filter(sums).map(|module| (&*module.key, "replicate")));
        let inputs = words::list(block.inputs.iter().map(|(module, _)| module.name()), "and");
        let title = format!("make {inputs} `{}`, and {} `{}`", style(leader), output.name(), style(output));
        self.restyle(title, Safety::Unsafe, &styles)
    }

    /// Gives one module a style that needs nothing of its neighbours, keeping it sharded where one can.
    pub fn isolate(&self, module: &Module) -> Option<Fix> {
        let style = match (module.layer.kind, module.style) {
            (LayerKind::Embedding, _) => "embedding_rowwise",
            (_, Some(style)) if module.is_linear() && style.is_row() => "rowwise_split_input",
            _ if module.is_linear() => "colwise_gather_output",
            _ => return None,
        };
        self.restyle(format!("make {} `{style}`", module.name()), Safety::Unsafe, &[(&module.key, style)])
    }

    /// Cancels the rules of a module and its parameters.
    pub fn replicate(&self, module: &Module) -> Option<Fix> {
        let own = module.own().map(|parameter| &parameter.key);
        let keys = own.chain([&module.key]).filter(|key| self.rules.contains_key(*key));
        let styles: Vec<_> = keys.map(|key| (key.as_str(), "replicate")).collect();
        self.restyle(format!("replicate {}", module.name()), Safety::Unsafe, &styles)
    }
}
