//! Verified fixes, each with the text that it leaves behind.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::Session;
use super::summary::MOST_FINDINGS;
use crate::finding::{Fix, Safety};
use crate::maps::HashSet;
use crate::web::notebook;
use crate::{Input, input};

/// Lines of a preview, on each side.
const MOST_LINES: usize = 6;

/// The files that change, with their new text.
pub(in crate::web) type Texts = Vec<(usize, Rc<str>)>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::web) struct Offer {
    pub title: String,
    /// Whether it makes no choice for the author.
    pub safe: bool,
    /// On the fullest device, once it is applied.
    pub weights: Option<u64>,
    /// `None` if it changes the text of an earlier element, which this one continues.
    pub texts: Option<Rc<Texts>>,
    pub removed: Vec<String>,
    pub added: Vec<String>,
}

/// For each finding, its code and its fixes.
pub(in crate::web) type Offers = Vec<(String, Vec<Offer>)>;

pub(super) fn offers(session: &Session) -> Offers {
    let report = session.with_fixes();
    let findings = report.findings.iter().take(MOST_FINDINGS);
    findings.map(|f| (f.code.to_string(), f.fixes.iter().filter_map(|fix| offer(session, fix)).collect())).collect()
}

fn offer(session: &Session, fix: &Fix) -> Option<Offer> {
    let mended = input::apply(&session.inputs, &session.report.sources, &fix.edits).ok()?;
    let (texts, mut removed, mut added) = (texts(session, &mended)?, Vec::new(), Vec::new());
    for (file, new) in &texts {
        let old = session.workspace.text(*file)?;
        removed.extend(missing(old, new));
        added.extend(missing(new, old));
    }
    let safe = fix.safety == Safety::Safe;
    let texts = session.seam.own_texts(&texts).map(Rc::new);
    Some(Offer { title: fix.title.clone(), safe, weights: fix.weights, texts, removed, added })
}

/// The session's inputs, since edited, as the editor shows them.
pub(super) fn texts(session: &Session, edited: &[Input]) -> Option<Texts> {
    let changed = session.inputs.iter().zip(edited).zip(&session.files).filter(|((before, after), _)| before != after);
    let text = |((_, after), file): ((_, &Input), &usize)| {
        let (document, text) = (session.workspace.files.get(*file)?, after.text().ok()?);
        let old = document.text()?;
        Some((*file, if document.is_notebook() { notebook::refill(old, &text)?.into() } else { text.into() }))
    };
    changed.map(text).collect()
}

/// The first lines of `text` that `other` lacks.
fn missing(text: &str, other: &str) -> Vec<String> {
    let known: HashSet<&str> = other.lines().collect();
    let lines = text.lines().filter(|line| !line.trim().is_empty() && !known.contains(line));
    let mut lines: Vec<String> = lines.take(MOST_LINES + 1).map(|line| line.chars().take(300).collect()).collect();
    if let Some(surplus) = lines.get_mut(MOST_LINES) {
        *surplus = "…".to_owned();
    }
    lines
}
