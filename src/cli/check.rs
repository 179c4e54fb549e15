//! `shardlens check`

use super::output::{self, Stream};
use super::{Format, Shared, Status, blocks, fix};
use crate::Report;
use crate::error::{Error, Result};
use crate::finding::Safety;
use crate::report::terminal::Detail;
use crate::words;

#[derive(Debug, clap::Args)]
#[command(group(clap::ArgGroup::new("fixing").multiple(true)))]
pub(super) struct Arguments {
    /// Apply the safe fixes to the files; mended standard input goes to standard output
    #[arg(long, group = "fixing")]
    fix: bool,
    /// With --fix or --diff: also the fixes that make a choice for you
    #[arg(long, requires = "fixing")]
    unsafe_fixes: bool,
    /// Show what --fix would change, as a unified diff, and change nothing
    #[arg(long, group = "fixing")]
    diff: bool,
    /// Check only the marked code blocks of these pages; finding none at all is an error
    #[arg(long)]
    blocks: bool,
    /// With --blocks: pass even if no page has a marked block, as a pre-commit hook must
    #[arg(long, requires = "blocks")]
    allow_no_blocks: bool,
    /// Leave the tables out of the text
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    shared: Shared,
}

pub(super) fn run(arguments: &Arguments) -> Result<Status> {
    let (mut inputs, mut options) = arguments.shared.read()?;
    let pages = blocks::pages(&inputs);
    if arguments.blocks || !pages.is_empty() {
        if arguments.fix || arguments.diff {
            return Err(Error::new("marked blocks are not rewritten: --fix and --diff take plans and notebooks"));
        }
        let (report, tally) = blocks::check(&pages, &inputs, &options, &arguments.shared, arguments.allow_no_blocks)?;
        return arguments.present(&report, &[tally], Stream::Output);
    }
    let analysis = arguments.shared.analyse(&mut inputs, &mut options)?;
    let allowed = if arguments.unsafe_fixes { Safety::Unsafe } else { Safety::Safe };
    let (report, stream) = if arguments.diff {
        let report = fix::show(analysis, &inputs, &options, allowed)?;
        return Ok(Status::failed_if(report.has_errors()));
    } else if arguments.fix {
        fix::apply(arguments.shared.paths_of(&inputs), &inputs, &options, allowed)?
    } else {
        (crate::finish(analysis, &inputs, &options), Stream::Output)
    };
    arguments.present(&report, &hints(&report), stream)
}

impl Arguments {
    fn present(&self, report: &Report, hints: &[String], stream: Stream) -> Result<Status> {
        let detail = if self.quiet { Detail::Brief } else { Detail::Everything };
        match self.shared.format {
            Format::Text => output::write_styled(stream, &report.to_terminal(detail, hints)),
            Format::Json => output::write(stream, report.to_json()),
            Format::Html => output::write(stream, report.to_html()),
            Format::Markdown => output::write(stream, report.to_markdown()),
        }?;
        Ok(Status::failed_if(report.has_errors()))
    }
}

/// The commands to try next.
fn hints(report: &Report) -> Vec<String> {
    let fixable = |safety: Safety, flags: &str| {
        let safest = report.findings.iter().filter_map(|finding| finding.fixes.iter().map(|fix| fix.safety).min());
        let count = safest.filter(|safest| *safest == safety).count() as u64;
        (count > 0).then(|| format!("`{flags}` mends {}; add `--diff` to look first.", words::count(count, "finding")))
    };
    let explain = report.findings.first().map(|first| format!("`shardlens explain {}` says more.", first.code));
    let hints = [fixable(Safety::Safe, "--fix"), fixable(Safety::Unsafe, "--fix --unsafe-fixes"), explain];
    hints.into_iter().flatten().collect()
}
