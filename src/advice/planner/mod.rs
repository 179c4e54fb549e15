//! Searches for the plan that fits with the least communication.
//!
//! Each language drafts a few plans from the model's dimension roles. A draft counts only once its source has been
//! through the pipeline, as the user's own text would be.

mod deepspeed;
mod keras;
mod reasons;
mod score;
mod subject;
mod tp_plan;

use self::score::Score;
use self::subject::Subject;
use crate::cost::Cost;
use crate::error::{Error, Result};
use crate::finding::Finding;
use crate::model::Variable;
use crate::placement::Placement;
use crate::{Input, Options};

/// The search for enough devices ends here.
const MOST_DEVICES: u64 = 1024;

/// The language to write a plan in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Keras,
    TpPlan,
    DeepSpeed,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Suggestion {
    /// Pasteable source, with its reasons as comments where the language has them.
    pub source: String,
    /// Why this plan, and how it compares with the user's: one sentence each.
    pub reasons: Vec<String>,
    /// False when nothing fits the accelerator; `reasons` then gives the fewest devices that would.
    pub fits: bool,
}

/// A plan as text, not yet checked.
struct Draft {
    /// The name that its file would have.
    file: &'static str,
    source: String,
    /// Why it is as it is, in a sentence.
    reason: String,
    /// Over how many devices it means to spread the weights.
    spread: u64,
}

/// A draft that the pipeline has placed without an error.
struct Checked {
    draft: Draft,
    placement: Placement,
    cost: Cost,
    /// Other than those about the accelerator, which `score` covers.
    warnings: Vec<Finding>,
    score: Score,
}

/// How many devices a plan would fit.
struct Enough {
    devices: u64,
    needs_smallest_step: bool,
}

/// A plan for the model that the inputs describe. Without a target it follows the model's framework.
pub(crate) fn suggest(inputs: &[Input], options: &Options, target: Option<Target>) -> Result<Suggestion> {
    let subject = Subject::read(inputs, options, target)?;
    let best = search(&subject, target)?;
    let fits = best.score.fits();
    let mut reasons = reasons::explain(&subject, &best);
    if !fits {
        let as_it_is = fewest_devices(&subject, target).map(|devices| Enough { devices, needs_smallest_step: false });
        let enough = as_it_is.or_else(|| {
            let devices = fewest_devices(&subject.with_smallest_step(), target)?;
            Some(Enough { devices, needs_smallest_step: true })
        });
        reasons.extend(reasons::shortage(&subject, &best, enough));
    }
    Ok(Suggestion { source: best.draft.source, reasons, fits })
}

fn search(subject: &Subject, target: Option<Target>) -> Result<Checked> {
    match target.unwrap_or_else(|| subject.language()) {
        Target::Keras => keras::best(subject),
        Target::DeepSpeed => deepspeed::best(subject),
        Target::TpPlan if target.is_some() => tp_plan::best(subject),
        // Transformers cannot split every model, and ZeRO can.
        Target::TpPlan => match tp_plan::best(subject) {
            Ok(split) if split.score.is_sound() => Ok(split),
            split => best_of([split, deepspeed::best(subject)]),
        },
    }
}

/// The best plan that passed its check, else the first refusal.
fn best_of(plans: impl IntoIterator<Item = Result<Checked>>) -> Result<Checked> {
    let (passed, refused): (Vec<_>, Vec<_>) = plans.into_iter().partition(Result::is_ok);
    let best = passed.into_iter().flatten().min_by_key(|plan| plan.score);
    best.ok_or_else(|| refused.into_iter().find_map(Result::err).unwrap_or_else(|| Error::new("no plan was found")))
}

/// The first power of two, from the present count on, on which a plan fits.
fn fewest_devices(subject: &Subject, target: Option<Target>) -> Option<u64> {
    let whole: u64 = subject.model.variables.iter().map(Variable::bytes).sum();
    let counts = (0..=MOST_DEVICES.ilog2()).map(|power| 1 << power);
    counts
        .filter(|devices| *devices >= subject.devices && subject.has_room_for(whole / devices))
        .find(|devices| search(&subject.with_devices(*devices), target).is_ok_and(|plan| plan.score.fits()))
}
