//! The backend that Keras runs on, which it picks as it is first imported.

use super::names;
use crate::basis::{Aspects, Basis, Gap, Origin};
use crate::help::Ask;
use crate::python::{Export, Import};
use crate::read::environment::Environment;
use crate::read::facts;
use crate::run::layouts::{Backend, LateBackend};
use crate::run::{Fact, Unknown};
use crate::versions::{Library, TORCH_DISTRIBUTES};

const VARIABLE: &str = "KERAS_BACKEND";
const GIVE_BACKEND: Ask = Ask::new("value", "the backend").like("KERAS_BACKEND=jax");

/// Importing any of these imports Keras.
const IMPORTERS: [&str; 5] = ["keras", "keras_cv", "keras_hub", "keras_nlp", "tensorflow"];

/// The backend's name, and the assignment that comes too late to change it, if there is one.
pub(in crate::read) fn backend(environment: Environment) -> (Fact<String>, Option<LateBackend>) {
    let trace = environment.trace;
    let import = trace.imports.iter().enumerate().find(|(_, import)| IMPORTERS.contains(&import.package()));
    // Functions that nothing calls are evaluated in an order of our choosing.
    let comes_after = |export: &Export, (index, import): (usize, &Import)| {
        export.imports > index && [0, export.at.entry].contains(&import.at.entry) && !export.at.excludes(&import.at)
    };
    let is_late = |export: &&Export| import.is_some_and(|import| comes_after(export, import));
    let early = environment.exports(VARIABLE).rfind(|export| !is_late(export));
    // Whether or not its condition holds, this comes to what is assumed anyway.
    let early = early.filter(|export| export.at.doubts.is_empty() || export.value.as_str() != Some("jax"));
    let mut name = environment.read(VARIABLE, early, |name| Some(name.to_owned()));
    if matches!(name, Fact::Known(_, Origin::Option)) {
        return (name, None);
    }
    if let Some(call) = trace.calls.iter().rfind(|call| names::calls(call, &["set_backend"], trace)) {
        let given = call.argument(0, "backend").or(call.hidden.as_ref());
        return (facts::fact(trace, given, |name| Some(name.as_str()?.to_owned())), None);
    }
    let Some((late, (_, import))) = environment.exports(VARIABLE).rfind(is_late).zip(import) else {
        return (name, None);
    };
    name = name.or_else(|| Fact::Known("tensorflow".to_owned(), Origin::LibraryDefault(Library::Keras)));
    let is_lost = name.value().is_some_and(|name| late.value.as_str() != Some(name));
    (name, is_lost.then_some(LateBackend { assignment: late.at.statement, import: import.span }))
}

/// What a backend does with a plan.
pub(super) enum Support {
    Full,
    /// It may place variables otherwise than JAX does, for this reason.
    Doubtful(&'static str),
    None(Backend),
}

/// Shows the backend as an assumption, and opens the gaps that it leaves.
pub(super) fn support(environment: Environment, has_plan: bool, basis: &Basis) -> Support {
    let open = |affects, what: String, span| basis.open(Gap::new(affects, what).at(span).help(GIVE_BACKEND));
    let (name, origin, late) = match backend(environment) {
        (Fact::Known(name, origin), late) => (name, origin, late),
        (Fact::Absent, _) => ("jax".to_owned(), Origin::Assumed, None),
        (Fact::Unknown(Unknown { cause, span }), _) => {
            let affects = if has_plan { Aspects::PLACEMENT } else { Aspects::MEMORY };
            open(affects, format!("the backend, which depends on {cause}"), Some(span));
            return Support::Doubtful(
                "this happens only on JAX, and shardlens cannot tell which backend the script uses",
            );
        }
    };
    basis.assume(&format!("${VARIABLE}"), &name, origin);
    let span = origin.span().or(late.map(|late| late.assignment));
    match name.as_str() {
        "jax" => Support::Full,
        _ if !has_plan => {
            basis.note("how this backend's activations differ: they are estimated as JAX keeps them", span);
            Support::Full
        }
        "torch" if basis.has(&TORCH_DISTRIBUTES) => {
            open(
                Aspects::PLACEMENT,
                "how the PyTorch backend applies the plan: it is shown as on JAX".to_owned(),
                span,
            );
            Support::Doubtful("this is what JAX does; the PyTorch backend may differ")
        }
        _ => {
            if late.is_some() && origin.span().is_none() {
                let what = "whether the shell or `keras.json` selects a backend other than Keras's default";
                open(Aspects::PLACEMENT, what.to_owned(), span);
            }
            Support::None(Backend { name, span, late })
        }
    }
}
