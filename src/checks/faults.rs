//! Groups the variables that fail in the same way, and hands each group to its check.

use super::{ambiguous_rule, duplicate_axis, indivisible, rank_mismatch, unknown_axis};
use crate::finding::Finding;
use crate::input::Span;
use crate::maps::{IndexMap, IndexSet};
use crate::model::{Part, Role};
use crate::placement::spec;
use crate::placement::{Fault, Layout, Mesh, Placed, Placement, fold};
use crate::setup::Setup;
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
        let types = words::tuple(self.mesh().axes().iter().map(|_| "Auto"));
        format!("NamedSharding(mesh=Mesh({axes}, axis_types={types}), spec={}, memory_kind=device)", self.spec_text())
    }

    fn finding(&self, code: Fault) -> Option<Finding> {
        let finding = match code {
            Fault::RankMismatch => rank_mismatch::finding(self),
            Fault::Indivisible => indivisible::finding(self)?,
            Fault::DuplicateAxis => duplicate_axis::finding(self)?,
            Fault::AmbiguousRule => ambiguous_rule::finding(self),
            _ => unknown_axis::finding(self.layout, self.placement.dialect)?,
        };
        let rule = *self.claims.last()?;
        Some(finding.at(self.placement.rules.get(rule)?.span).of_rule(rule))
    }
}

/// "`a/*/query` and `a/*/value` (56 variables in 28 blocks)", or just the path of one variable.
pub(crate) fn subject<S: AsRef<str>>(paths: &[S]) -> String {
    if let [only] = paths {
        return words::code(only.as_ref());
    }
    let templates: IndexSet<_> = paths.iter().map(|path| fold::Template::of_variable(path.as_ref())).collect();
    let names = templates.iter().take(if templates.len() > 2 { 1 } else { 2 }).map(words::code);
    let others = (templates.len() > 2).then(|| "others".to_owned());
    format!("{} ({})", words::list(names.chain(others), "and"), fold::count_in_blocks(paths))
}

/// Reports every fault of a placement. Keras also passes each rule's layout and each variable's claims.
pub(crate) fn report(placement: &Placement, layouts: &[Layout], claims: &[Vec<usize>], setup: &mut Setup) {
    let mut groups = IndexMap::default();
    for (index, (variable, placed)) in placement.iter().enumerate() {
        let Some(code) = placed.fault else { continue };
        let claims = claims.get(index).map_or(placed.rule.as_slice(), Vec::as_slice);
        let likeness = match code {
            Fault::RankMismatch => Some((variable.shape.len(), 0, Role::Other, variable.part.is_adapter())),
            Fault::Indivisible => spec::indivisible_dimension(&placed.layout, &variable.shape)
                .map(|at| (at, variable.shape[at], variable.role(at), variable.part.is_adapter())),
            _ => None,
        };
        // The rules of one loop are one rule to the reader.
        let rules = claims.iter().map(|index| &placement.rules[*index]);
        let lines: Vec<_> = rules.map(|rule| (rule.span, &rule.value, rule.stock.then_some(&rule.key))).collect();
        groups.entry((code, lines, likeness)).or_insert((claims, Vec::new())).1.push(index);
    }
    let is_new_jax = !groups.is_empty() && setup.has(&TILING_MESSAGE);
    for ((code, ..), (claims, members)) in &groups {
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
        };
        setup.findings.extend(group.finding(*code).map(|finding| finding.about(paths)));
    }
    // Keras refuses an unknown axis as the rule is added, whether or not it reaches anything.
    let unknown = groups.keys().filter(|(code, ..)| *code == Fault::UnknownAxis);
    let mut reported: IndexSet<_> =
        unknown.flat_map(|(_, lines, _)| lines).map(|(span, value, _)| (*span, *value)).collect();
    for (index, (layout, rule)) in layouts.iter().zip(&placement.rules).enumerate() {
        let finding = rule
            .span
            .filter(|_| reported.insert((rule.span, &rule.value)))
            .and_then(|span| unknown_axis_alone(layout, span));
        setup.findings.extend(finding.map(|finding| finding.of_rule(index)));
    }
}

/// The finding for a Keras rule with an unknown axis, apart from any model.
pub(crate) fn unknown_axis_alone(layout: &Layout, span: Span) -> Option<Finding> {
    Some(unknown_axis::finding(layout, crate::placement::Dialect::LayoutMap)?.at(span))
}

/// The finding for a tensor that is no weight of the model, and so is named only in the message.
pub(crate) fn of_other_tensor(
    placement: &Placement,
    path: &str,
    shape: &[Option<u64>],
    placed: &Placed,
    claims: &[usize],
    setup: &mut Setup,
) -> Option<Finding> {
    let code = placed.fault.filter(|code| *code != Fault::UnknownAxis)?;
    // The same fault of a weight says it all.
    let known = |finding: &Finding| {
        finding.code == code.code() && finding.rule == claims.last().copied() && code != Fault::Indivisible
    };
    if setup.findings.iter().any(known) {
        return None;
    }
    let what = match path {
        _ if path.ends_with("/output") => "the layer output",
        _ if path.ends_with("seed_generator_state") => "the dropout state",
        _ => "the optimizer's variable",
    };
    let (subject, shape) =
        (format!("{what} {}", words::code(path)), shape.iter().map(|size| size.unwrap_or(0)).collect::<Vec<_>>());
    let group = Group {
        placement,
        layout: &placed.layout,
        claims,
        subject,
        path,
        shape: &shape,
        roles: &[],
        part: None,
        is_new_jax: setup.has(&TILING_MESSAGE),
    };
    Some(group.finding(code)?.help("Keras asks the map about layer outputs, dropout state and optimizer variables too; end the key in the weight's own name"))
}
