//! A model as a script sees it: modules that hold modules and parameters, PEFT's wrappers among them.

use crate::maps::HashMap;
use crate::model::{Job, LayerKind, Model, Part};

/// What PEFT puts before the paths of the model that it wraps.
pub(crate) const PEFT_PREFIX: &str = "base_model.model.";

/// The children to which PEFT's wrappers pass the attributes that they lack.
const WRAPPED: [&str; 3] = ["base_layer", "modules_to_save.default", "original_module"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sort {
    Root,
    /// Index into `Model::layers`.
    Layer(usize),
    /// What PEFT has put in the place of that layer.
    Wrapper(usize),
    /// The `Linear` that holds one of LoRA's factors.
    Factor,
    /// A module of which only the name is known.
    Holder,
    /// Some of the modules of a list.
    Slice,
    /// Index into `Model::variables`.
    Parameter(usize),
    /// A second name of that variable.
    Tied(usize),
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    /// Without [`PEFT_PREFIX`]. A slice has the path of its list.
    pub path: String,
    pub sort: Sort,
    pub children: Vec<usize>,
}

impl Node {
    pub fn variable(&self) -> Option<usize> {
        if let Sort::Parameter(variable) | Sort::Tied(variable) = self.sort { Some(variable) } else { None }
    }

    /// Its path from `above`, which must hold it.
    pub fn below(&self, above: &Self) -> &str {
        self.path.get(above.path.len()..).unwrap_or_default().trim_start_matches('.')
    }
}

/// The first node is the model itself.
#[derive(Clone, Debug)]
pub(crate) struct Members {
    nodes: Vec<Node>,
    by_path: HashMap<String, usize>,
    /// The module that Transformers also calls `base_model`.
    trunk: Option<usize>,
}

impl std::ops::Index<usize> for Members {
    type Output = Node;

    fn index(&self, node: usize) -> &Node {
        &self.nodes[node]
    }
}

impl Members {
    pub fn of(model: &Model) -> Self {
        let root = Node { path: String::new(), sort: Sort::Root, children: Vec::new() };
        let mut members = Self { nodes: vec![root], by_path: HashMap::from_iter([(String::new(), 0)]), trunk: None };
        let mut holders = Vec::with_capacity(model.layers.len());
        for (index, layer) in model.layers.iter().enumerate() {
            holders.push(members.insert(&layer.path, Sort::Layer(index)));
        }
        let mut has_weight = vec![false; model.layers.len()];
        for (index, variable) in model.variables.iter().enumerate() {
            let path = variable.path.strip_prefix(PEFT_PREFIX).unwrap_or(&variable.path);
            let holder = members.insert(path.rsplit_once('.').map_or("", |(holder, _)| holder), Sort::Holder);
            members.insert(path, Sort::Parameter(index));
            let Some(&own) = holders.get(variable.layer) else { continue };
            let is_factor = matches!(variable.part, Part::LoraA | Part::LoraB);
            has_weight[variable.layer] |= !is_factor && path.ends_with("weight");
            if holder != own && members.nodes[holder].sort == Sort::Holder && path.ends_with(".weight") {
                members.nodes[holder].sort = if is_factor { Sort::Factor } else { Sort::Layer(variable.layer) };
                if own != 0 {
                    members.nodes[own].sort = Sort::Wrapper(variable.layer);
                }
            }
        }
        let is_embedding = |layer: usize| model.layers.get(layer).is_some_and(|layer| layer.job == Job::TokenEmbedding);
        if let Some(embedding) = model.variables.iter().position(|variable| is_embedding(variable.layer)) {
            let may_be_tied = model.layers.iter().zip(has_weight).filter(|(_, has_weight)| !has_weight);
            for (layer, _) in
                may_be_tied.filter(|(layer, _)| matches!(layer.kind, LayerKind::Linear | LayerKind::Embedding))
            {
                members.insert(&format!("{}.weight", layer.path), Sort::Tied(embedding));
            }
            let first =
                model.layers[model.variables[embedding].layer].path.split_once('.').map_or("", |(first, _)| first);
            let is_bare = model.class.as_ref().is_some_and(|class| super::class::head_of(class.name) == Some("bare"));
            members.trunk = members.by_path.get(if is_bare { "" } else { first }).copied();
        }
        members
    }

    fn insert(&mut self, path: &str, sort: Sort) -> usize {
        if let Some(&known) = self.by_path.get(path) {
            return known;
        }
        let mut parent = 0;
        let holder = path.rsplit_once('.').map(|(holder, _)| holder);
        match holder.and_then(|holder| self.by_path.get(holder)) {
            Some(&known) => parent = known,
            None => {
                for (end, _) in path.match_indices('.') {
                    let known = self.by_path.get(&path[..end]).copied();
                    parent = known.unwrap_or_else(|| self.add(parent, &path[..end], Sort::Holder));
                }
            }
        }
        self.add(parent, path, sort)
    }

    fn add(&mut self, parent: usize, path: &str, sort: Sort) -> usize {
        let node = self.nodes.len();
        self.nodes.push(Node { path: path.to_owned(), sort, children: Vec::new() });
        self.nodes[parent].children.push(node);
        self.by_path.insert(path.to_owned(), node);
        node
    }

    /// What these attributes lead to from the model. A step `first:count:stride` is a slice of a list.
    pub fn find(&mut self, steps: &str) -> Option<usize> {
        if let Some(&known) = self.by_path.get(steps) {
            return Some(known);
        }
        let found = steps.split('.').try_fold(0, |node, step| self.step(node, step))?;
        // A slice is made once.
        if self.nodes[found].sort == Sort::Slice {
            self.by_path.insert(steps.to_owned(), found);
        }
        Some(found)
    }

    fn step(&mut self, node: usize, step: &str) -> Option<usize> {
        let Node { path, children, .. } = &self.nodes[node];
        let numbers: Option<Vec<isize>> = step.split(':').map(|number| number.parse().ok()).collect();
        let child = |index: isize| children.get(usize::try_from(index).ok()?).copied();
        match numbers.as_deref() {
            Some(&[index]) => child(if index < 0 { index.checked_add_unsigned(children.len())? } else { index }),
            Some(&[first, count, stride]) => {
                let picked = (0..count).map(|at| child(first.checked_add(at.checked_mul(stride)?)?));
                let slice = Node { path: path.clone(), sort: Sort::Slice, children: picked.collect::<Option<_>>()? };
                self.nodes.push(slice);
                Some(self.nodes.len() - 1)
            }
            _ if node == 0 => self.by_path.get(step).copied().or(self.trunk.filter(|_| step == "base_model")),
            _ => self.by_path.get(&format!("{path}.{step}")).copied().or_else(|| {
                WRAPPED.iter().find_map(|inner| self.by_path.get(&format!("{path}.{inner}.{step}")).copied())
            }),
        }
    }

    /// The node and all that it holds, parents first.
    pub fn within(&self, node: usize) -> Vec<usize> {
        let (mut all, mut pending) = (Vec::new(), vec![node]);
        while let Some(next) = pending.pop() {
            all.push(next);
            pending.extend(self.nodes[next].children.iter().rev());
        }
        all
    }

    /// The parameters among `nodes`, in the model's order, and a tied one once.
    pub fn parameters(&self, mut nodes: Vec<usize>) -> Vec<usize> {
        nodes.retain(|node| self.nodes[*node].variable().is_some());
        nodes.sort_by_key(|node| (self.nodes[*node].variable(), matches!(self.nodes[*node].sort, Sort::Tied(_))));
        nodes.dedup_by_key(|node| self.nodes[*node].variable());
        nodes
    }

    /// The variables of the node and of all that it holds.
    pub fn variables(&self, node: usize) -> Vec<usize> {
        self.parameters(self.within(node)).into_iter().filter_map(|node| self.nodes[node].variable()).collect()
    }
}
