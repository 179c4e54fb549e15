//! `check` over documentation: each marked code block on its own, and one report on them all.

mod block;
mod element;
mod scan;

use std::path::Path;

use clap::Parser;

use self::block::Block;
use super::{Shared, explain};
use crate::basis::Gap;
use crate::checks::docs::unmet_expectation;
use crate::error::{Error, Result};
use crate::finding::Finding;
use crate::help::Help;
use crate::source::{Source, Span};

use crate::{Input, Options, Report, words};

const PAGE_ENDINGS: [&str; 4] = ["md", "markdown", "qmd", "rst"];

/// What a marker may say.
#[derive(Debug, Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct Marker {
    #[arg(long, value_delimiter = ',')]
    expect: Vec<String>,
    #[command(flatten)]
    shared: Shared,
}

pub(super) struct Page {
    source: Source,
    blocks: Vec<Block>,
}

/// The inputs that have marked blocks.
pub(super) fn pages(inputs: &[Input]) -> Result<Vec<Page>> {
    let pages = inputs.iter().filter(|input| may_be_page(input)).map(Page::read);
    pages.filter_map(Result::transpose).collect()
}

/// Only these are searched, so that a script which quotes a marker is still read as a script.
fn may_be_page(input: &Input) -> bool {
    !input.is_model && (is_page(input) || ending(&input.name).is_none_or(|ending| ending == "txt"))
}

fn is_page(input: &Input) -> bool {
    ending(&input.name).is_some_and(|ending| PAGE_ENDINGS.contains(&ending.as_str()))
}

fn ending(name: &str) -> Option<String> {
    Some(Path::new(name).extension()?.to_string_lossy().to_lowercase())
}

impl Page {
    /// What cannot be decoded is left for the engine to refuse.
    fn read(input: &Input) -> Result<Option<Self>> {
        let Some(text) = input.text().ok().filter(|text| text.contains("shard")) else { return Ok(None) };
        let text = if text.contains('\n') { text } else { text.replace('\r', "\n").into() };
        let is_rst = match ending(&input.name).as_deref() {
            Some("rst") => true,
            Some("txt") | None => text.lines().any(|line| line.starts_with(".. shardlens")),
            Some(_) => false,
        };
        let source = Source { name: input.name.clone(), text: text.into(), cells: Vec::new() };
        let blocks = scan::blocks(&source.text, is_rst)
            .map_err(|(offset, flaw)| Error::new(flaw).in_file(&label(&source, offset)))?;
        Ok((!blocks.is_empty()).then_some(Self { source, blocks }))
    }
}

fn label(source: &Source, offset: usize) -> String {
    format!("{}:{}", source.name, source.locate(offset as u32).line)
}

/// Checks every block, with the command line's model and options wherever a marker gives none.
/// Returns the report, and a sentence on what was checked.
pub(super) fn check(
    pages: &[Page],
    inputs: &[Input],
    defaults: &Options,
    command: &Shared,
) -> Result<(Report, String)> {
    let files = || inputs.iter().filter(|input| !input.is_model);
    let is_marked = |input: &Input| pages.iter().any(|page| page.source.name == input.name);
    if let Some(other) = files().find(|input| !is_page(input) && !is_marked(input)) {
        let reason = "marked blocks are each checked on their own; name this file in a marker, or check it apart";
        return Err(Error::new(reason).in_file(&other.name));
    }
    let model = inputs.iter().find(|input| input.is_model);
    let mut whole = Report {
        wants: Vec::new(),
        sources: pages.iter().map(|page| page.source.clone()).collect(),
        placement: None,
        cost: None,

        findings: Vec::new(),
        ignored: Vec::new(),
        assumptions: Vec::new(),
        unchecked: Vec::new(),
        written: Vec::new(),
        steps: 0,
        hidden: Vec::new(),
    };
    for (file, page) in (0..).zip(pages) {
        for block in &page.blocks {
            let report = check_block(page, block, model, defaults, command);
            let (report, expected) = report.map_err(|error| error.in_file(&label(&page.source, block.marker.start)))?;
            absorb(&mut whole, report, &expected, file, block);
        }
    }
    whole.findings.sort_by_key(|finding| finding.severity);
    whole.hidden.sort();
    let blocks = words::count(pages.iter().map(|page| page.blocks.len() as u64).sum(), "marked block");
    let files = words::count(files().count() as u64, "file");
    Ok((whole, format!("Checked {blocks} in {files}.")))
}

/// The report on one block, and the codes that its marker expects.
fn check_block(
    page: &Page,
    block: &Block,
    model: Option<&Input>,
    defaults: &Options,
    command: &Shared,
) -> Result<(Report, Vec<&'static str>)> {
    let marker = Marker::try_parse_from(&block.arguments).map_err(|error| {
        let message = error.to_string();
        Error::new(message.trim_start_matches("error: ").lines().next().unwrap_or_default())
    })?;
    let expected = marker.expect.iter().map(|code| Ok(explain::look_up(code)?.0)).collect::<Result<_>>()?;
    let shared = marker.shared.relative_to(Path::new(&page.source.name).parent().unwrap_or(Path::new("")));
    let mut inputs: Vec<_> = block.files.iter().map(|code| Input::new("this block", code.text.as_str())).collect();
    inputs.extend(shared.inputs()?);
    inputs.extend(model.filter(|_| !shared.has_model()).cloned());
    let mut options = shared.options_over(defaults.clone())?;
    // Only the command line may allow a request, so a marker's own `--fetch` sends nothing.
    let analysis = command.analyse(&mut inputs, &mut options)?;
    Ok((crate::finish(analysis, &inputs, &options), expected))
}

/// Adds what a block's report holds beyond the expected, pointing into the page, which is source `file`.
fn absorb(whole: &mut Report, report: Report, expected: &[&str], file: u32, block: &Block) {
    let marker = Span::new(file, block.marker.clone());
    whole.findings.extend(expected.iter().flat_map(|code| unmet_expectation::check(code, &report.findings, marker)));

    let first_other = whole.sources.len() as u32;
    let moved = |span: Span| match (block.files.get(span.file as usize), span.source(&report.sources)) {
        // A notebook's spans count its cells' text, which does not stand in the page as it is.
        (Some(_), Some(source)) if !source.cells.is_empty() => marker,
        (Some(code), _) => code.in_page(span.range()).map_or(marker, |range| Span::new(file, range)),
        (None, _) => Span { file: first_other + span.file - block.files.len() as u32, ..span },
    };
    let unexpected = report.findings.into_iter().filter(|finding| !expected.contains(&finding.code.0));
    whole.findings.extend(unexpected.map(|finding| Finding {
        span: Some(finding.span.map_or(marker, moved)),
        related: finding.related.into_iter().map(|(span, label)| (moved(span), label)).collect(),
        // Edits and rule numbers belong to the block, not to the page.
        help: finding.help.into_iter().chain(finding.fixes.into_iter().map(|fix| Help::from(fix.title))).collect(),
        fixes: Vec::new(),
        rule: None,
        ..finding
    }));
    whole.hidden.extend(report.hidden.into_iter().map(moved).filter(|span| *span != marker));
    let unchecked = report.unchecked.into_iter();
    whole.unchecked.extend(unchecked.map(|item| Gap { span: Some(item.span.map_or(marker, moved)), ..item }));
    whole.sources.extend(report.sources.into_iter().skip(block.files.len()));
}
