//! Finds the values in the form that keep a check from being made, and does without them.

use serde::{Deserialize, Serialize};

use super::Session;
use crate::error::{Error, Result};
use crate::web::fields;
use crate::web::workspace::Workspace;

/// How many values that the engine refuses are stepped over, before the check is given up.
const MOST_STEPS: usize = 12;

/// A value that the verdict does without.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::web) struct Refusal {
    pub option: String,
    pub reason: String,
}

/// A session in which each bad value has given way to the last good one in its field.
pub(super) fn session(mut workspace: Workspace) -> Result<Session> {
    let mut refusals: Vec<Refusal> = Vec::new();
    let mut refuse = |workspace: &mut Workspace, option: String, error: &Error| {
        workspace.step_back(&option);
        if refusals.iter().all(|known| known.option != option) {
            refusals.push(Refusal { option, reason: error.to_string() });
        }
    };
    let mut first_error = None;
    for _ in 0..MOST_STEPS {
        for option in suspects(&workspace) {
            while let Err(error) = workspace.check_option(&option) {
                refuse(&mut workspace, option.clone(), &error);
            }
        }
        let error = match Session::exact(workspace.clone()) {
            Ok(session) => return Ok(Session { refusals, ..session }),
            Err(error) => error,
        };
        let culprit = culprit(&workspace, &error);
        first_error.get_or_insert_with(|| error.clone());
        let Some(option) = culprit else { break };
        refuse(&mut workspace, option, &error);
    }
    Err(first_error.unwrap_or_else(|| Error::new("this cannot be checked")))
}

/// The fields that are set: the last changed first, and otherwise the model last, since all else rests on it.
fn suspects(workspace: &Workspace) -> Vec<String> {
    let recent = workspace.earlier.iter().rev().map(|(name, _)| name.as_str());
    let others = workspace.options.iter().map(|(name, _)| name.as_str()).filter(|name| *name != "model");
    let mut names: Vec<String> = Vec::new();
    for name in recent.chain(others).chain(["model"]) {
        if fields::label(name).is_some() && !workspace.option(name).is_empty() && names.iter().all(|n| n != name) {
            names.push(name.to_owned());
        }
    }
    names
}

/// The field without which the error is gone. There is none when the files alone give it.
fn culprit(workspace: &Workspace, error: &Error) -> Option<String> {
    // A file that is the model is at fault itself.
    let is_value = |name: &String| name != "model" || workspace.model_file().is_none();
    let suspects: Vec<String> = suspects(workspace).into_iter().filter(is_value).collect();
    let cured_without = |names: &[String]| {
        let mut cleared = workspace.clone();
        names.iter().for_each(|name| cleared.set_option(name, ""));
        Session::exact(cleared).err().as_ref() != Some(error)
    };
    if suspects.is_empty() || !cured_without(&suspects) {
        return None;
    }
    suspects.into_iter().find(|name| cured_without(std::slice::from_ref(name)))
}
