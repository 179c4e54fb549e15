//! One model object of a script: how it is loaded, and what is done to it afterwards.
//!
//! The changes are only noted as they happen. The model is built, and they are applied, when somebody asks about it.

use std::rc::Rc;

use crate::basis::{Aspects, Basis, Found, Gap};
use crate::error::Result;
use crate::limits;
use crate::model::torch::{self, Members};
use crate::model::{DType, Model};
use crate::parts;
use crate::python::{CallId, Doubt, Surroundings, Trace};
use crate::read::facts::unknown;
use crate::read::torch::adapter::Wanted;
use crate::read::torch::loading::{Inputs, Load};
use crate::read::torch::own::Flat;
use crate::run::torch::handling::Freeze;
use crate::run::{Adapter, Fact, Setting, Unknown, Voice};
use crate::source::Span;
use crate::words;

/// What building or wrapping a model costs for each of its variables, in the evaluator's steps.
const BUILD_COST: usize = 2;

/// Each path leads from the model to one of its members.
#[derive(Clone)]
pub(super) enum Change {
    Cast(String, Fact<DType>),
    PrepareForKbit,
    Adapt(String, Rc<Wanted>),
    /// The module that was wrapped is put back into the model, the rest of which PEFT has not frozen.
    Rejoin(String),
    Merge,
    /// The adapter is made the active one, which sets whether it trains.
    Activate(bool),
    /// What trains becomes float32.
    WidenTrained,
    /// `requires_grad` is set. Either the member or the value may be unknown.
    Switch(Option<String>, Option<bool>),
    /// Something is assigned to this attribute. The flag says that it surely is a module or a parameter.
    Assign(String, bool),
    /// An optimizer is given these members.
    Optimize(Vec<String>),
    Unfollowed(Gap),
}

#[derive(Clone)]
pub(super) struct Step {
    pub change: Change,
    pub time: CallId,
    pub span: Span,
    /// The branches that it lies in, each with what it depends on.
    doubts: Vec<(Doubt, Unknown)>,
}

pub(in crate::read::torch) struct Network {
    pub load: Load,
    /// When it is made.
    pub time: CallId,
    /// Where it is made, and where it is trained. A run that matters goes through these places.
    pub(super) places: Vec<Surroundings>,
    pub(super) steps: Vec<Step>,
    /// When a trainer or an optimizer is first given it.
    pub reached: Option<CallId>,
    /// Each time that training starts, with how many steps came before.
    pub(super) starts: Vec<(CallId, usize)>,
    /// The fields of its config that the script assigns.
    pub(super) assigned: Vec<String>,
    /// `Some(None)` when the model is not known.
    state: Option<Option<Built>>,
}

/// The model after some of its changes.
pub(in crate::read::torch) struct Built {
    pub model: Model,
    pub basis: Basis,
    pub adapter: Option<Adapter>,
    /// When the adapter was added, and where its config is made.
    pub adapted: Option<(CallId, Option<Span>)>,
    pub(super) dtype: Setting<DType>,
    /// Whether a variable may have another dtype than it shows.
    pub(super) has_loose_dtypes: bool,
    /// The last step that froze all that was to be trained.
    pub(super) freeze: Option<Found<Freeze>>,
    members: Option<Members>,
    applied: usize,
    /// The adapters of the steps before this one are merged into the weights.
    merged: usize,
    /// How many places were known when a step was taken to be in doubt.
    doubted_with: Option<usize>,
}

impl Network {
    pub(super) fn new(load: Load, time: CallId, at: &Surroundings) -> Self {
        let (steps, starts, assigned) = Default::default();
        Self { load, time, places: vec![at.clone()], steps, reached: None, starts, assigned, state: None }
    }

    pub(super) fn note(&mut self, change: Change, span: Span, at: &Surroundings, trace: &Trace) {
        let explained = |doubt: &Doubt| (doubt.clone(), Unknown { span: doubt.span, ..unknown(trace, &doubt.value) });
        let doubts = at.doubts.iter().filter(|doubt| !self.is_given(doubt)).map(explained).collect();
        self.steps.push(Step { change, time: trace.calls.len(), span, doubts });
    }

    fn is_given(&self, doubt: &Doubt) -> bool {
        let mut given = self.places.iter().flat_map(|place| place.doubts.iter());
        given.any(|other| other.span == doubt.span && other.negated == doubt.negated)
    }

    /// The model after its first `count` steps. `work` is what the script's models have cost so far.
    pub(super) fn after(&mut self, count: usize, inputs: &Inputs, work: &mut u64) -> Result<Option<&mut Built>> {
        let applied = self.state.iter().flatten().next().map_or(0, |built| built.applied.min(count));
        let merges = |step: &Step| matches!(step.change, Change::Merge);
        let is_stale = |built: &Built| {
            built.applied > count
                || self.steps[applied..count].iter().any(merges)
                || built.doubted_with.is_some_and(|places| places != self.places.len())
        };
        let mut spend = |amount: usize| {
            *work += amount as u64;
            limits::STEPS.check(*work, "following what the script does to its model")
        };
        let mut state = match self.state.take() {
            Some(state) if !state.as_ref().is_some_and(is_stale) => state,
            _ => {
                spend(count)?;
                let merged = self.steps[..count].iter().rposition(merges).unwrap_or(0);
                let state = parts::pytorch(|| Built::new(&self.load, merged, inputs))?;
                spend(state.as_ref().map_or(0, |built| BUILD_COST * built.model.variables.len()))?;
                state
            }
        };
        if let Some(built) = &mut state {
            for step in &self.steps[built.applied..count] {
                let doubt = step.doubts.iter().find(|(doubt, _)| !self.is_given(doubt)).map(|(_, why)| why);
                built.doubted_with = built.doubted_with.or(doubt.map(|_| self.places.len()));
                spend(parts::pytorch(|| built.apply(step, doubt, inputs))?)?;
                built.applied += 1;
            }
        }
        Ok(self.state.insert(state).as_mut())
    }

    pub(super) fn is_adapted(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.change, Change::Adapt(..)))
    }

    /// Starts again from this state of one of the script's own modules.
    pub(super) fn rebase(&mut self, own: Rc<Flat>) {
        (self.load.own, self.state) = (Some(own), None);
    }

    /// Drops the first changes of dtypes and of what trains, as long as they are certain and `take` has made them lasting.
    pub(super) fn settle(&mut self, mut take: impl FnMut(&Change) -> bool) {
        let mut is_blocked = false;
        self.steps.retain(|step| {
            let is_lasting = matches!(step.change, Change::Switch(..) | Change::Cast(..));
            is_blocked = is_blocked || (is_lasting && !(step.doubts.is_empty() && take(&step.change)));
            is_blocked || !is_lasting
        });
        self.state = None;
    }

    pub(super) fn take(&mut self) -> Option<Built> {
        self.state.take().flatten()
    }
}

impl Built {
    fn new(load: &Load, merged: usize, inputs: &Inputs) -> Result<Option<Self>> {
        let basis = inputs.draft();
        let Some(mut model) = load.model(inputs, &basis)? else { return Ok(None) };
        let dtype = load.precision.dtype(&model, inputs.options, &basis);
        if let Fact::Known(dtype, _) = dtype.fact() {
            torch::set_dtype(&mut model, dtype);
        }
        load.precision.quantize(&mut model, inputs.options, &basis);
        let (adapter, adapted, members, doubted_with, freeze, has_loose_dtypes) = Default::default();
        Ok(Some(Self {
            model,
            basis,
            adapter,
            adapted,
            dtype,
            has_loose_dtypes,
            freeze,
            members,
            applied: 0,
            merged,
            doubted_with,
        }))
    }

    pub(super) fn members(&mut self) -> (&mut Members, &Model) {
        (self.members.get_or_insert_with(|| Members::of(&self.model)), &self.model)
    }

    pub(super) fn in_doubt(&self) -> Aspects {
        self.basis.in_doubt()
    }

    /// The module or the parameter that the path leads to.
    pub(super) fn find(&mut self, path: &str) -> Option<usize> {
        self.members().0.find(path)
    }

    fn variables(&mut self, path: &str) -> Option<Vec<usize>> {
        if path.is_empty() {
            return Some((0..self.model.variables.len()).collect());
        }
        let node = self.find(path)?;
        Some(self.members().0.variables(node))
    }

    fn doubt(&self, affects: Aspects, what: &str, doubt: Option<&Unknown>) {
        if let Some(Unknown { cause, span }) = doubt {
            let gap = Gap::new(affects, format!("{what}, which depends on {cause}"));
            self.basis.open(gap.at(*span).help("write the value of the condition into the script"));
        }
    }

    /// Says how much work it was.
    fn apply(&mut self, step: &Step, doubt: Option<&Unknown>, inputs: &Inputs) -> Result<usize> {
        match &step.change {
            Change::Switch(path, on) => return Ok(self.switch(path.as_deref(), *on, doubt, step.span)),
            Change::Cast(path, dtype) => {
                return Ok(self.cast(path, doubt.map_or(dtype.clone(), |why| Fact::Unknown(why.clone()))));
            }
            Change::Assign(path, is_member) => {
                if *is_member || self.find(path).is_some() {
                    let name = words::code(path.rsplit('.').next().unwrap_or_default());
                    let gap = Gap::new(Aspects::MODEL, format!("what the script puts into the model as {name}"));
                    self.basis.open(gap.at(step.span).help("give what `named_parameters()` then lists, as the model"));
                }
                return Ok(1);
            }
            Change::Unfollowed(gap) => {
                self.basis.open(gap.clone());
                return Ok(1);
            }
            Change::PrepareForKbit => {
                self.doubt(Aspects::PRECISION, "whether the model is prepared for quantized training", doubt);
                self.freeze = self.adapted.map(|_| Found { value: Freeze::Prepared, span: step.span });
                let widens = inputs.options.quantization != Some(None);
                for variable in &mut self.model.variables {
                    variable.trainable = false;
                    if widens && variable.dtype.is_float() {
                        variable.dtype = DType::Float32;
                    }
                }
            }
            Change::Adapt(..) | Change::Rejoin(_) if self.applied < self.merged => {}
            Change::Adapt(path, wanted) => self.adapt(path, wanted, step, doubt, inputs)?,
            Change::Rejoin(path) => {
                let inside = self.variables(path).unwrap_or_default();
                for (index, variable) in self.model.variables.iter_mut().enumerate() {
                    variable.trainable |= variable.dtype.is_float() && inside.binary_search(&index).is_err();
                }
            }
            Change::Merge => {
                self.model.variables.iter_mut().for_each(|variable| variable.trainable = false);
                self.freeze = Some(Found { value: Freeze::Merged, span: step.span }).filter(|_| doubt.is_none());
            }
            Change::Activate(trains) => {
                let adapters = self.model.variables.iter_mut().filter(|variable| variable.part.is_adapter());
                adapters.for_each(|variable| variable.trainable = *trains);
                self.freeze = None;
            }
            Change::WidenTrained => {
                let trained = self.model.variables.iter_mut().filter(|variable| variable.trainable);
                trained.for_each(|variable| variable.dtype = DType::Float32);
            }
            Change::Optimize(paths) => {
                let mut left: Vec<bool> = self.model.variables.iter().map(|variable| variable.trainable).collect();
                for path in paths {
                    let Some(given) = self.variables(path) else { return Ok(left.len()) };
                    given.into_iter().for_each(|variable| left[variable] = false);
                }
                if left.contains(&true) {
                    let what = "the optimizer's state: it is given only some of the parameters that get gradients";
                    self.basis.open(
                        Gap::new(Aspects::MEMORY, what).at(step.span).help("freeze the others with `requires_grad`"),
                    );
                }
            }
        }
        Ok(BUILD_COST * self.model.variables.len())
    }

    fn adapt(
        &mut self,
        path: &str,
        wanted: &Wanted,
        step: &Step,
        doubt: Option<&Unknown>,
        inputs: &Inputs,
    ) -> Result<()> {
        if let Some((_, first)) = self.adapted {
            if first != wanted.span {
                self.basis.doubt(Aspects::TRAINING, "a second adapter on the same model", step.span);
            }
            return Ok(());
        }
        self.doubt(Aspects::TRAINING, "whether the adapter is added", doubt);
        let mut scope = String::new();
        if !path.is_empty() {
            let node = self.find(path);
            scope = node.map(|node| self.members().0[node].path.clone()).unwrap_or_default();
            let what =
                "the parameter names when only a part of the model is wrapped: they are shown as if all of it were";
            self.basis.doubt(if node.is_some() { Aspects::NONE } else { Aspects::MODEL }, what, step.span);
        }
        let adapter = wanted.apply(&mut self.model, &scope, inputs, &self.basis)?;
        self.adapter = Some(Adapter { is_doubtful: adapter.is_doubtful || doubt.is_some(), ..adapter });
        let is_off = self.adapter.iter().flat_map(|adapter| &adapter.adaptation).any(|it| it.written.inference_mode);
        let cause = if wanted.is_saved { Some(Freeze::Loaded) } else { is_off.then_some(Freeze::Config) };
        self.freeze = cause.map(|value| Found { value, span: wanted.span.unwrap_or(step.span) });
        self.has_loose_dtypes |= wanted.is_widened.is_none();
        (self.adapted, self.members) = (Some((step.time, wanted.span)), None);
        Ok(())
    }

    fn cast(&mut self, path: &str, mut dtype: Fact<DType>) -> usize {
        let variables = self.variables(path);
        self.has_loose_dtypes |= dtype.value().is_none() || variables.is_none();
        if path.is_empty() {
            self.dtype.claim(Voice::Script, dtype);
            dtype = self.dtype.fact();
        } else if let (Fact::Unknown(why), Some(_)) = (&dtype, &variables) {
            self.doubt(Aspects::MEMORY, "the dtype of a part of the model", Some(why));
        }
        let variables = variables.unwrap_or_default();
        for variable in &variables {
            let own = &mut self.model.variables[*variable].dtype;
            *own = dtype.value().copied().filter(|_| own.is_float()).unwrap_or(*own);
        }
        variables.len()
    }

    /// Where it cannot tell, a parameter is frozen: a shortage of memory is then never a false one.
    fn switch(&mut self, path: Option<&str>, on: Option<bool>, doubt: Option<&Unknown>, span: Span) -> usize {
        let named = path.and_then(|path| self.variables(path));
        let certain = on.filter(|_| named.is_some() && doubt.is_none());
        let variables = named.or_else(|| self.variables("")).unwrap_or_default();
        let mut is_open = false;
        for index in &variables {
            let variable = &mut self.model.variables[*index];
            match certain {
                _ if !variable.dtype.is_float() => {}
                Some(on) => variable.trainable = on,
                None if on == Some(variable.trainable) => {}
                None => (is_open, variable.trainable) = (true, variable.trainable && variable.part.is_adapter()),
            }
        }
        if is_open {
            let what = "which parameters have `requires_grad` set: the uncertain ones are shown as frozen";
            let help = doubt.map_or("choose them by their names or their modules".to_owned(), |why| {
                format!("it depends on {}: write that value into the script", why.cause)
            });
            self.basis.open(Gap::new(Aspects::TRAINING, what).at(span).help(help));
        }
        variables.len()
    }
}
