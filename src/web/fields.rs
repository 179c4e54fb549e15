//! The options as the page has them: as fields of a form, where the command line has flags.

use crate::help::Help;
use crate::versions::Library;
use crate::words;

#[derive(Clone, Copy)]
pub(super) enum Control {
    Number,
    /// With an example of what to type.
    Text(&'static str),
    Choice(&'static [&'static str]),
    Version(Library),
    Model,
    Accelerator,
}

/// An option's name, its label, and how it is set.
pub(super) type Field = (&'static str, &'static str, Control);

pub(super) const MAIN: [Field; 4] = [
    ("model", "Model", Control::Model),
    ("devices", "Devices", Control::Number),
    ("lora_rank", "LoRA rank", Control::Number),
    ("accelerator", "Accelerator", Control::Accelerator),
];

pub(super) const MORE: [Field; 11] = [
    ("mesh", "Mesh", Control::Text("batch=1,model=8")),
    ("lora_targets", "LoRA targets", Control::Text("query,value")),
    ("dtype", "Dtype", Control::Choice(&["float32", "bfloat16", "float16"])),
    ("quantization", "Quantization", Control::Choice(&["none", "int8", "int4"])),
    ("batch_size", "Batch size", Control::Number),
    ("sequence_length", "Sequence length", Control::Number),
    ("accumulation", "Accumulation", Control::Number),
    ("checkpointing", "Checkpointing", Control::Choice(&["on", "off"])),
    ("optimizer", "Optimizer", Control::Text("adamw")),
    ("value", "Script's values", Control::Text("RANK=8; TP=2")),
    ("ignore", "Findings to ignore", Control::Text("dead-rule")),
];

/// The planner's menu of languages.
pub(super) const TARGET: &str = "Written for";

/// The label of an option's field, if it has one.
pub(super) fn label(option: &str) -> Option<&'static str> {
    let field = MAIN.iter().chain(&MORE).find(|(name, ..)| *name == option);
    field.map(|(_, label, _)| *label).or_else(|| Library::parse(option).ok().map(|library| library.name()))
}

/// Why a value is refused, as a sentence that has the field's label for the option's name.
pub(super) fn complaint(option: &str, reason: &str) -> String {
    let reason = &*without_flags(reason);
    match reason.strip_prefix(option).filter(|rest| rest.starts_with(" must ")).zip(label(option)) {
        Some((rest, label)) => format!("{label}{rest}"),
        None => reason.split_at_checked(1).map_or(reason.to_owned(), |(first, rest)| first.to_uppercase() + rest),
    }
}

/// Whether an error says that the Hub may have the model.
pub(super) fn names_hub(reason: &str) -> bool {
    reason.contains(&Help::Fetch.with_flags())
}

/// An error about an unknown model, without the advice that is for the command line.
pub(super) fn without_flags(reason: &str) -> String {
    let is_for_page = |advice: &&str| !(names_hub(advice) || names_hub(reason) && advice.contains("`--model"));
    words::join(reason.split("; ").filter(is_for_page), "; ")
}

/// The label of the field that a flag stands for, and what is typed there.
fn field<'a>(flag: &str, value: &'a str) -> Option<(&'static str, &'a str)> {
    match flag.strip_prefix("--")? {
        "pin" => value.split_once("==").and_then(|(library, version)| Some((label(library)?, version))),
        "target" => Some((TARGET, value)),
        name => Some((label(&name.replace('-', "_"))?, value)),
    }
}

/// Our own prose, with a field in place of each flag. It is not for findings, whose flags are those of the user's script.
pub(super) fn reword(text: &str) -> String {
    let code = |code: &str| {
        let (flag, value) = code.split_once(' ').unwrap_or((code, ""));
        match field(flag, value) {
            Some((label, "")) => format!("the {label} field"),
            Some((label, value)) => format!("`{value}` in the {label} field"),
            None => format!("`{code}`"),
        }
    };
    text.split('`').enumerate().map(|(index, part)| if index % 2 == 1 { code(part) } else { part.to_owned() }).collect()
}

/// A `shardlens check` command as the files and fields that do the same. Other code stays as it is.
pub(super) fn reword_command(code: &str) -> String {
    let Some(arguments) = code.strip_prefix("shardlens check ") else { return code.to_owned() };
    let (mut words, mut lines) = (arguments.split_whitespace().peekable(), Vec::new());
    while let Some(word) = words.next() {
        let value = words.next_if(|next| word.starts_with("--") && !next.starts_with("--")).unwrap_or_default();
        let found = if word.starts_with("--") { field(word, value) } else { Some(("File", word)) };
        lines.extend(found.map(|(label, value)| format!("{label}: {value}")));
    }
    lines.join("\n")
}
