//! PyTorch's `print(model)`: a tree of modules, whose arguments give most of their parameters' shapes.

use std::ops::RangeInclusive;

use super::extent::{Extent, range_of};
use super::{LONGEST_PATH, Listing, Row, names, shape};
use crate::basis::{Aspects, Basis, Gap, Origin};
use crate::error::Result;
use crate::model::{DType, Job};
use crate::source::Span;
use crate::{limits, words};

/// One line of the tree, with the lines that it encloses.
#[derive(Default)]
struct Module<'a> {
    line: &'a str,
    name: &'a str,
    /// The numbers of `(0-31): 32 x`.
    repeats: Option<RangeInclusive<u64>>,
    class: &'a str,
    arguments: &'a str,
    children: Vec<Module<'a>>,
}

/// Whether a line opens a class, and the next is its first child.
pub(super) fn recognise(text: &str) -> bool {
    let lines = || text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()).take(20);
    lines().zip(lines().skip(1)).any(|(first, second)| root(first).is_some() && child(second).is_some())
}

/// From the line that opens the first class to its closing bracket, or to its last child if it is cut off.
pub(super) fn extent(text: &str) -> Option<Extent> {
    let lines = || text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
    let first = lines().zip(lines().skip(1)).position(|(line, next)| root(line).is_some() && child(next).is_some())?;
    let (mut range, mut depth) = (range_of(lines().nth(first)?, text), 1_usize);
    for line in lines().skip(first + 1).filter(|line| *line == ")" || child(line).is_some()) {
        range.end = range_of(line, text).end;
        depth = depth + usize::from(line.ends_with('(')) - usize::from(line == ")");
        if depth == 0 {
            break;
        }
    }
    Some(Extent { range, has_parameter: true, is_sound: depth == 0 })
}

fn is_identifier(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '.' | '-'))
}

fn root(line: &str) -> Option<Module<'_>> {
    let class = line.strip_suffix('(')?.rsplit(char::is_whitespace).next().filter(|class| is_identifier(class))?;
    Some(Module { line, class, ..Module::default() })
}

fn child(line: &str) -> Option<Module<'_>> {
    let (name, rest) = line.strip_prefix('(')?.split_once("):").filter(|(name, _)| is_identifier(name))?;
    let repeats = name.split_once('-').and_then(|(first, last)| Some(first.parse().ok()?..=last.parse().ok()?));
    let rest = if repeats.is_some() { rest.split_once(['x', '×'])?.1 } else { rest }.trim();
    let (class, arguments) = rest.split_once('(').unwrap_or((rest, ""));
    Some(Module { line, name, repeats, class, arguments, children: Vec::new() })
}

pub(super) fn read<'a>(text: &'a str, span: Span, basis: &Basis) -> Result<Listing<'a>> {
    let mut expansion = Expansion::default();
    let model = parse(text, &mut expansion.listing)?;
    expansion.module(&model, "")?;
    let place = Some(span.start());
    basis.note(
        "parameters that belong directly to a module and not to a layer, which `print(model)` does not show",
        place,
    );
    if expansion.sized_norms {
        basis.assume("norm size", "the hidden size, where `print(model)` shows none", Origin::Assumed);
    }
    if let Some(class) = expansion.opaque {
        let message = format!("`print(model)` does not show the sizes of {}'s weights", words::code(class));
        let help = "print each name and shape of `model.named_parameters()` instead, or add the `config.json` if the \
                    architecture is one that shardlens knows";
        basis.open(Gap::needed(Aspects::MODEL, message, help).at(place));
    }
    Ok(expansion.listing)
}

/// Brackets tell the structure, since pasting may lose the indentation.
fn parse<'a>(text: &'a str, listing: &mut Listing<'a>) -> Result<Module<'a>> {
    let mut lines = text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
    let mut open: Vec<Module> = lines.find_map(root).into_iter().collect();
    let mut last = "";
    for line in lines {
        last = line;
        match child(line) {
            Some(module) if line.ends_with('(') => open.push(module),
            Some(module) => {
                open.push(module);
                close(&mut open);
            }
            None if line == ")" && open.len() == 1 => break,
            None if line == ")" => close(&mut open),
            // A module with children prints its own arguments on a line before them.
            None => match open
                .last_mut()
                .filter(|module| module.arguments.is_empty() && module.children.is_empty() && !line.contains("..."))
            {
                Some(module) => module.arguments = line,
                None => listing.passed_over.push(line),
            },
        }
        limits::NESTING.check(open.len() as u64, "the printed model")?;
    }
    if open.len() > 1 || last != ")" {
        listing.broken.push(last);
    }
    Ok(open.into_iter().next().unwrap_or_default())
}

fn close(open: &mut Vec<Module>) {
    if let Some((module, parent)) = open.pop().zip(open.last_mut()) {
        parent.children.push(module);
    }
}

/// Repeats the repeated modules, and gives each its parameters.
#[derive(Default)]
struct Expansion<'a> {
    listing: Listing<'a>,
    /// The width of the first embedding.
    hidden: Option<u64>,
    /// The outputs of the last linear layer or embedding, which are as many as DoRA's magnitude has.
    outputs: u64,
    sized_norms: bool,
    /// A class with large weights that its text does not size.
    opaque: Option<&'a str>,
}

impl<'a> Expansion<'a> {
    fn module(&mut self, module: &Module<'a>, path: &str) -> Result<()> {
        limits::VARIABLES.check(self.listing.modules.len() as u64, "the printed model")?;
        if path.len() > LONGEST_PATH || module.line.len() > LONGEST_PATH {
            self.listing.broken.push(module.line);
            return Ok(());
        }
        self.listing.modules.push((path.to_owned(), module.class));
        if self.parameters(module, path).is_none() {
            self.listing.broken.push(module.line);
        }
        let dot = if path.is_empty() { "" } else { "." };
        for child in &module.children {
            match child.repeats.clone() {
                Some(mut numbers) => {
                    numbers.try_for_each(|number| self.module(child, &format!("{path}{dot}{number}")))?
                }
                None => self.module(child, &[path, dot, child.name].concat())?,
            }
            if !self.listing.broken.is_empty() {
                break;
            }
        }
        Ok(())
    }

    /// `None` when the arguments are not those of the class.
    fn parameters(&mut self, module: &Module<'a>, path: &str) -> Option<()> {
        let Module { class, arguments, .. } = *module;
        let named = |name| argument(arguments, name);
        let size = |name| named(name)?.parse::<u64>().ok();
        let leading: Vec<u64> = arguments.split([',', ')']).map_while(|size| size.trim().parse().ok()).collect();
        let has_bias = named("bias") != Some("False");
        let (weight, bias) = match (class, &leading[..]) {
            _ if named("in_features").is_some() => {
                self.outputs = size("out_features")?;
                (vec![self.outputs, size("in_features")?], Some(self.outputs).filter(|_| named("bias") == Some("True")))
            }
            ("Conv1D", _) if named("nf").is_some() => (vec![size("nx")?, size("nf")?], size("nf")),
            (_, &[inputs, outputs]) if class.contains("Conv") => {
                let (first, second) = if class.contains("Transpose") { (inputs, outputs) } else { (outputs, inputs) };
                let channels = [first, second.checked_div(size("groups").unwrap_or(1))?];
                ([&channels[..], &shape::of_cell(named("kernel_size")?)?].concat(), Some(outputs).filter(|_| has_bias))
            }
            (_, &[rows, width]) if class.contains("Embedding") && !class.contains("Rotary") => {
                self.hidden.get_or_insert(width);
                self.outputs = width;
                (vec![rows, width], None)
            }
            ("ParameterDict", _) if arguments.contains(" of size ") => {
                let sizes = arguments.split_once(" of size ")?.1.split([']', ' ']).next()?;
                self.add(format!("{path}.{}", arguments.split(['(', ')']).nth(1)?), shape::of_cell(sizes)?, None);
                return Some(());
            }
            _ if class.contains("Dora") => (vec![self.outputs], None),
            _ if class.contains("Norm") && module.children.is_empty() => {
                if named("elementwise_affine").or(named("affine")) == Some("False") {
                    return Some(());
                }
                let Some(sizes) = self.norm_shape(arguments, &leading) else { return Some(()) };
                let is_centred = named("elementwise_affine").or(named("affine")).is_some() && !class.contains("RMS");
                (sizes.clone(), sizes.last().copied().filter(|_| is_centred && has_bias))
            }
            _ => {
                let is_opaque = ["Experts", "Conv1D", "QuantLinear", "MultiheadAttention", "LSTM", "GRU"];
                self.opaque = self.opaque.or(is_opaque.iter().any(|name| class.ends_with(name)).then_some(class));
                return (!matches!(class, "Linear" | "Embedding") || !module.children.is_empty()).then_some(());
            }
        };
        let packed =
            [("4bit", DType::Packed4), ("8bit", DType::Int8)].into_iter().find(|(name, _)| class.contains(name));
        self.add(format!("{path}.weight"), weight, packed.map(|(_, dtype)| dtype));
        bias.into_iter().for_each(|size| self.add(format!("{path}.bias"), vec![size], None));
        Some(())
    }

    fn norm_shape(&mut self, arguments: &str, leading: &[u64]) -> Option<Vec<u64>> {
        let tuple = arguments.split_inclusive(')').next().filter(|text| text.starts_with('(')).and_then(shape::of_cell);
        tuple.or_else(|| Some(vec![*leading.last()?])).or_else(|| {
            self.sized_norms = true;
            Some(vec![self.hidden?])
        })
    }

    fn add(&mut self, path: String, shape: Vec<u64>, dtype: Option<DType>) {
        self.listing.rows.push(Row { path, shape, dtype, trainable: None });
    }
}

/// The text of `name=value` among a module's arguments.
fn argument<'a>(arguments: &'a str, name: &str) -> Option<&'a str> {
    let is_whole =
        |start: &usize| arguments[..*start].chars().next_back().is_none_or(|c| c.is_whitespace() || c == ',');
    let starts = arguments.match_indices(name).map(|(start, _)| start).filter(is_whole);
    let value = starts.filter_map(|start| arguments[start + name.len()..].strip_prefix('=')).next()?;
    if value.starts_with('(') { value.split_inclusive(')').next() } else { value.split([',', ')']).next() }
}

/// The text does not show whether the head shares the token embedding, so the config says, or else the class's default.
pub(super) fn tie_head(listing: &mut Listing, is_tied: Option<bool>, is_usually_tied: bool, basis: &Basis) {
    let weight_of = |job| {
        move |row: &Row| {
            let (module, inner) = names::unwrapped(&row.path);
            inner.is_empty() && module.strip_suffix(".weight").is_some_and(|module| names::job(module) == job)
        }
    };
    let Some(table) = listing.rows.iter().find(|row| weight_of(Job::TokenEmbedding)(row)).cloned() else { return };
    let shares = |row: &Row| {
        row.path != table.path
            && row.shape == table.shape
            && (weight_of(Job::Head)(row) || weight_of(Job::TokenEmbedding)(row))
    };
    if listing.rows.iter().any(shares) {
        let answer = if is_usually_tied { "yes, as is usual for the class" } else { "no" };
        if is_tied.is_none() {
            basis.assume("tied head", format_args!("{answer}; `print(model)` does not show it"), Origin::Assumed);
        }
        listing.rows.retain(|row| !(is_tied.unwrap_or(is_usually_tied) && shares(row)));
    }
}
