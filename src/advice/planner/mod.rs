//! Searches for the plan that fits with the least communication, and writes it into the user's files.
//!
//! Each language drafts a few plans from the model's dimension roles. A plan counts only once it has been written
//! into the user's own script or recipe, and that has been through the pipeline without an error.

mod carry;
mod counterpart;
mod deepspeed;
pub(crate) mod explore;
mod layouts;
mod plan;
mod reasons;
mod score;
mod search;
mod subject;
mod tp_plan;
mod trial;
mod write;

use self::plan::Scheme;
use self::reasons::Enough;
use self::score::Price;
use self::subject::Subject;
use self::trial::Checked;
use crate::cost::Verdict;
use crate::error::{Error, Result};
use crate::model::Variable;
use crate::placement::Dialect;
use crate::source::Source;
use crate::{Input, Options, words};

/// The search for enough devices ends here.
const MOST_DEVICES: u64 = 1024;

/// The language to write a plan in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Keras,
    Jax,
    TpPlan,
    DeepSpeed,
    Fsdp,
}

impl Target {
    fn is_for_torch(self) -> bool {
        !matches!(self, Self::Keras | Self::Jax)
    }

    /// Whether a plan in this dialect is for the same framework.
    fn is_of(self, dialect: Dialect) -> bool {
        match dialect {
            Dialect::LayoutMap => self == Self::Keras,
            Dialect::TpPlan | Dialect::Zero(_) | Dialect::Fsdp => self.is_for_torch(),
            _ => self == Self::Jax,
        }
    }
}

/// What the user asks of the planner.
#[derive(Clone, Debug, Default)]
pub(crate) struct Wish {
    /// Without one, the plan is in any language of the model's framework.
    pub target: Option<Target>,
    /// The name of one kind of plan, as `explore` shows it.
    pub plan: Option<String>,
    /// The folder that training is started from, so that a new file below it can be named by a relative path.
    pub folder: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Suggestion {
    /// As [`Wish::plan`] takes it.
    pub plan: String,
    pub devices: u64,
    /// The plan as a file of its own, with its reasons as comments where the language has them.
    pub source: String,
    /// A name for that file.
    pub file: &'static str,
    /// Why this plan, and how it compares with the user's: one or two sentences each.
    pub reasons: Vec<String>,
    /// False when the estimated peak is more than the accelerator has; `reasons` then says what would fit.
    pub fits: bool,
    /// What `check` says of the fit, if an accelerator is named.
    pub fit: Option<Verdict>,
    /// The user's files with the plan in them, or why there is no such thing, as a clause.
    pub rewrite: Result<Rewrite>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rewrite {
    /// The inputs in their order, and then any new files.
    pub inputs: Vec<Input>,
    /// The text of each before, where it had any, and after.
    pub before: Vec<Source>,
    pub after: Vec<Source>,
}

/// A plan for the run that the inputs describe.
pub(crate) fn suggest(inputs: &[Input], options: &Options, wish: &Wish) -> Result<Suggestion> {
    let mut subject = Subject::read(inputs, options, wish)?;
    subject.may_copy |= wish.plan.is_some();
    let (mut remarks, name) = (Vec::new(), wish.plan.as_deref());
    let mut obstacle = Error::new("none of your files loads the model or holds a plan for this framework");
    let carried = carried(&mut subject, wish, &mut remarks);
    let best = match carried.map_or_else(|| search::best(&subject, wish.target, name), Ok) {
        Err(error) if subject.host.is_some() => {
            remarks
                .push(format!("This plan was checked without your script, because every plan fails with it: {error}."));
            (subject, obstacle) = (subject.unhosted(), error);
            search::best(&subject, wish.target, name)
        }
        other => other,
    };
    let model = words::code(&subject.model.name);
    let best = best.map_err(|error| Error::new(format!("no plan was found for {model}: {error}")))?;

    let mut reasons = [reasons::explain(&subject, &best), remarks].concat();
    if best.score.price > Price::Margin {
        let as_it_is =
            fewest_devices(&subject, wish.target).map(|devices| Enough { devices, needs_smallest_step: false });
        let enough = as_it_is.or_else(|| {
            let devices = fewest_devices(&subject.with_smallest_step(), wish.target).filter(|_| !best.score.fits())?;
            Some(Enough { devices, needs_smallest_step: true })
        });
        reasons.extend(reasons::shortage(&subject, &best, enough));
    }
    let (file, source) = best.plan.fragment(&subject);
    let rewrite = |(written, host): (trial::Written, &std::rc::Rc<write::Host>)| Rewrite {
        inputs: written.inputs,
        before: host.sources.clone(),
        after: written.sources,
    };
    Ok(Suggestion {
        plan: best.plan.name(),
        devices: best.plan.devices,
        fits: best.score.fits(),
        fit: best.cost.fit.map(|fit| fit.verdict),
        rewrite: best.written.zip(subject.host.as_ref()).map(rewrite).ok_or(obstacle),
        source,
        file,
        reasons,
    })
}

/// The user's own plan in the language of another framework. If that fails, the subject is left free for a search.
fn carried(subject: &mut Subject, wish: &Wish, remarks: &mut Vec<String>) -> Option<Checked> {
    let (carried, target) = subject.carried.clone().zip(wish.target)?;
    let plan = |scheme| trial::check(subject, &plan::Plan::new(scheme, subject.devices));
    let attempt = match target {
        _ if wish.plan.is_some() => Err(Error::new("another plan was asked for")),
        Target::TpPlan if carried.tensor > 1 => {
            search::best(&Subject { devices: carried.tensor, ..subject.clone() }, Some(target), None)
        }
        Target::DeepSpeed if carried.tensor == 1 && carried.stores => plan(Scheme::Zero(deepspeed::Level::Stage3)),
        Target::Fsdp if carried.tensor == 1 && carried.stores => plan(Scheme::Fsdp),
        Target::Keras | Target::Jax => search::best(subject, Some(target), None),
        _ => Err(Error::new("this target cannot split the weights in the same way")),
    };
    match attempt {
        Ok(checked) => {
            let model = words::code(&subject.model.name);
            remarks.push(format!("This is your own plan, adapted to {model}: it splits the same kinds of dimensions."));
            remarks.extend(carried.losses(&checked.placement));
            Some(checked)
        }
        Err(error) => {
            remarks.push(format!("This is a new plan, because yours could not be adapted: {error}."));
            *subject = Subject {
                may_copy: subject.accelerator.is_some() || wish.plan.is_some(),
                ..subject.with_devices(subject.devices)
            };
            None
        }
    }
}

/// The first power of two, from the present count on, on which a plan fits and gives up nothing but time.
fn fewest_devices(subject: &Subject, target: Option<Target>) -> Option<u64> {
    let whole: u64 = subject.model.variables.iter().map(Variable::bytes).sum();
    let has_room = |devices: &u64| subject.accelerator.as_ref().is_none_or(|it| whole / devices <= it.usable);
    let fits = |devices: &u64| {
        search::best(&subject.with_devices(*devices), target, None).is_ok_and(|best| best.score.price <= Price::Margin)
    };
    (0..=MOST_DEVICES.ilog2())
        .map(|power| 1 << power)
        .filter(|devices| *devices >= subject.devices)
        .filter(has_room)
        .find(fits)
}
