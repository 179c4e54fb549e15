//! `check` over documentation: each marked code block on its own, and one report on them all.

mod block;
mod each;
mod element;
mod html;
mod jsx;
mod marker;
mod scan;

use std::ops::Range;
use std::path::Path;

use self::block::Block;
pub(super) use self::block::{Code, Flaw};
pub(super) use self::each::{Checked, Defaults, Sieve};
use self::scan::Syntax;
use super::Shared;
use crate::basis::Gap;
use crate::checks::unused_ignore;
use crate::error::{Error, Result};
use crate::finding::Finding;
use crate::help::Help;
use crate::source::{Source, Span};
use crate::{Input, Options, Report, words};

pub(super) struct Page {
    source: Source,
    blocks: Vec<Result<Block, Flaw>>,
}

/// The inputs that have marked blocks, or faulty markers.
pub(super) fn pages(inputs: &[Input]) -> Vec<Page> {
    inputs.iter().filter_map(Page::read).collect()
}

/// Whether its name says that it is a page of documentation.
pub(super) fn is_page(name: &str) -> bool {
    syntax(name).is_some()
}

fn syntax(name: &str) -> Option<Syntax> {
    match ending(name)?.as_str() {
        "md" | "markdown" | "qmd" => Some(Syntax::Markdown),
        "mdx" => Some(Syntax::Mdx),
        "rst" => Some(Syntax::Rst),
        "html" | "htm" => Some(Syntax::Html),
        _ => None,
    }
}

fn ending(name: &str) -> Option<String> {
    Some(Path::new(name).extension()?.to_string_lossy().to_lowercase())
}

impl Page {
    /// Only pages and plain text are searched, so that a script which quotes a marker is still read as a script. What
    /// cannot be decoded is left for the engine to refuse.
    pub fn read(input: &Input) -> Option<Self> {
        let may_be_page = is_page(&input.name) || ending(&input.name).is_none_or(|ending| ending == "txt");
        let text = (may_be_page && !input.is_model).then(|| input.text().ok())??;
        // Without a page's ending it may be a huge notebook or log, which is not worth scanning for misspelt markers.
        if !is_page(&input.name) && !text.contains("shardlens") && !text.contains("shard-lens") {
            return None;
        }
        let text = if text.contains('\n') { text } else { text.replace('\r', "\n").into() };
        let is_rst = || text.lines().any(|line| line.starts_with(".. shardlens"));
        let syntax = syntax(&input.name).unwrap_or_else(|| if is_rst() { Syntax::Rst } else { Syntax::Markdown });
        let blocks = scan::blocks(&text, syntax);
        let source = Source { name: input.name.clone(), text: text.into(), cells: Vec::new() };
        (!blocks.is_empty()).then_some(Self { source, blocks })
    }

    /// A result for each block.
    pub fn check(&self, defaults: &Defaults) -> Vec<Result<Checked, Flaw>> {
        each::check(&self.blocks, Path::new(&self.source.name).parent().unwrap_or(Path::new("")), defaults)
    }

    fn refusal(&self, flaw: Flaw) -> Error {
        let line = self.source.locate(flaw.place.start as u32).line;
        Error::new(flaw.message).in_file(&format!("{}:{line}", self.source.name))
    }
}

/// Checks every block, with the command line's model and options wherever a marker gives none.
/// Returns the report, and a sentence on what was checked. `may_be_none` lets pages pass that have no block at all.
pub(super) fn check(
    pages: &[Page],
    inputs: &[Input],
    options: &Options,
    command: &Shared,
    may_be_none: bool,
) -> Result<(Report, String)> {
    let files = || inputs.iter().filter(|input| !input.is_model);
    let is_marked = |input: &Input| pages.iter().any(|page| page.source.name == input.name);
    for other in files().filter(|input| !is_marked(input)) {
        let reason = "marked blocks are each checked on their own; name this file in a marker, or check it apart";
        let outcome = if is_page(&other.name) { other.text().map(drop) } else { Err(Error::new(reason)) };
        outcome.map_err(|error| error.in_file(&other.name))?;
    }
    let searched = words::count(files().count() as u64, "file");
    if pages.is_empty() && !may_be_none {
        let example = files().find_map(|input| syntax(&input.name)).unwrap_or(Syntax::Markdown).example();
        return Err(Error::new(format!(
            "no marked block was found in {searched}, so nothing was checked. Put {example} above a code block, or add \
             `--allow-no-blocks` if these pages need not have one"
        )));
    }
    let analyse = |inputs: &mut _, options: &mut _| command.analyse(inputs, options);
    let defaults = Defaults { model: inputs.iter().find(|input| input.is_model), options, analyse: &analyse };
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
        for checked in page.check(&defaults) {
            let Checked { marker, files, inputs, options, analysis, sieve, .. } =
                checked.map_err(|flaw| page.refusal(flaw))?;
            absorb(&mut whole, sieve.apply(crate::finish(analysis, &inputs, &options)), file, marker, &files);
        }
    }
    let own = options.ignore.iter().filter(|code| !options.ignore_shared.contains(code));
    let unused = own.filter(|code| whole.ignored.iter().all(|found| found.code != **code));
    whole.findings.extend(unused.filter(|_| !may_be_none).map(|code| unused_ignore::of_option(*code)));
    whole.findings.sort_by_key(|finding| finding.severity);
    whole.hidden.sort();
    whole.hidden.dedup();
    let blocks = words::count(pages.iter().map(|page| page.blocks.len() as u64).sum(), "marked block");
    Ok((whole, format!("Checked {blocks} in {searched}.")))
}

/// Adds a block's report, pointing into the page, which is source `file`.
fn absorb(whole: &mut Report, report: Report, file: u32, marker: Range<usize>, files: &[Code]) {
    let (marker, first_other) = (Span::new(file, marker), whole.sources.len() as u32);
    let moved = |span: Span| match (files.get(span.file as usize), span.source(&report.sources)) {
        // A notebook's spans count its cells' text, which does not stand in the page as it is.
        (Some(_), Some(source)) if !source.cells.is_empty() => marker,
        (Some(code), _) => code.in_page(span.range()).map_or(marker, |range| Span::new(file, range)),
        (None, _) => Span { file: first_other + span.file - files.len() as u32, ..span },
    };
    let in_page = |finding: Finding| Finding {
        span: Some(finding.span.map_or(marker, moved)),
        related: finding.related.into_iter().map(|(span, label)| (moved(span), label)).collect(),
        // Edits and rule numbers belong to the block, not to the page.
        help: finding.help.into_iter().chain(finding.fixes.into_iter().map(|fix| Help::from(fix.title))).collect(),
        fixes: Vec::new(),
        rule: None,
        ..finding
    };
    whole.findings.extend(report.findings.into_iter().map(in_page));
    whole.ignored.extend(report.ignored.into_iter().map(in_page));
    whole.hidden.extend(report.hidden.into_iter().map(moved).filter(|span| *span != marker));
    let unchecked = report.unchecked.into_iter();
    whole.unchecked.extend(unchecked.map(|item| Gap { span: Some(item.span.map_or(marker, moved)), ..item }));
    whole.sources.extend(report.sources.into_iter().skip(files.len()));
}
