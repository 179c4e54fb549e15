//! Reads a `LoraConfig` from a call, an `adapter_config.json` and the options.

use crate::basis::{Aspects, Basis, Gap, Origin};
use crate::error::{Error, Result};
use crate::model::torch::{Entry, LoraConfig, Selector};
use crate::python::{Kind, Trace, Value};
use crate::read::facts;
use crate::run::Options;
use crate::run::setting::{LORA_RANK, LORA_TARGETS};
use crate::run::torch::arguments::Arguments;
use crate::run::{Fact, Setting, Slip, Voice};
use crate::{limits, words};

const DEFAULT_RANK: u64 = 8;
const DEFAULT_ALPHA: f64 = 8.0;

/// What Unsloth's `get_peft_model` uses for its rank and alpha, and for its targets.
const UNSLOTH_RANK: u64 = 16;
const UNSLOTH_TARGETS: [(&str, &[&str]); 2] = [
    ("finetune_attention_modules", &["q_proj", "k_proj", "v_proj", "o_proj"]),
    ("finetune_mlp_modules", &["gate_proj", "up_proj", "down_proj"]),
];

/// Fields that add or reshape parameters in ways that are not modelled.
const UNMODELLED: &[&str] = &[
    "layer_replication",
    "megatron_config",
    "use_qalora",
    "use_bdlora",
    "velora_config",
    "monteclora_config",
    "arrow_config",
    "kasa_config",
];

/// The fields that `LoraConfig` checks when it is made, and not when they are assigned.
const CHECKED_WHEN_MADE: &str =
    "task_type target_modules layers_to_transform layers_pattern lora_bias use_dora init_lora_weights";

/// The fields that change no shape, with what each decides. Where one is unknown, the adapter is shown with its default.
const SOFT: [(&str, Aspects); 9] = [
    ("bias", Aspects::TRAINING),
    ("task_type", Aspects::TRAINING),
    ("inference_mode", Aspects::TRAINING),
    ("lora_alpha", Aspects::NONE),
    ("alpha_pattern", Aspects::NONE),
    ("use_rslora", Aspects::NONE),
    ("init_lora_weights", Aspects::NONE),
    ("lora_dropout", Aspects::NONE),
    ("fan_in_fan_out", Aspects::NONE),
];

/// Why a field has no value.
enum Unread {
    Unknown(&'static str, Value),
    Slip(Slip),
    /// Its setting has opened a gap.
    Asked,
}

type Read<T> = std::result::Result<T, Unread>;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Form {
    /// Only the options describe the adapter.
    #[default]
    Options,
    /// A call of PEFT's `LoraConfig`.
    Call,
    /// The keywords of Unsloth's `get_peft_model`.
    Unsloth,
    /// An `adapter_config.json`, or flags that stand for one.
    File,
}

/// A config as it is written.
#[derive(Clone, Default)]
pub(super) struct Written {
    pub form: Form,
    pub given: Arguments,
    /// The fields that are set after the call.
    pub assigned: Arguments,
}

impl LoraConfig {
    /// Whether a mapping is an `adapter_config.json`.
    pub fn recognise(data: &Value) -> bool {
        let has = |field| data.get(field).is_some();
        has("peft_type") || has("target_modules") || has("target_parameters") || (has("r") && has("lora_alpha"))
    }
}

impl Written {
    pub fn of_file(file: &Value) -> Self {
        let given = Arguments { span: file.span.start(), ..Arguments::of_mapping(file) };
        Self { form: Form::File, given, assigned: Arguments::default() }
    }

    /// The config, with the options over it. Where there is none, a gap or a slip says why.
    pub fn read(&self, trace: &Trace, options: &Options, basis: &Basis) -> Result<(Option<LoraConfig>, Vec<Slip>)> {
        if let Some(kind) = self.given.get("peft_type").filter(|_| self.form == Form::File)
            && kind.repr().to_uppercase().trim_matches('\'').rsplit('.').next() != Some("LORA")
        {
            let kind = words::code(kind.repr());
            return Err(Error::new(format!("the adapter is of type {kind}, and only LoRA is known")));
        }
        let fields = Fields { written: self, trace, options, basis };
        let saved = fields.get("modules_to_save").filter(|saved| saved.as_str().is_some());
        let mut slips = Vec::from_iter(saved.map(|saved| Slip::SavedString(saved.repr(), saved.span)));
        match fields.config() {
            Ok(config) => {
                let patterns = config.rank_pattern.len() + config.alpha_pattern.len() + config.saved.len();
                limits::RULES.check(patterns as u64, "the `LoraConfig`")?;
                return Ok((Some(config), slips));
            }
            Err(Unread::Unknown(field, value)) => {
                let (what, help) = (format!("LoRA's `{field}`"), "write the value into the script");
                basis.open(facts::needed(Aspects::TRAINING, &what, &value, trace, help));
            }
            Err(Unread::Slip(slip)) => slips.push(slip),
            Err(Unread::Asked) => {}
        }
        Ok((None, slips))
    }
}

struct Fields<'a> {
    written: &'a Written,
    trace: &'a Trace,
    options: &'a Options,
    basis: &'a Basis,
}

impl Fields<'_> {
    fn config(&self) -> Read<LoraConfig> {
        let Written { form, given, assigned } = self.written;
        let (usual_rank, usual_alpha) =
            if *form == Form::Unsloth { (UNSLOTH_RANK, UNSLOTH_RANK as f64) } else { (DEFAULT_RANK, DEFAULT_ALPHA) };
        let (rank, targets) = (self.rank(usual_rank), self.targets());
        let (rank, targets) = (rank?, targets?);
        self.list_unread();
        let is_on = |name| self.known(name).is_some_and(|flag| flag.truth() == Some(true));
        let mut config = LoraConfig {
            span: Some(given.span).filter(|_| *form != Form::Options),
            rank,
            alpha: self.get("lora_alpha").and_then(Value::as_f64).unwrap_or(usual_alpha),
            dropout: self.get("lora_dropout").filter(|_| is_on("lora_dropout")).map(|rate| rate.span),
            use_dora: self.flag("use_dora")?,
            use_rslora: is_on("use_rslora"),
            lora_bias: self.flag("lora_bias")?,
            fan_in_fan_out: is_on("fan_in_fan_out"),
            // `save_pretrained` always writes true, and the question here is training.
            inference_mode: *form != Form::File && is_on("inference_mode"),
            ensure_weight_tying: self.flag("ensure_weight_tying")?,
            task: self.get("task_type").and_then(task_name),
            bias: self.known("bias").map(|bias| text("bias", bias)).transpose()?,
            initializer: self.get("init_lora_weights").and_then(|method| text("init_lora_weights", method).ok()),
            targets,
            excluded: self.get("exclude_modules").map(|value| selector("exclude_modules", value)).transpose()?,
            parameters: self.names("target_parameters")?,
            saved: match self.get("modules_to_save").and_then(Value::as_str) {
                // PEFT takes a string for a list of its letters, which match nothing.
                Some(_) => Vec::new(),
                None => self.names("modules_to_save")?,
            },
            layers: self.get("layers_to_transform").map(layer_numbers).transpose()?,
            layers_pattern: self.get("layers_pattern").map(layers_pattern).transpose()?,
            rank_pattern: self.mapping("rank_pattern", |value| Some(value.as_int()?.try_into().unwrap_or(0)))?,
            alpha_pattern: match self.known("alpha_pattern") {
                Some(_) => self.mapping("alpha_pattern", Value::as_f64)?,
                None => Vec::new(),
            },
            tokens: self.tokens()?,
            is_changed: assigned
                .entries
                .iter()
                .any(|(field, _)| CHECKED_WHEN_MADE.split(' ').any(|name| name == field)),
            scope: String::new(),
        };
        if let (Form::Unsloth, Some(Selector::Names(names))) = (form, &mut config.targets) {
            // Unsloth trains these in full when they are named as targets.
            config.saved.extend(names.extract_if(.., |name| matches!(name.text.as_str(), "embed_tokens" | "lm_head")));
        }
        Ok(config)
    }

    fn given(&self, name: &str) -> Option<&Value> {
        let assigned = self.written.assigned.entries.iter().filter(|entry| !is_passed_over(entry));
        let mut entries = self.written.given.entries.iter().chain(assigned);
        entries.rfind(|(field, _)| field == name).map(|(_, value)| value)
    }

    /// A field, unless it is absent or `None`.
    fn get(&self, name: &str) -> Option<&Value> {
        self.given(name).filter(|value| !value.is_none())
    }

    fn known(&self, name: &str) -> Option<&Value> {
        self.get(name).filter(|value| opaque_part(value).is_none())
    }

    /// What may hold a field that is not in sight.
    fn hidden(&self) -> Option<&Value> {
        self.written.given.hidden.as_ref().or(self.written.assigned.hidden.as_ref())
    }

    fn list_unread(&self) {
        for (name, value) in UNMODELLED.iter().filter_map(|name| Some((name, self.get(name)?))) {
            if value.truth() != Some(false) {
                self.basis.doubt(
                    Aspects::TRAINING,
                    format!("the parameters that `{name}` adds or changes"),
                    value.span,
                );
            }
        }
        for (name, affects) in SOFT {
            let value = self.get(name).filter(|value| name != "task_type" || task_name(value).is_none());
            if let Some(part) = value.and_then(opaque_part) {
                let what = format!("LoRA's `{name}`, which depends on {}", self.trace.cause(&part));
                self.basis.open(Gap::new(affects, what).at(part.span).help("write the value into the script"));
            }
        }
        for (name, value) in self.written.assigned.entries.iter().filter(|entry| is_passed_over(entry)) {
            let affects = SOFT.iter().find(|(soft, _)| soft == name).map_or(Aspects::TRAINING, |(_, affects)| *affects);
            let what = format!("changes to the `LoraConfig` that depend on {}", self.trace.cause(value));
            self.basis.open(Gap::new(affects, what).at(value.span).help("write the values into the script"));
        }
        if let Some(hidden) = self.hidden() {
            let what = format!("further fields of the `LoraConfig`, which depend on {}", self.trace.cause(hidden));
            self.basis.open(Gap::new(Aspects::TRAINING, what).at(hidden.span).help("write them into the script"));
        }
    }

    /// What the text claims for a field that an option can replace. It may be among the arguments out of sight.
    fn claim<T>(&self, value: Option<&Value>, has_option: bool, read: impl Fn(&Value) -> Read<T>) -> Read<Fact<T>> {
        let Some(value) = value.filter(|_| !has_option) else {
            return Ok(self.hidden().map_or(Fact::Absent, |hidden| Fact::Unknown(facts::unknown(self.trace, hidden))));
        };
        match read(value) {
            Ok(read) => Ok(Fact::at(read, value.span)),
            Err(Unread::Unknown(_, part)) => Ok(Fact::Unknown(facts::unknown(self.trace, &part))),
            Err(slip) => Err(slip),
        }
    }

    fn rank(&self, default: u64) -> Read<u64> {
        let option = self.options.lora_rank;
        let claim = self.claim(self.given("r"), option.is_some(), |rank| match rank.as_int() {
            Some(number) if number > 0 => Ok(number.unsigned_abs()),
            Some(number) => Err(Unread::Slip(Slip::Rank(number, rank.span))),
            None => Err(unreadable("r", "a whole number", rank)),
        })?;
        let rank = Setting::new(&LORA_RANK, option).with(Voice::Script, claim);
        rank.resolve_or(default, Origin::Assumed, self.basis).ok_or(Unread::Asked)
    }

    fn targets(&self) -> Read<Option<Selector>> {
        let option = self.options.lora_targets.as_deref().map(selector_from_option);
        let read = |targets: &Value| selector("target_modules", targets);
        let claim = self.claim(self.get("target_modules"), option.is_some(), read)?;
        match Setting::new(&LORA_TARGETS, option).with(Voice::Script, claim).resolve(self.basis) {
            Fact::Known(targets, _) => Ok(Some(targets)),
            Fact::Unknown(_) => Err(Unread::Asked),
            Fact::Absent if self.written.form == Form::Unsloth => {
                let mut names = Vec::new();
                for (switch, targets) in UNSLOTH_TARGETS {
                    if self.get(switch).is_none() || self.flag(switch)? {
                        names.extend(targets.iter().copied().map(Entry::new));
                    }
                }
                Ok(Some(Selector::Names(names)))
            }
            Fact::Absent => Ok(None),
        }
    }

    fn flag(&self, name: &'static str) -> Read<bool> {
        self.get(name).map_or(Ok(false), |flag| flag.truth().ok_or_else(|| unreadable(name, "True or False", flag)))
    }

    fn names(&self, name: &'static str) -> Read<Vec<Entry>> {
        self.get(name).map_or(Ok(Vec::new()), |value| texts(name, value))
    }

    fn mapping<T>(&self, name: &'static str, read: impl Fn(&Value) -> Option<T>) -> Read<Vec<(Entry, T)>> {
        let Some(mapping) = self.get(name) else { return Ok(Vec::new()) };
        let entries = mapping.entries().filter(|_| mapping.first_unknown().is_none());
        let entry = |(key, value): &(Value, Value)| {
            Ok((text(name, key)?, read(value).ok_or_else(|| unreadable(name, "a dict of numbers", value))?))
        };
        entries.ok_or_else(|| unreadable(name, "a dict", mapping))?.iter().map(entry).collect()
    }

    fn tokens(&self) -> Read<Vec<(Option<Entry>, u64)>> {
        const NAME: &str = "trainable_token_indices";
        let count = |indices: &Value| Some(indices.items()?.len() as u64);
        match self.get(NAME).and_then(count) {
            Some(tokens) => Ok(vec![(None, tokens)]),
            None => Ok(self.mapping(NAME, count)?.into_iter().map(|(name, tokens)| (Some(name), tokens)).collect()),
        }
    }
}

/// Without the rank or the targets there is no verdict. Another field that may be changed is shown as it was.
fn is_passed_over((name, value): &(String, Value)) -> bool {
    value.is_unknown() && name != "r" && name != "target_modules"
}

/// The value, or the part of it, that only running the script would tell.
fn opaque_part(value: &Value) -> Option<Value> {
    let entries = value.entries().unwrap_or_default().into_iter().map(|(_, entry)| entry);
    value.first_unknown().or_else(|| entries.chain([value.clone()]).find(Value::is_opaque))
}

/// A value that is unknown, or is not what the field takes.
fn unreadable(field: &'static str, wanted: &'static str, value: &Value) -> Unread {
    match opaque_part(value) {
        Some(part) => Unread::Unknown(field, part),
        None => Unread::Slip(Slip::WrongType { field, wanted, found: value.repr(), span: value.span }),
    }
}

fn text(field: &'static str, value: &Value) -> Read<Entry> {
    let text = value.as_str().ok_or_else(|| unreadable(field, "given in strings", value))?;
    Ok(Entry { text: text.to_owned(), span: Some(value.span) })
}

fn texts(field: &'static str, value: &Value) -> Read<Vec<Entry>> {
    let items = value.items().ok_or_else(|| unreadable(field, "a list of strings", value))?;
    items.iter().map(|item| text(field, item)).collect()
}

fn selector(field: &'static str, value: &Value) -> Read<Selector> {
    Ok(match value.as_str() {
        Some(word) if field == "target_modules" && word.eq_ignore_ascii_case("all-linear") => Selector::AllLinear,
        Some(_) => Selector::Regex(text(field, value)?),
        None => Selector::Names(texts(field, value)?),
    })
}

/// Names, `all-linear`, or a regex, which the option has split at its commas.
fn selector_from_option(names: &[String]) -> Selector {
    let whole = names.join(",");
    if whole.eq_ignore_ascii_case("all-linear") {
        Selector::AllLinear
    } else if whole.contains(['*', '+', '?', '|', '(', '[', '\\', '^', '$']) {
        Selector::Regex(Entry::new(whole))
    } else {
        Selector::Names(names.iter().map(Entry::new).collect())
    }
}

/// A string, or a member of `TaskType`.
pub(super) fn task_name(value: &Value) -> Option<Entry> {
    let member = || value.as_external()?.path.trim_end_matches(".value").rsplit_once("TaskType.").map(|(_, name)| name);
    let name = value.as_str().map(|name| name.trim_start_matches("TaskType.")).or_else(member)?;
    Some(Entry { text: name.to_owned(), span: Some(value.span) })
}

fn layer_numbers(value: &Value) -> Read<Vec<i64>> {
    let number = |item: &Value| item.as_int().ok_or_else(|| unreadable("layers_to_transform", "whole numbers", item));
    match (&value.kind, value.items()) {
        (_, Some(items)) => items.iter().map(number).collect(),
        (&Kind::Range { start, stop, step }, _) => {
            let numbers = std::iter::successors(Some(start), |number| number.checked_add(step));
            let within = |number: &i64| if step > 0 { *number < stop } else { *number > stop };
            Ok(numbers.take_while(within).take(limits::VARIABLES.most as usize).collect())
        }
        _ => Ok(vec![number(value)?]),
    }
}

fn layers_pattern(value: &Value) -> Read<Vec<Entry>> {
    match value.as_str() {
        Some("") => Ok(Vec::new()),
        Some(_) => Ok(vec![text("layers_pattern", value)?]),
        None => texts("layers_pattern", value),
    }
}
