//! `shardlens check`

mod next;
mod present;

use self::present::Checked;
use super::output::Stream;
use super::project::{Choice, Setup};
use super::{Shared, Status, blocks, fix};
use crate::error::{Error, Result};
use crate::finding::Safety;
use crate::report::terminal::Detail;

#[derive(Debug, clap::Args)]
#[command(group(clap::ArgGroup::new("fixing").multiple(true)))]
pub(super) struct Arguments {
    /// Apply the safe fixes to the files; corrected standard input goes to standard output
    #[arg(long, group = "fixing")]
    fix: bool,
    /// With --fix or --diff: also the fixes that make a choice for you
    #[arg(long, requires = "fixing")]
    unsafe_fixes: bool,
    /// Show what --fix would change, as a unified diff, and change nothing
    #[arg(long, group = "fixing")]
    diff: bool,
    /// Exit with 1 for a warning or an incomplete verdict too
    #[arg(long)]
    strict: bool,
    /// Check only the marked code blocks of these pages; finding none at all is an error
    #[arg(long)]
    blocks: bool,
    /// With --blocks: pass even if no page has a marked block, as a pre-commit hook must
    #[arg(long, requires = "blocks")]
    allow_no_blocks: bool,
    /// Print only the verdict, the fit, the findings and what was not checked
    #[arg(long, short)]
    quiet: bool,
    /// Add the tables: rules, variables, memory, communication and assumptions
    #[arg(long, short, overrides_with = "quiet")]
    verbose: bool,
    #[command(flatten)]
    shared: Shared,
}

pub(super) fn run(arguments: &Arguments, choice: &Choice) -> Result<Status> {
    let (format, detail) = (arguments.shared.format, arguments.detail());
    match choice.setup(&arguments.shared)? {
        Setup::One(shared) => {
            let checked = arguments.check(&shared)?;
            if !arguments.diff {
                present::one(&checked, format, detail)?;
            }
            Ok(Status::failed_if(checked.fails()))
        }
        Setup::All(setups) => {
            present::allow_all(format)?;
            let check = |(name, setup): (String, Result<Shared>)| (name, setup.and_then(|it| arguments.check(&it)));
            let mut runs: Vec<_> = setups.into_iter().map(check).collect();
            let reports = runs.iter_mut().flat_map(|(_, checked)| checked).map(|checked| &mut checked.report);
            crate::pipeline::reconcile(&mut reports.collect::<Vec<_>>());
            if !arguments.diff {
                present::all(&runs, format, detail)?;
            }
            let refusals =
                runs.iter().filter_map(|(name, checked)| Some(present::refusal(name, checked.as_ref().err()?)));
            match refusals.collect::<Vec<_>>() {
                refusals if !refusals.is_empty() => Err(Error::new(refusals.join("\n"))),
                _ => Ok(Status::failed_if(runs.iter().flat_map(|(_, checked)| checked).any(Checked::fails))),
            }
        }
    }
}

impl Arguments {
    fn detail(&self) -> Detail {
        match (self.verbose, self.quiet) {
            (true, _) => Detail::Everything,
            (_, true) => Detail::Brief,
            _ => Detail::Usual,
        }
    }

    fn check(&self, shared: &Shared) -> Result<Checked> {
        let is_strict = self.strict || shared.is_strict();
        let (mut inputs, mut options) = shared.read()?;
        let pages = blocks::pages(&inputs);
        if self.blocks || !pages.is_empty() {
            if self.fix || self.diff {
                return Err(Error::new("marked blocks are not rewritten: --fix and --diff take plans and notebooks"));
            }
            let (report, tally) = blocks::check(&pages, &inputs, &options, shared, self.allow_no_blocks)?;
            return Ok(Checked { report, tally: Some(tally), is_strict, stream: Stream::Output });
        }
        let analysis = shared.analyse(&mut inputs, &mut options)?;
        let allowed = if self.unsafe_fixes { Safety::Unsafe } else { Safety::Safe };
        let (report, stream) = if self.diff {
            (fix::show(analysis, &inputs, &options, allowed)?, Stream::Output)
        } else if self.fix {
            fix::apply(shared.paths_of(&inputs), &inputs, &options, allowed)?
        } else {
            (crate::finish(analysis, &inputs, &options), Stream::Output)
        };
        Ok(Checked { report, tally: None, is_strict, stream })
    }
}
