//! The LoRA adapter that a script, a file, a launch line or the options ask for.

use super::catalog;
use super::changes;
use super::loading::Inputs;
use super::lora_config::{Form, Written};
use super::prompt;
use super::unsloth::Filter;
use crate::basis::{Aspects, Basis, Gap};
use crate::error::Result;
use crate::model::Model;
use crate::model::torch::{self, LoraConfig};
use crate::python::{Call, CallId, Trace, Value};
use crate::read::harmless::lists;
use crate::run::Adapter;
use crate::run::torch::arguments::{self, Arguments};
use crate::source::Span;
use crate::words;

/// Where the text has an adapter's config.
#[derive(Clone, Copy)]
pub(super) enum Config<'a> {
    /// The object that is handed to the call with this id, or to none.
    Object(&'a Value, Option<CallId>),
    Keywords(&'a Call),
    /// It lies beside the saved adapter that this call loads.
    Saved(&'a Call),
    Mapping(&'a Value),
    /// The script has none.
    Outside,
}

/// An adapter before it meets the model.
#[derive(Clone)]
pub(super) struct Wanted {
    /// `None` when it cannot be worked out.
    config: Option<LoraConfig>,
    filter: Option<Filter>,
    /// What prompt tuning trains in the place of LoRA.
    virtual_tokens: Option<u64>,
    /// With all that is known without the model.
    adapter: Adapter,
    /// What reading it assumed and left open.
    basis: Basis,
    /// Where the script makes its config.
    pub span: Option<Span>,
    /// Whether it is loaded to be run, and not to be trained.
    pub is_saved: bool,
    /// Whether PEFT may make its factors float32 on a 16-bit base. `None` if we cannot tell.
    pub is_widened: Option<bool>,
}

pub(super) fn is_lora_config(trace: &Trace, call: &Call) -> bool {
    catalog::is_call(trace, call, "peft", "LoraConfig")
}

pub(super) fn is_on(model: &Model) -> bool {
    model.variables.iter().any(|variable| variable.part.is_adapter())
}

impl Wanted {
    /// `None` when nothing asks for an adapter, or the options turn it off. A file outranks the script.
    pub fn read(config: Config, trace: &Trace, inputs: &Inputs) -> Result<Option<Self>> {
        let (options, basis, mut adapter) = (inputs.options, inputs.draft(), Adapter::default());
        let (in_script, span) = match config {
            _ if options.lora_rank == Some(0) => return Ok(None),
            Config::Object(value, user) => (of_object(value, user, trace), Some(value.span)),
            Config::Keywords(call) => (Some(of_call(call, Form::Unsloth, 1, "r")), Some(call.span)),
            Config::Mapping(mapping) => (Some(Written::of_file(mapping)), Some(mapping.span)),
            Config::Saved(call) => (None, Some(call.span)),
            Config::Outside => (None, None),
        };
        let mut files = inputs.adapter_files();
        let saved = || match config {
            Config::Saved(call) => inputs.saved_adapter(Some(call)),
            Config::Outside => inputs.saved_adapter(None),
            _ => None,
        };
        let file = files.next().or_else(saved).map(Written::of_file);
        files.for_each(|other| basis.note("a second adapter config", other.span.start()));
        if file.is_some() && in_script.is_some() {
            basis.note("this `LoraConfig`, since an adapter's config is given too", span);
        }
        let has_file = file.is_some();
        let has_options = options.lora_rank.is_some() || options.lora_targets.is_some();
        let written = (file.or(in_script))
            .or_else(|| of_flags(inputs.flags()).as_ref().map(Written::of_file))
            .or_else(|| has_options.then(Written::default));
        let is_trained = |call: &Call| {
            let position = 2 + usize::from(lists(catalog::PEFT_MODELS, call.owner()));
            call.argument(position, "is_trainable").or(call.hidden.as_ref()).is_some_and(|on| on.truth() != Some(false))
        };
        let is_saved = matches!(config, Config::Saved(call) if !is_trained(call));
        let (mut read, mut virtual_tokens) = (None, None);
        match (written, config) {
            (Some(written), _) => {
                if written.form == Form::Call {
                    adapter.keywords =
                        written.given.entries.iter().map(|(name, value)| (name.clone(), value.span)).collect();
                }
                (read, adapter.slips) = written.read(trace, options, &basis)?;
            }
            (None, Config::Object(value, _))
                if inputs.is_made_of_flags(value, "get_peft_config", trace) && !inputs.flags().is_on("use_peft") =>
            {
                return Ok(None);
            }
            (None, Config::Object(value, _)) if let Some(tokens) = prompt::virtual_tokens(value, trace) => {
                virtual_tokens = Some(tokens);
                let what = "how prompt tuning affects sharding, saving and memory: only its virtual token embeddings \
                    are counted";
                basis.doubt(Aspects::TRAINING, what, span);
            }
            (None, Config::Object(value, _)) => {
                let what = match trace.call_of(value).filter(|maker| maker.callee.path.starts_with("peft.")) {
                    Some(maker) => format!("the adapter of {}", words::code(maker.name())),
                    None => format!("the adapter, which depends on {}", trace.cause(value)),
                };
                let gap = Gap::new(Aspects::TRAINING, format!("{what}: the model is shown frozen, with no adapter"));
                basis.open(gap.at(span).help("give its `adapter_config.json`, if it is LoRA"));
            }
            (None, Config::Saved(_)) => {
                let affects = if is_saved { Aspects::MEMORY } else { Aspects::TRAINING };
                basis.open(
                    Gap::new(affects, "the adapter that is loaded").at(span).help("give its `adapter_config.json`"),
                );
            }
            (None, _) => return Ok(None),
        }
        let filter = match config {
            Config::Keywords(call) if options.lora_targets.is_none() && !has_file => Filter::of(call, &basis),
            _ => None,
        };
        Ok(Some(Self { config: read, filter, virtual_tokens, adapter, basis, span, is_saved, is_widened: Some(true) }))
    }

    /// Does what `get_peft_model` does to the module at `scope`. Whatever the adapter is, the base ends up frozen.
    pub fn apply(&self, model: &mut Model, scope: &str, inputs: &Inputs, basis: &Basis) -> Result<Adapter> {
        let mut adapter = Adapter { is_applied: true, ..self.adapter.clone() };
        if inputs.options.lora_rank.is_some() || inputs.options.lora_targets.is_some() {
            model.variables.retain(|variable| !variable.part.is_adapter());
        } else if is_on(model) {
            basis.note("the adapter's config, since the listing already shows an adapter", self.span);
            return Ok(adapter);
        }
        basis.absorb(&self.basis);
        // A field that is not known may be what PEFT misses in the config as it is shown.
        adapter.is_doubtful = self.basis.in_doubt().meets(Aspects::TRAINING) || torch::may_be_renamed(basis);
        if let Some(config) = &self.config {
            let scope = if scope.is_empty() { String::new() } else { format!("{scope}.") };
            let mut config = LoraConfig { scope, ..config.clone() };
            self.filter.iter().for_each(|filter| filter.apply(&mut config, model, basis));
            inputs.recipe().into_iter().for_each(|fields| super::recipe::choose_targets(fields, &mut config, model));
            adapter.adaptation = torch::apply_lora(model, &config, basis)?;
            let mut base = None;
            for variable in &mut model.variables {
                if !variable.part.is_adapter() {
                    base = if variable.is_weight() { Some((variable.layer, variable.dtype)) } else { base };
                    continue;
                }
                variable.trainable &= !self.is_saved;
                let kept = base.filter(|(layer, dtype)| *layer == variable.layer && dtype.is_float());
                variable.dtype = kept.filter(|_| self.is_widened == Some(false)).map_or(variable.dtype, |kept| kept.1);
            }
        }
        if !is_on(model) {
            model.variables.iter_mut().for_each(|variable| variable.trainable = false);
            self.virtual_tokens.into_iter().for_each(|tokens| prompt::add(tokens, model));
            if !basis.in_doubt().meets(Aspects::TRAINING.and(Aspects::MEMORY)) {
                basis.doubt(
                    Aspects::MEMORY,
                    "the memory of what is trained: the model is shown frozen, with no adapter",
                    None,
                );
            }
        }
        Ok(adapter)
    }
}

/// The keywords of a call, with the one argument that people pass by position.
fn of_call(call: &Call, form: Form, position: usize, name: &str) -> Written {
    let mut given = Arguments::of_call(call);
    given.entries.extend(call.arguments.get(position).map(|value| (name.to_owned(), value.clone())));
    Written { form, given, assigned: Arguments::default() }
}

fn of_object(config: &Value, user: Option<CallId>, trace: &Trace) -> Option<Written> {
    let maker = config.result_of().filter(|maker| is_lora_config(trace, &trace.calls[*maker]))?;
    Some(Written {
        assigned: changes::attributes(trace, maker, user),
        ..of_call(&trace.calls[maker], Form::Call, 0, "task_type")
    })
}

/// The `adapter_config.json` that a script's `--lora_r` and its kin stand for.
fn of_flags(flags: &Arguments) -> Option<Value> {
    if let Some(of_recipe) = flags.get("lora").filter(|config| config.entries().is_some()) {
        return Some(of_recipe.clone());
    }
    let switch = ["use_peft", "use_lora", "use_peft_lora"].iter().find_map(|name| flags.flag(name)).map(|on| on.value);
    let is_full = flags.get("finetuning_type").and_then(Value::as_str).is_some_and(|kind| kind != "lora");
    let rank = &flags.any(&["lora_r", "lora_rank"]).cloned().or_else(|| default_rank(flags)).filter(|_| !is_full)?;
    // Where no switch asks for an adapter, a rank of 0 is how a script is told to use none.
    switch.unwrap_or(rank.as_int().is_none_or(|rank| rank > 0)).then_some(())?;
    let every = flags.get("finetuning_type").map(|kind| Value::str("all", kind.span));
    let named = flags.any(&["lora_target_modules", "lora_target", "lora_targets", "target_modules"]);
    let targets = named.or(every.as_ref()).and_then(targets);
    let fields = [
        ("peft_type", Some(Value::str("LORA", rank.span))),
        ("r", Some(rank.clone())),
        ("lora_alpha", flags.get("lora_alpha").cloned()),
        ("target_modules", targets),
    ];
    Some(arguments::dict(fields, flags.span))
}

/// The rank of a line that asks for LoRA and gives none: LLaMA-Factory's, TRL's, or that of a script we do not know.
fn default_rank(flags: &Arguments) -> Option<Value> {
    if let Some(kind) = flags.get("finetuning_type").filter(|kind| kind.as_str() == Some("lora")) {
        return Some(Value::int(8, kind.span));
    }
    let switch = ["use_peft", "use_lora", "use_peft_lora"].iter().find_map(|name| flags.flag(name))?;
    Some(match flags.is_on("use_peft") && flags.get("model_name_or_path").is_some() {
        true => Value::int(16, switch.span),
        false => Value::unknown("the script's own default", switch.span),
    })
}

/// Names with blanks or commas between them, perhaps as a JSON or Python list; `all-linear`; or a regex.
fn targets(written: &Value) -> Option<Value> {
    let words = written.items().unwrap_or_else(|| vec![written.clone()]);
    let Some(texts) = words.iter().map(Value::as_str).collect::<Option<Vec<_>>>() else { return Some(written.clone()) };
    let names = texts.iter().zip(&words).flat_map(|(text, word)| {
        let names = text.split([',', ' ', '[', ']', '(', ')', '"', '\'']).filter(|name| !name.is_empty());
        names.map(|name| Value::str(name, word.span))
    });
    let names: Vec<_> = names.collect();
    match (&texts[..], names.iter().filter_map(Value::as_str).collect::<Vec<_>>().as_slice()) {
        (_, [] | ["None" | "none" | "null"]) => None,
        (_, ["all-linear" | "all"]) => Some(Value::str("all-linear", written.span)),
        ([text], _) if text.contains(['*', '+', '|', '\\', '^']) => Some(written.clone()),
        _ => Some(Value::list(names.clone(), written.span)),
    }
}
