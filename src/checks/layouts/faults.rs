//! Groups the variables that fail in the same way, and hands each group to its check.

use super::{ambiguous_rule, duplicate_axis, indivisible, keras, rank_mismatch, subject, unknown_axis};
use crate::basis::Aspects;
use crate::checks::{Analysis, Findings};
use crate::finding::{Finding, Severity};
use crate::maps::{IndexMap, IndexSet};
use crate::model::{Part, Role};
use crate::place::{OtherKind, OtherTensor};
use crate::placement::spec;
use crate::placement::{Dialect, Fault, Layout, Mesh, Placement};
use crate::run::layouts::Put;
use crate::versions::TILING_MESSAGE;
use crate::words;

/// Tensors that fail in the same way under the same rules.
pub(super) struct Group<'a> {
    pub placement: &'a Placement,
    pub layout: &'a Layout,
    pub claims: &'a [usize],
    /// What to call them in a message.
    pub subject: String,
    /// Of the first of them. Zero is a size that the data decides.
    pub path: &'a str,
    pub shape: &'a [u64],
    pub roles: &'a [Role],
    pub part: Option<Part>,
    /// Whether JAX words its errors as it does from 0.10.
    pub is_new_jax: bool,
    /// What asks for the layout, where no rule does.
    pub put: Option<&'a Put>,
}

impl Group<'_> {
    pub fn mesh(&self) -> &Mesh {
        if let Layout::Tiled(tiling) = self.layout { &tiling.mesh } else { &self.placement.mesh }
    }

    pub fn spec_text(&self) -> String {
        let entries = self.layout.describe(0).replace('"', "'");
        format!("{}{entries}", if self.is_new_jax { "P" } else { "PartitionSpec" })
    }

    /// The sharding as JAX prints it.
    pub fn sharding(&self) -> String {
        let axes = words::join(self.mesh().axes().iter().map(|axis| format!("'{}': {}", axis.name, axis.size)), ", ");
        if !self.is_new_jax {
            return format!("NamedSharding(mesh=Mesh({axes}), spec={})", self.spec_text());
        }
        let kind = if self.put.is_some_and(|put| put.is_explicit) { "Explicit" } else { "Auto" };
        let types = words::tuple(self.mesh().axes().iter().map(|_| kind));
        format!("NamedSharding(mesh=Mesh({axes}, axis_types={types}), spec={}, memory_kind=device)", self.spec_text())
    }

    pub fn explain(&self, fault: Fault) -> Option<Finding> {
        let dialect = if self.put.is_some() { Dialect::Annotations } else { self.placement.dialect };
        Some(match fault {
            Fault::RankMismatch => rank_mismatch::finding(self),
            Fault::Indivisible => indivisible::finding(self)?,
            Fault::DuplicateAxis => duplicate_axis::finding(self)?,
            Fault::AmbiguousRule => ambiguous_rule::finding(self),
            Fault::UnknownAxis => unknown_axis::finding(self.layout, dialect)?,
            Fault::HeadSplit => return None,
        })
    }

    fn finding(&self, fault: Fault) -> Option<Finding> {
        let rule = *self.claims.last()?;
        Some(self.explain(fault)?.at(self.placement.rules.get(rule)?.span).of_rule(rule))
    }
}

/// The faults of the model's own variables.
pub(super) fn of_weights(analysis: &Analysis, findings: &mut Findings) {
    let has_rules = |placement: &&Placement| matches!(placement.dialect, Dialect::LayoutMap | Dialect::JaxRules);
    let Some(placement) = analysis.placement().filter(has_rules) else { return };
    let claims = analysis.placing.lookups.as_ref().map_or(&[][..], |lookups| &lookups.claims);
    let mut groups = IndexMap::default();
    for (index, (variable, placed)) in placement.iter().enumerate() {
        let Some(fault) = placed.fault else { continue };
        let claims = claims.get(index).map_or(placed.rule.as_slice(), Vec::as_slice);
        let likeness = match fault {
            Fault::RankMismatch => Some((variable.shape.len(), 0, Role::Other, variable.part.is_adapter())),
            Fault::Indivisible => spec::indivisible_dimension(&placed.layout, &variable.shape)
                .map(|at| (at, variable.shape[at], variable.role(at), variable.part.is_adapter())),
            _ => None,
        };
        // The rules of one loop are one rule to the reader.
        let rules = claims.iter().map(|index| &placement.rules[*index]);
        let lines: Vec<_> = rules.map(|rule| (rule.span, &rule.value, rule.stock.then_some(&rule.key))).collect();
        groups.entry((fault, lines, likeness)).or_insert((claims, Vec::new())).1.push(index);
    }
    let is_new_jax = !groups.is_empty() && analysis.has(&TILING_MESSAGE);
    for ((fault, ..), (claims, members)) in &groups {
        let paths: Vec<_> = members.iter().map(|index| placement.model.variables[*index].path.as_str()).collect();
        let (first, layout) = (&placement.model.variables[members[0]], &placement.placed[members[0]].layout);
        let group = Group {
            placement,
            layout,
            claims,
            subject: subject(&paths),
            path: &first.path,
            shape: &first.shape,
            roles: &first.roles,
            part: Some(first.part),
            is_new_jax,
            put: None,
        };
        let caveat = caveat(analysis, *fault, members);
        findings.extend(group.finding(*fault).map(|finding| qualified(finding.about(paths), caveat)));
    }
}

/// Why these variables may never meet their fault.
fn caveat(analysis: &Analysis, fault: Fault, variables: &[usize]) -> Option<&'static str> {
    let keras = keras(analysis).filter(|_| fault != Fault::UnknownAxis)?;
    let is_conditional = |index: &usize| keras.times[*index].is_some_and(|time| keras.conditional.contains(&time));
    let are_conditional = !variables.is_empty() && variables.iter().all(is_conditional);
    keras
        .caveat
        .or(are_conditional.then_some("these variables are created under a condition that shardlens cannot evaluate"))
}

/// An error with a caveat is a warning.
pub(super) fn qualified(finding: Finding, caveat: Option<&str>) -> Finding {
    match caveat {
        Some(caveat) => Finding { severity: Severity::Warning, ..finding }.help(caveat),
        None => finding,
    }
}

/// Keras refuses an unknown axis as the rule is added, whether or not it reaches anything, and without any model.
pub(super) fn of_idle_rules(analysis: &Analysis, findings: &mut Findings) {
    let Some((rules, mesh)) = keras(analysis).and_then(|keras| keras.rules.as_ref().zip(keras.mesh.as_ref())) else {
        return;
    };
    let placed = analysis.placement().into_iter().flat_map(|placement| &placement.placed);
    let failing = placed.filter(|placed| placed.fault == Some(Fault::UnknownAxis)).filter_map(|placed| placed.rule);
    let mut reported: IndexSet<_> = failing.map(|index| (rules[index].span, &rules[index].spec)).collect();
    for (index, rule) in rules.iter().enumerate().filter(|(_, rule)| reported.insert((rule.span, &rule.spec))) {
        let finding = unknown_axis::finding(&rule.layout(mesh), Dialect::LayoutMap);
        let index = analysis.placement().map(|_| index);
        findings.extend(finding.map(|finding| Finding { rule: index, ..finding.at(rule.span) }));
    }
}

/// The faults of tensors that are no weights of the model, and so are named only in the message.
pub(super) fn of_other_tensors(analysis: &Analysis, findings: &mut Findings) {
    let (Some(keras), Some(placement), Some(lookups)) =
        (keras(analysis), analysis.placement(), &analysis.placing.lookups)
    else {
        return;
    };
    let weights = placement.placed.iter().zip(&lookups.claims);
    // The same fault of a weight says it all, unless it lies in a size.
    let telling = weights.filter(|(placed, _)| placed.fault.is_some_and(|fault| fault != Fault::Indivisible));
    let mut reported: IndexSet<_> = telling.map(|(placed, claims)| (placed.fault, claims.last())).collect();
    for OtherTensor { kind, path, shape, claims, placed } in &lookups.others {
        if *kind == OtherKind::Output && placed.fault.is_none() && placed.layout.pieces() > 1 {
            let what = "whether the batch size and sequence length can be split as the rules for layer outputs require";
            analysis.doubt(Aspects::ACCEPTANCE, what, placed.rule.and_then(|rule| placement.rules[rule].span));
        }
        let (what, is_certain) = match kind {
            OtherKind::Output => ("the layer output", true),
            OtherKind::Seed => ("the dropout state", true),
            OtherKind::Slot if !keras.optimizer.is_certain => continue,
            OtherKind::Scalar | OtherKind::Slot => ("the optimizer's variable", keras.optimizer.is_certain),
        };
        let is_new = |fault: &Fault| *fault != Fault::UnknownAxis && reported.insert((Some(*fault), claims.last()));
        let Some(fault) = placed.fault.filter(is_new) else { continue };
        let group = Group {
            placement,
            layout: &placed.layout,
            claims,
            subject: format!("{what} {}", words::code(path)),
            path,
            shape,
            roles: &[],
            part: None,
            is_new_jax: analysis.has(&TILING_MESSAGE),
            put: None,
        };
        let Some(finding) = group.finding(fault) else { continue };
        let severity = if is_certain { Severity::Error } else { Severity::Warning };
        let help = "Keras also matches the keys against layer outputs, dropout state and optimizer variables; end the \
            key with the weight's name, such as `/kernel`";
        findings.report(qualified(Finding { severity, ..finding }.help(help), keras.caveat));
    }
}
