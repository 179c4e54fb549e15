//! The same workspace under two versions of a library.

use serde::{Deserialize, Serialize};

use super::Session;
use super::summary::{self, Summary};
use crate::Report;
use crate::error::Result;
use crate::maps::{HashMap, IndexMap};
use crate::placement::fold;
use crate::web::workspace::Workspace;

const MOST_DIFFERENCES: usize = 200;

/// Variables that fare differently under the two versions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::web) struct Difference {
    pub path: String,
    pub count: u64,
    pub fates: [String; 2],
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::web) struct Comparison {
    pub sides: [Summary; 2],
    pub differences: Vec<Difference>,
}

pub(super) fn compare(workspace: &Workspace, library: &str, versions: [String; 2]) -> Result<Comparison> {
    let [left, right] = versions.map(|version| {
        let mut pinned = workspace.clone();
        pinned.set_option(library, &version);
        Session::new(pinned)
    });
    let sessions = [left?, right?];
    let fates = sessions.each_ref().map(|session| fates(&session.report));
    let by_path =
        fates.each_ref().map(|fates| fates.iter().map(|(path, fate)| (*path, fate)).collect::<HashMap<_, _>>());
    let only_right = fates[1].iter().filter(|(path, _)| !by_path[0].contains_key(path));

    let mut counts = IndexMap::<_, u64>::default();
    for (path, _) in fates[0].iter().chain(only_right) {
        let pair = by_path.each_ref().map(|side| side.get(path).map_or("absent", |fate| fate.as_str()));
        if pair[0] != pair[1] {
            *counts.entry((fold::template(path), pair)).or_default() += 1;
        }
    }
    let differences = counts.into_iter().take(MOST_DIFFERENCES);
    Ok(Comparison {
        differences: differences
            .map(|((path, pair), count)| Difference { path, count, fates: pair.map(str::to_owned) })
            .collect(),
        sides: sessions.each_ref().map(summary::summarise),
    })
}

/// Each variable's path, and what becomes of it.
fn fates(report: &Report) -> Vec<(&str, String)> {
    let variables = report.placement.iter().flat_map(|placement| placement.iter());
    let fate = variables.map(|(variable, placed)| {
        let fate = match placed.fault {
            Some(code) => code.to_string(),
            None => format!("{}, {}", placed.layout.describe(variable.shape.len()), variable.dtype),
        };
        (variable.path.as_str(), fate)
    });
    fate.collect()
}
