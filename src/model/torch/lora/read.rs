//! Reads a `LoraConfig` from a call, an `adapter_config.json` and the options.

use super::{Entry, LoraConfig, Selector};
use crate::basis::Found;
use crate::checks::lora::peft::refusal;
use crate::error::{Error, Result};
use crate::finding::Finding;
use crate::help::{Ask, Help};
use crate::python::{Call, Kind, Value};
use crate::setup::Setup;
use crate::{limits, words};

const DEFAULT_RANK: u64 = 8;
const DEFAULT_ALPHA: f64 = 8.0;

/// What Unsloth's `get_peft_model` uses for its rank and alpha, and for its targets.
const UNSLOTH_RANK: u64 = 16;
const UNSLOTH_TARGETS: [&str; 7] = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"];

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

/// A field's value, or the finding that says why it has none.
type Read<T> = std::result::Result<T, Box<Finding>>;

impl LoraConfig {
    /// Whether a mapping is an `adapter_config.json`.
    pub fn recognise(data: &Value) -> bool {
        let has = |field| data.get(field).is_some();
        has("peft_type") || has("target_modules") || has("target_parameters") || (has("r") && has("lora_alpha"))
    }

    /// The adapter that the call, the file and the options describe together, if they describe one.
    ///
    /// `assigned` are the fields that are set after the call.
    /// The file outranks the call. A value that cannot be worked out is reported, and gives no adapter.
    pub fn settle(
        call: Option<&Call>,
        assigned: &[(String, Value)],
        file: Option<&Value>,
        setup: &mut Setup,
    ) -> Result<Option<Self>> {
        let options = setup.options;
        if options.lora_rank == Some(0) {
            setup.choose("lora_rank", options.lora_rank, None);
            return Ok(None);
        }
        if call.is_none() && file.is_none() && options.lora_rank.is_none() && options.lora_targets.is_none() {
            return Ok(None);
        }
        if let Some(kind) = file.and_then(|file| file.get("peft_type")).filter(|kind| !kind.is_none())
            && kind.repr().to_uppercase().trim_matches('\'').rsplit('.').next() != Some("LORA")
        {
            return Err(Error::new(format!(
                "the adapter is of type {}, and only LoRA is known",
                words::code(kind.repr())
            )));
        }
        let fields = Fields {
            call: call.filter(|_| file.is_none()),
            assigned: if file.is_none() { assigned } else { &[] },
            file,
        };
        if let Some(call) = fields.call {
            refusal::check_keywords(call, setup);
        } else if let Some(call) = call {
            setup.skip("this `LoraConfig`, since an adapter's config is given too", Some(call.span));
        }
        match fields.config(setup) {
            Ok(config) => {
                let patterns = config.rank_pattern.len() + config.alpha_pattern.len() + config.saved.len();
                limits::RULES.check(patterns as u64, "the `LoraConfig`")?;
                Ok(Some(config))
            }
            Err(finding) => {
                setup.report(*finding);
                Ok(None)
            }
        }
    }
}

/// The arguments of a call, or the entries of a file.
struct Fields<'a> {
    call: Option<&'a Call>,
    assigned: &'a [(String, Value)],
    file: Option<&'a Value>,
}

impl Fields<'_> {
    fn config(&self, setup: &mut Setup) -> Read<LoraConfig> {
        let is_unsloth = self.call.is_some_and(|call| call.owner().starts_with("Fast"));
        self.check_completeness(setup)?;
        let rank = self.rank(if is_unsloth { UNSLOTH_RANK } else { DEFAULT_RANK }, setup)?;
        let usual_targets = is_unsloth.then(|| Selector::Names(UNSLOTH_TARGETS.map(Entry::new).into()));
        let alpha = self.get("lora_alpha");
        if let Some(alpha) = alpha.as_ref().filter(|alpha| alpha.as_f64().is_none()) {
            setup.skip("`lora_alpha`, which could not be worked out and changes no shape", Some(alpha.span));
        }
        let task = self.get("task_type").or_else(|| {
            self.call.filter(|call| call.name() == "LoraConfig").and_then(|call| call.arguments.first().cloned())
        });
        Ok(LoraConfig {
            span: self.call.map(|call| call.span).or(self.file.map(|file| file.span.start())),
            rank,
            alpha: alpha.and_then(|a| a.as_f64()).unwrap_or(if is_unsloth {
                UNSLOTH_RANK as f64
            } else {
                DEFAULT_ALPHA
            }),
            dropout: self.get("lora_dropout").filter(|rate| rate.truth() == Some(true)).map(|rate| rate.span),
            use_dora: self.flag("use_dora")?,
            use_rslora: self.flag("use_rslora").unwrap_or(false),
            lora_bias: self.flag("lora_bias")?,
            fan_in_fan_out: self.flag("fan_in_fan_out").unwrap_or(false),
            // `save_pretrained` always writes true, and the question here is training.
            inference_mode: self.file.is_none() && self.flag("inference_mode").unwrap_or(false),
            ensure_weight_tying: self.flag("ensure_weight_tying")?,
            task: task.as_ref().and_then(task_name),
            bias: self.known("bias", setup).map(|bias| text("bias", &bias)).transpose()?,
            initializer: self.get("init_lora_weights").and_then(|method| text("init_lora_weights", &method).ok()),
            targets: self.targets(setup)?.or(usual_targets),
            excluded: self.get("exclude_modules").map(|value| selector("exclude_modules", &value)).transpose()?,
            parameters: self.names("target_parameters")?,
            saved: self.saved(setup)?,
            layers: self.get("layers_to_transform").map(|value| layer_numbers(&value)).transpose()?,
            layers_pattern: self.get("layers_pattern").map(|value| layers_pattern(&value)).transpose()?,
            rank_pattern: self.mapping("rank_pattern", |value| Some(value.as_int()?.try_into().unwrap_or(0)))?,
            alpha_pattern: match self.known("alpha_pattern", setup) {
                Some(_) => self.mapping("alpha_pattern", Value::as_f64)?,
                None => Vec::new(),
            },
            tokens: self.tokens()?,
            is_changed: self.assigned.iter().any(|(field, _)| CHECKED_WHEN_MADE.split(' ').any(|name| name == field)),
            scope: String::new(),
        })
    }

    fn given(&self, name: &str) -> Option<Value> {
        let assigned = || self.assigned.iter().rfind(|(field, _)| field == name).map(|(_, value)| value);
        self.file.and_then(|file| file.get(name)).or_else(|| assigned().or(self.call?.keyword(name)).cloned())
    }

    /// A field, unless it is absent or `None`.
    fn get(&self, name: &str) -> Option<Value> {
        self.given(name).filter(|value| !value.is_none())
    }

    /// A field that changes no shape. Where it cannot be worked out, it is listed as unchecked and has its default.
    fn known(&self, name: &str, setup: &mut Setup) -> Option<Value> {
        let value = self.get(name)?;
        let has_opaque_entry = value.entries().unwrap_or_default().iter().any(|(_, entry)| entry.is_opaque());
        if value.is_opaque() || has_opaque_entry || value.first_unknown().is_some() {
            setup.skip(format!("`{name}`, which could not be worked out and changes no shape"), Some(value.span));
            return None;
        }
        Some(value)
    }

    /// Says what the fields hold that is not read. Unknown `**arguments` may hold the rank and the targets.
    fn check_completeness(&self, setup: &mut Setup) -> Read<()> {
        for (name, value) in UNMODELLED.iter().filter_map(|name| Some((name, self.get(name)?))) {
            if value.truth() != Some(false) {
                setup.skip(format!("the parameters that `{name}` adds or changes"), Some(value.span));
            }
        }
        let Some(hidden) = self.call.and_then(|call| call.hidden.as_ref()) else { return Ok(()) };
        let has_rank = setup.options.lora_rank.is_some() || self.get("r").is_some();
        if !has_rank || (setup.options.lora_targets.is_none() && self.get("target_modules").is_none()) {
            return Err(refusal::unknown("the adapter", hidden, Ask::LORA_RANK).help(refusal::GIVE_TARGETS).into());
        }
        setup.skip("further arguments of the `LoraConfig`, which could not be worked out", Some(hidden.span));
        Ok(())
    }

    fn rank(&self, default: u64, setup: &mut Setup) -> Read<u64> {
        let found = self.given("r").filter(|_| setup.options.lora_rank.is_none()).map(|rank| match rank.as_int() {
            Some(number) if number > 0 => Ok(Found { value: number.unsigned_abs(), span: rank.span }),
            Some(number) => Err(Box::new(refusal::rank(number, Some(rank.span)))),
            None => Err(unreadable("r", "a whole number", &rank)),
        });
        Ok(setup.settle("lora_rank", setup.options.lora_rank, found.transpose()?, default))
    }

    fn targets(&self, setup: &mut Setup) -> Read<Option<Selector>> {
        let option = setup.options.lora_targets.as_deref().map(selector_from_option);
        let found = self
            .get("target_modules")
            .filter(|_| option.is_none())
            .map(|targets| selector("target_modules", &targets).map(|value| Found { value, span: targets.span }));
        Ok(setup.choose("lora_targets", option, found.transpose()?))
    }

    fn flag(&self, name: &str) -> Read<bool> {
        self.get(name).map_or(Ok(false), |flag| flag.truth().ok_or_else(|| unreadable(name, "True or False", &flag)))
    }

    fn names(&self, name: &str) -> Read<Vec<Entry>> {
        self.get(name).map_or(Ok(Vec::new()), |value| texts(name, &value))
    }

    /// PEFT takes a string for a list of its letters, which match nothing.
    fn saved(&self, setup: &mut Setup) -> Read<Vec<Entry>> {
        match self.get("modules_to_save") {
            Some(value) if value.as_str().is_some() => {
                setup.report(crate::checks::lora::peft::unmatched::saved_string(&value));
                Ok(Vec::new())
            }
            _ => self.names("modules_to_save"),
        }
    }

    fn mapping<T>(&self, name: &str, read: impl Fn(&Value) -> Option<T>) -> Read<Vec<(Entry, T)>> {
        let Some(mapping) = self.get(name) else { return Ok(Vec::new()) };
        let entries = mapping.entries().filter(|_| mapping.first_unknown().is_none());
        let entry = |(key, value): &(Value, Value)| {
            Ok((text(name, key)?, read(value).ok_or_else(|| unreadable(name, "a dict of numbers", value))?))
        };
        entries.ok_or_else(|| unreadable(name, "a dict", &mapping))?.iter().map(entry).collect()
    }

    fn tokens(&self) -> Read<Vec<(Option<Entry>, u64)>> {
        const NAME: &str = "trainable_token_indices";
        let count = |indices: &Value| Some(indices.items()?.len() as u64);
        match self.get(NAME).as_ref().and_then(count) {
            Some(tokens) => Ok(vec![(None, tokens)]),
            None => Ok(self.mapping(NAME, count)?.into_iter().map(|(name, tokens)| (Some(name), tokens)).collect()),
        }
    }
}

/// The finding for a value that is unknown, or is not what the field takes.
fn unreadable(field: &str, wanted: &str, value: &Value) -> Box<Finding> {
    let remedy = match field {
        "r" => Ask::LORA_RANK.into(),
        "target_modules" => refusal::GIVE_TARGETS.into(),
        _ => Help::from("write the value into the text"),
    };
    Box::new(match value.first_unknown().or_else(|| value.is_opaque().then(|| value.clone())) {
        Some(unknown) => refusal::unknown(&format!("LoRA's `{field}`"), &unknown, remedy),
        None => refusal::wrong_type(field, wanted, value),
    })
}

fn text(field: &str, value: &Value) -> Read<Entry> {
    let text = value.as_str().ok_or_else(|| unreadable(field, "given in strings", value))?;
    Ok(Entry { text: text.to_owned(), span: Some(value.span) })
}

fn texts(field: &str, value: &Value) -> Read<Vec<Entry>> {
    let items = value.items().ok_or_else(|| unreadable(field, "a list of strings", value))?;
    items.iter().map(|item| text(field, item)).collect()
}

fn selector(field: &str, value: &Value) -> Read<Selector> {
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
fn task_name(value: &Value) -> Option<Entry> {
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
