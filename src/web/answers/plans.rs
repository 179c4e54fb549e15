//! The planner's answers: a plan as a change to the workspace, and the map of what is possible.

use serde::{Deserialize, Serialize};

use super::Session;
use super::fixes::{self, Texts};
use crate::advice::planner::explore::{self, Table};
use crate::advice::planner::{self, Rewrite, Target, Wish};
use crate::error::{Error, Result};
use crate::report::{diff, heat};
use crate::web::workspace::{Content, Document, Workspace};
use crate::{Input, Options, pipeline};

/// The planner's languages, with their names.
pub(in crate::web) const TARGETS: [(Target, &str); 5] = [
    (Target::Keras, "Keras layout map"),
    (Target::Jax, "JAX rules or Flax annotations"),
    (Target::TpPlan, "tp_plan"),
    (Target::DeepSpeed, "DeepSpeed config"),
    (Target::Fsdp, "FSDP"),
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::web) enum Request {
    /// In the language at this index of [`TARGETS`], or else in any of the model's framework.
    Best(Option<usize>),
    /// That of a cell of the map.
    Cell { plan: String, devices: u64, accelerator: String },
}

/// What putting a plan into the workspace changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::web) struct Changes {
    pub texts: Texts,
    pub files: Vec<Document>,
    /// The fields that the plan rests on. An empty value clears one.
    pub options: Vec<(String, String)>,
}

impl Changes {
    pub fn apply(&self, workspace: &mut Workspace) {
        self.texts.iter().for_each(|(file, text)| workspace.set_text(*file, text.clone()));
        for new in &self.files {
            match workspace.files.iter_mut().find(|file| file.name == new.name) {
                Some(vacant) => *vacant = new.clone(),
                None => workspace.files.push(new.clone()),
            }
        }
        self.options.iter().for_each(|(name, value)| workspace.enter(name, value));
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::web) struct Suggestion {
    /// The plan as a file of its own.
    pub source: String,
    pub reasons: Vec<String>,
    pub fits: bool,
    /// The diff of the user's files. Or else why they cannot take the plan, and `changes` then adds it as a file.
    pub diff: Result<String, String>,
    pub changes: Changes,
}

pub(super) fn suggest(session: &Session, request: Request) -> Result<Suggestion> {
    let (mut workspace, mut wish) = (session.workspace.clone(), Wish::default());
    let mut fields = Vec::new();
    match request {
        Request::Best(index) => wish.target = index.and_then(|index| TARGETS.get(index)).map(|(target, _)| *target),
        Request::Cell { plan, devices, accelerator } => {
            wish.plan = Some(plan);
            fields = vec![("accelerator", accelerator), ("mesh", String::new())];
            workspace.set_option("devices", &devices.to_string());
        }
    }
    fields.retain(|(name, value)| workspace.option(name) != value);
    fields.iter().for_each(|(name, value)| workspace.set_option(name, value));
    let plan = planner::suggest(&session.inputs, &workspace.parsed_options()?, &wish)?;

    let written = plan.rewrite.and_then(|rewrite| Ok((rewritten(session, &rewrite)?, rewrite)));
    let (mut changes, diff) = match written {
        Ok((changes, rewrite)) => (changes, Ok(diff::of_files(&rewrite.before, &rewrite.after))),
        Err(error) => {
            let file = Document::new(vacant_name(&session.workspace, plan.file), &plan.source);
            (Changes { files: vec![file], ..Changes::default() }, Err(error.to_string()))
        }
    };
    changes.options = fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    if devices_after(&session.workspace, &changes) != Some(plan.devices)
        && session.workspace.option("devices") != plan.devices.to_string()
    {
        changes.options.push(("devices".to_owned(), plan.devices.to_string()));
    }
    let elsewhere = || Error::new("the plan would have to be written into an earlier block, so ask for it there");
    changes.texts = session.seam.own_texts(&changes.texts).ok_or_else(elsewhere)?;
    Ok(Suggestion { source: plan.source, reasons: plan.reasons, fits: plan.fits, diff, changes })
}

fn rewritten(session: &Session, rewrite: &Rewrite) -> Result<Changes> {
    let texts = fixes::texts(session, &rewrite.inputs)
        .ok_or_else(|| Error::new("the file that holds the plan cannot be edited as text"))?;
    let new = |input: &Input| match vacant_name(&session.workspace, &input.name) {
        name if name == input.name => Ok(Document::new(name, &input.text()?)),
        _ => Err(Error::new(format!("it needs a new {}, and another file already has that name", input.name))),
    };
    let files = rewrite.inputs.iter().skip(session.inputs.len()).map(new).collect::<Result<_>>()?;
    Ok(Changes { texts, files, options: Vec::new() })
}

/// `name`, numbered if a file that holds something has it.
fn vacant_name(workspace: &Workspace, name: &str) -> String {
    let is_vacant = |file: &Document| file.is_blank() || matches!(file.content, Content::Absent(_));
    match workspace.files.iter().any(|file| file.name == name && is_vacant(file)) {
        true => name.to_owned(),
        false => workspace.free_name(name),
    }
}

/// Not every plan says how many devices it is for, and the field outranks one that does.
fn devices_after(workspace: &Workspace, changes: &Changes) -> Option<u64> {
    let mut workspace = workspace.clone();
    changes.apply(&mut workspace);
    let report = pipeline::analyse(&workspace.inputs().1, &workspace.parsed_options().ok()?).ok()?;
    Some(report.placement?.mesh.devices())
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::web) struct Map {
    pub table: Table,
    /// The colours of each row's cells, as SVG.
    pub strips: Vec<String>,
}

/// Unless it is for the user's `own` hardware, the fields that name hardware do not narrow the map.
pub(super) fn explore(session: &Session, own: bool) -> Result<Map> {
    let mut options = session.options.clone();
    if !own {
        let devices = options.devices.filter(|devices| *devices > explore::USUAL_MOST_DEVICES);
        options = Options { accelerator: None, mesh: None, devices, ..options };
    }
    let table = explore::explore(&session.inputs, &options)?;
    Ok(Map { strips: heat::strips(&table), table })
}
