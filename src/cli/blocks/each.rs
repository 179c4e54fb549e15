//! Checks the blocks of one page, each alone or after those that it continues.

use std::path::Path;

use clap::Parser;

use super::block::{Block, Code, Flaw};
use crate::checks::docs::unmet_expectation;
use crate::checks::{UNFINISHED, unused_ignore};
use crate::cli::Shared;
use crate::error::{Error, Result};
use crate::finding::{self, Finding, Severity};
use crate::maps::HashSet;
use crate::source::Span;
use crate::{Input, Options, Report, words};

/// What a marker may say.
#[derive(Debug, Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct Marker {
    #[arg(long, value_delimiter = ',')]
    expect: Vec<String>,
    #[arg(long)]
    id: Option<String>,
    #[arg(long = "continue", num_args = 0..=1, require_equals = true)]
    continues: Option<Option<String>>,
    #[command(flatten)]
    shared: Shared,
}

/// A block whose marker was understood.
struct Step<'a> {
    block: &'a Block,
    marker: Marker,
    /// The index of the step that it continues.
    earlier: Option<usize>,
}

/// What holds for a block unless its marker says otherwise, and how it is analysed.
pub(in crate::cli) struct Defaults<'a> {
    pub model: Option<&'a Input>,
    pub options: &'a Options,
    /// Only the command line may allow a request, so a marker's own `--fetch` sends nothing.
    pub analyse: &'a dyn Fn(&mut Vec<Input>, &mut Options) -> Result<Report>,
}

/// One block, analysed after the text that it continues.
pub(in crate::cli) struct Checked {
    pub marker: std::ops::Range<usize>,
    /// The first of the inputs, with the way back to the page.
    pub files: Vec<Code>,
    pub inputs: Vec<Input>,
    pub options: Options,
    pub analysis: Report,
    pub sieve: Sieve,
    /// What it and the blocks before it have said.
    said: HashSet<Said>,
}

/// Which of an analysis is the block's to report: not what is expected, nor what an earlier block has said.
#[derive(Default)]
pub(in crate::cli) struct Sieve {
    /// One for each finding, then for each that is ignored, then for each gap. What has none passes.
    passes: Vec<bool>,
    added: Vec<Finding>,
}

impl Sieve {
    pub fn apply(&self, mut report: Report) -> Report {
        let mut passes = self.passes.iter().copied();
        report.findings.retain(|_| passes.next().unwrap_or(true));
        report.ignored.retain(|_| passes.next().unwrap_or(true));
        report.unchecked.retain(|_| passes.next().unwrap_or(true));
        report.findings.extend(self.added.iter().cloned());
        report
    }
}

/// A finding's code, the file and the offset that it points at, and what it is about.
type Said = (Option<finding::Code>, Option<(String, usize)>, String);

/// One result for each block, but none for a block that continues a faulty one.
pub(super) fn check(blocks: &[Result<Block, Flaw>], folder: &Path, defaults: &Defaults) -> Vec<Result<Checked, Flaw>> {
    let mut steps: Vec<Result<Step, Flaw>> = Vec::new();
    for block in blocks {
        let step = block.as_ref().map_err(Flaw::clone).and_then(|block| {
            Step::read(block, &steps, folder).map_err(|error| Flaw::new(block.marker.clone(), error.to_string()))
        });
        steps.push(step);
    }
    let continued: HashSet<_> = steps.iter().flatten().filter_map(|step| step.earlier).collect();
    let mut results: Vec<Option<Result<Checked, Flaw>>> = Vec::new();
    for (index, step) in steps.iter().enumerate() {
        let result = step.as_ref().map(|step| {
            let earlier = match step.earlier {
                Some(earlier) => Some(results[earlier].as_ref()?.as_ref().ok()?),
                None => None,
            };
            let chain = std::iter::successors(Some(step), |step| steps[step.earlier?].as_ref().ok());
            let checked = step.check(&chain.collect::<Vec<_>>(), earlier, continued.contains(&index), defaults);
            Some(checked.map_err(|error| Flaw::new(step.block.marker.clone(), error.to_string())))
        });
        results.push(result.unwrap_or_else(|flaw| Some(Err(flaw.clone()))));
    }
    results.into_iter().flatten().collect()
}

impl<'a> Step<'a> {
    fn read(block: &'a Block, before: &[Result<Step, Flaw>], folder: &Path) -> Result<Self> {
        let mut marker = Marker::try_parse_from(&block.arguments).map_err(|error| {
            let message = error.to_string();
            let mut lines = message.trim_start_matches("error: ").lines().map(str::trim);
            let first = lines.next().unwrap_or_default();
            let similar = lines.find_map(|line| line.strip_prefix("tip: a similar argument exists: "));
            Error::new(similar.map_or(first.to_owned(), |similar| format!("{first}; did you mean {similar}?")))
        })?;
        marker.shared = marker.shared.relative_to(folder);
        // A browser sees no marked block, so an element continues only an element.
        let noun = if block.is_element { "element" } else { "marked block" };
        let is_meant = |step: &Result<Step, Flaw>, id: &Option<String>| match step {
            Ok(step) => (step.block.is_element || !block.is_element) && (id.is_none() || step.marker.id == *id),
            Err(_) => id.is_none(),
        };
        let earlier = marker.continues.as_ref().map(|id| {
            before.iter().rposition(|step| is_meant(step, id)).ok_or_else(|| {
                let named = id.as_ref().map(|id| format!(" with the id {}", words::code(id))).unwrap_or_default();
                Error::new(format!("this continues an earlier {noun}, but no {noun}{named} stands before it"))
            })
        });
        Ok(Self { block, earlier: earlier.transpose()?, marker })
    }

    /// `chain` is this step and those that it continues, the latest first.
    fn check(
        &self,
        chain: &[&Self],
        earlier: Option<&Checked>,
        is_continued: bool,
        defaults: &Defaults,
    ) -> Result<Checked> {
        let files = joined(earlier.map_or(&[], |earlier| &earlier.files), &self.block.files);
        let input = |code: &Code| Input::new(code.name.as_deref().unwrap_or("this block"), code.text.as_str());
        let mut inputs: Vec<_> = files.iter().map(input).collect();
        let (mut options, mut model) = (defaults.options.clone(), defaults.model.cloned());
        for shared in chain.iter().rev().map(|step| &step.marker.shared) {
            if shared.has_model() {
                (options.model, model) = (None, None);
            }
            options.ignore.clone_from(&defaults.options.ignore);
            options = shared.options_over(options)?;
            for input in shared.inputs()? {
                if input.is_model {
                    model = Some(input);
                } else if !inputs.contains(&input) {
                    inputs.push(input);
                }
            }
        }
        inputs.extend(model);
        let analysis = (defaults.analyse)(&mut inputs, &mut options)?;
        let said = earlier.map(|earlier| earlier.said.clone()).unwrap_or_default();
        let (marker, sieve) = (self.block.marker.clone(), Sieve::default());
        let mut checked = Checked { marker, files, inputs, options, analysis, sieve, said };
        checked.sift(&self.marker, is_continued)?;
        Ok(checked)
    }
}

/// A file goes on from the earlier one of its name. The first goes on from the first, if it has no name.
fn joined(earlier: &[Code], own: &[Code]) -> Vec<Code> {
    let mut files = earlier.to_vec();
    for (index, code) in own.iter().enumerate() {
        let same = match code.name {
            Some(_) => earlier.iter().position(|other| other.name == code.name),
            None => (index == 0 && !earlier.is_empty()).then_some(0),
        };
        match same {
            Some(same) => files[same].continue_with(code),
            None => files.push(code.clone()),
        }
    }
    files
}

impl Checked {
    fn sift(&mut self, marker: &Marker, is_continued: bool) -> Result<()> {
        let expected = marker.expect.iter().map(|code| finding::Code::parse(code)).collect::<Result<Vec<_>>>()?;
        let (files, report) = (&self.files, &self.analysis);
        let place = |span: Span| match files.get(span.file as usize) {
            Some(code) => Some((String::new(), code.in_page(span.range())?.start)),
            None => Some((span.source(&report.sources)?.name.clone(), span.start as usize)),
        };
        let said = |finding: &Finding| {
            let subject = finding.variables.first().unwrap_or(&finding.message);
            (Some(finding.code), finding.span.and_then(place), subject.clone())
        };
        let is_of_option = |finding: &Finding| finding.code == unused_ignore::CODE && finding.span.is_none();
        let is_early =
            |finding: &Finding| is_continued && UNFINISHED.contains(&finding.code) && !expected.contains(&finding.code);
        let is_new =
            |finding: &&Finding| !is_of_option(finding) && !is_early(finding) && !self.said.contains(&said(finding));

        let new: Vec<_> = report.all_findings().filter(is_new).cloned().collect();
        let mut added: Vec<_> = expected.iter().filter_map(|code| unmet_expectation::check(code.0, &new)).collect();
        // A marker's ignore is for this block alone, as a comment is, so it is a warning if it silences nothing.
        let unused = marker.shared.options()?.ignore.into_iter().map(unused_ignore::of_option);
        let unused = unused.filter(|note| report.findings.contains(note));
        added.extend(unused.map(|note| Finding { severity: Severity::Warning, ..note }));

        let gaps: Vec<Said> =
            report.unchecked.iter().map(|gap| (None, gap.span.and_then(place), gap.what.clone())).collect();
        let findings = report.all_findings().map(|finding| is_new(&finding) && !expected.contains(&finding.code));
        let passes = findings.chain(gaps.iter().map(|gap| !self.said.contains(gap))).collect();
        self.sieve = Sieve { passes, added };
        self.said.extend(new.iter().map(said).chain(gaps));
        Ok(())
    }
}
