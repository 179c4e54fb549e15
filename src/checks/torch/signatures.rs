//! Keywords that the trainers, their arguments and `from_pretrained` do not take in the versions in force. Reported as
//! `invalid-call`.
//!
//! `tests/truth/torch/record_signatures.py` writes the table from the source of every release, and gives its format.

use super::edit;
use crate::checks::{Analysis, Findings, errors};
use crate::finding::{Code, Finding, Fix, Safety, Severity};
use crate::python::Value;
use crate::run::torch::handling::Invocation;
use crate::versions::{self, Library, Version};
use crate::words::{self, code};

/// `from_pretrained` hands what it does not know to the model's config, so only what it once took can be judged.
const LOADING: &str = "from_pretrained transformers 4.31.0 5.0.0 load_in_4bit load_in_8bit use_auth_token
from_pretrained transformers 4.34.0 4.53.0 use_flash_attention_2";

/// The first release of Transformers in the table.
const FIRST: Version = Version(4, 31, 0);

/// Old names, each with the new one that takes the same values.
const RENAMED: [(&str, &str); 9] = [
    ("evaluation_strategy", "eval_strategy"),
    ("tokenizer", "processing_class"),
    ("max_seq_length", "max_length"),
    ("warmup_ratio", "warmup_steps"),
    ("no_cuda", "use_cpu"),
    ("per_gpu_train_batch_size", "per_device_train_batch_size"),
    ("use_liger", "use_liger_kernel"),
    ("use_liger_loss", "use_liger_kernel"),
    ("use_auth_token", "token"),
];

/// Keywords that a callee takes in a run of releases.
struct Row {
    library: Library,
    since: Version,
    until: Option<Version>,
    keywords: &'static str,
}

impl Row {
    fn has(&self, keyword: &str) -> bool {
        self.keywords.split(' ').any(|known| known == keyword)
    }

    fn holds(&self, analysis: &Analysis) -> bool {
        let version = analysis.version(self.library);
        self.since <= version && self.until.is_none_or(|until| version < until)
    }
}

fn rows(callee: &str) -> Vec<Row> {
    let row = |line: &'static str| {
        let mut parts = line.strip_prefix(callee)?.strip_prefix(' ')?.splitn(4, ' ');
        let (library, since) = (Library::parse(parts.next()?).ok()?, parts.next()?.parse().ok()?);
        Some(Row { library, since, until: parts.next()?.parse().ok(), keywords: parts.next()? })
    };
    let table = crate::parts::text!(pytorch, include_str!("signatures.txt"));
    table.lines().chain(LOADING.lines()).filter_map(row).collect()
}

pub(crate) fn is_listed(callee: &str) -> bool {
    !rows(callee).is_empty()
}

/// In which releases a callee takes a keyword, and what to write in the others.
pub(crate) fn history(callee: &str, keyword: &str) -> Option<String> {
    let mut rows = self::rows(callee);
    if rows.iter().any(|row| row.has("+")) {
        rows.extend(self::rows("TrainingArguments"));
    }
    let row = rows.iter().rfind(|row| row.has(keyword))?;
    let library = row.library.name();
    let renamed = RENAMED.iter().find(|(old, _)| *old == keyword).map(|(_, new)| format!("; its new name is `{new}`"));
    Some(match row.until {
        Some(until) => format!("it was removed in {library} {until}{}", renamed.unwrap_or_default()),
        None => format!("it was added in {library} {}", row.since),
    })
}

pub(super) fn check(call: &Invocation, analysis: &Analysis, findings: &mut Findings) {
    let mut rows = self::rows(&call.callee);
    let Some(library) = rows.first().map(|row| row.library) else { return };
    let is_load = call.callee == "from_pretrained";
    if is_load && !call.keywords.iter().any(|(name, _)| rows.iter().any(|row| row.has(name))) {
        return;
    }
    if !is_load && !rows.iter().any(|row| row.holds(analysis)) {
        let version = analysis.version(library);
        if let Some(until) = rows.iter().filter_map(|row| row.until).max().filter(|until| *until <= version) {
            let message = format!("{} {version} no longer exports `{}`", library.name(), call.callee);
            let finding = Finding::new(severity(call, library, analysis), Code::INVALID_CALL, message)
                .raises(errors::NO_EXPORT.with(&[&call.callee, &library.name()]))
                .help(format!("import it from `trl.experimental`, or install a release before {until}"));
            findings.report(finding.at(call.site.span));
        }
        return;
    }
    if rows.iter().any(|row| row.has("+") && row.holds(analysis)) {
        rows.extend(self::rows("TrainingArguments"));
    }
    let takes = |keyword: &str| rows.iter().any(|row| row.has(keyword) && row.holds(analysis));
    let is_off_table =
        rows.iter().any(|row| row.library == Library::Transformers && analysis.version(row.library) < FIRST);
    if takes("*") || is_off_table {
        return;
    }
    for (name, value) in call.keywords.iter().filter(|(name, _)| !takes(name)) {
        let finding = match rows.iter().rfind(|row| row.has(name)) {
            Some(row) if is_load && analysis.version(row.library) < row.since => continue,
            Some(row) => of_other_release(call, (name, value), row, &takes, analysis),
            None if is_load || analysis.version(library) > library.newest() => continue,
            None => {
                let known = rows.iter().filter(|row| row.holds(analysis)).flat_map(|row| row.keywords.split(' '));
                let nearest = words::nearest(name, known, 1).pop().unwrap_or_default();
                let message = format!("`{}` has no argument {}", call.callee, code(name));
                Finding::new(call.site.severity(), Code::INVALID_CALL, message)
                    .help(format!("the nearest is `{nearest}`"))
                    .propose(
                        rename(call, name, nearest, Safety::Unsafe, analysis)
                            .filter(|_| strsim::levenshtein(name, nearest) < 3),
                    )
            }
        };
        let place = edit::keyword(call.site.span, name, analysis.sources).map_or(value.span, |(name, _)| name);
        let class = if is_load { "…" } else { &call.callee };
        let raises = errors::UNEXPECTED_KEYWORD.with(&[&format!("{class}.__init__()"), &name]);
        findings.report(finding.at(place).raises(raises));
    }
}

/// A version that is only assumed may not be the one that is installed.
fn severity(call: &Invocation, library: Library, analysis: &Analysis) -> Severity {
    if analysis.pin(library).is_some() { call.site.severity() } else { Severity::Warning }
}

fn of_other_release(
    call: &Invocation,
    (name, value): (&str, &Value),
    row: &Row,
    takes: &dyn Fn(&str) -> bool,
    analysis: &Analysis,
) -> Finding {
    let (library, version) = (row.library.name(), analysis.version(row.library));
    let gone = row.until.filter(|until| *until <= version);
    let message = format!("in {library} {version}, `{}` has no argument {}", call.callee, code(name));
    let finding = Finding::new(severity(call, row.library, analysis), Code::INVALID_CALL, message);
    let history = gone.map_or(format!("it was added in {library} {}", row.since), |until| {
        format!("it was removed in {library} {until}")
    });
    let other = RENAMED.iter().find_map(|&(old, new)| match gone {
        Some(_) => (old == name).then_some(new),
        None => (new == name).then_some(old),
    });
    let is_free = |other: &&str| takes(other) && call.keywords.iter().all(|(given, _)| given != other);
    // A ratio is a number of steps below 1, from version 5 on.
    let is_same =
        name != "warmup_ratio" || (value.as_f64().is_some_and(|n| n < 1.0) && analysis.has(&versions::TRANSFORMERS_5));
    // Without a pin, the old name may be the one that works where the script runs.
    let safety = if finding.is_error() { Safety::Safe } else { Safety::Unsafe };
    if let Some(other) = other.filter(is_free).filter(|_| is_same) {
        return finding
            .help(format!("{history}: write `{other}`"))
            .propose(rename(call, name, other, safety, analysis));
    }
    let config = call.callee.strip_suffix("Trainer").map(|method| format!("{method}Config"));
    let moved = RENAMED.iter().find(|(old, _)| *old == name).map_or(name, |(_, new)| new);
    let in_config = |config: &String| {
        [name, moved].into_iter().find(|name| rows(config).iter().any(|row| row.has(name) && row.holds(analysis)))
    };
    if let Some((config, name)) = config.as_ref().and_then(|config| Some((config, in_config(config)?))) {
        return finding.help(format!("{history}: give `{config}` its `{name}`"));
    }
    if name.starts_with("load_in_") {
        return finding.help(format!("{history}: pass `quantization_config=BitsAndBytesConfig({name}=True)`"));
    }
    let removal = edit::remove_keyword(call.site.span, name, analysis.sources);
    finding
        .help(history)
        .propose(removal.map(|edit| Fix::new(format!("drop {}", code(name)), Safety::Unsafe, vec![edit])))
}

fn rename(call: &Invocation, name: &str, other: &str, safety: Safety, analysis: &Analysis) -> Option<Fix> {
    let (span, _) = edit::keyword(call.site.span, name, analysis.sources)?;
    Some(Fix::replace(format!("write `{other}`"), safety, span, other))
}
