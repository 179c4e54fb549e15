//! Cuts a text down to what bears on the plan: a statement goes if the verdict is the same without it.

use std::ops::Range;

use super::facts::Facts;
use super::statements::{self, Statement};
use super::{BLANK, blank, names, pieces, place_in};
use crate::maps::HashSet;

/// Calls that stay though a verdict could be reached without them, so that what is shared reads as a plan.
const LANDMARKS: [&str; 6] =
    ["set_distribution(", "ModelParallel(", "DataParallel(", "from_preset(", "enable_lora(", "get_peft_model("];

struct Line<'a> {
    text: &'a str,
    /// Without its strings and comments. Empty unless it is Python.
    code: String,
    /// Deeper than any other for a line without code, which opens no block and closes none.
    indent: usize,
    /// Whether it stays without a trial.
    is_wanted: bool,
    is_kept: bool,
}

impl<'a> Line<'a> {
    fn new(statement: &Statement<'a>, facts: &Facts) -> Self {
        let (text, bare) = (statement.text, statement.text.trim_start());
        let is_empty = bare.is_empty() || bare.starts_with('#');
        let code = pieces::in_python(statement).map(|all| blank(text, all.iter().map(|piece| place_in(text, piece))));
        let is_wanted = match &code {
            Some(code) => LANDMARKS.iter().any(|call| code.contains(call)),
            // A listing has thousands of rows, each of which would fail its trial.
            None => {
                let all = pieces::of(statement);
                !is_empty && all.iter().any(|piece| piece.contains(['/', '.'])) && all.iter().all(|p| facts.state(p))
            }
        };
        let indent = if is_empty { usize::MAX } else { text.len() - bare.len() };
        Self { text, code: code.unwrap_or_default(), indent, is_wanted, is_kept: true }
    }
}

/// Offers ever shorter forms of `text` to `accept`, which says whether the verdict is the same with one.
pub(super) fn trim(text: &str, facts: &Facts, accept: &mut dyn FnMut(&dyn Fn() -> String) -> bool) {
    let mut lines: Vec<_> = statements::split(text).iter().map(|statement| Line::new(statement, facts)).collect();
    let mut pending = Vec::from_iter(Some(0..lines.len()));
    // The last first, since later statements use earlier ones.
    while let Some(run) = pending.pop() {
        if run.is_empty() || (!lines[run.clone()].iter().any(|line| line.is_wanted) && cut(&mut lines, &run, accept)) {
            continue;
        }
        // A block goes with the line that opens it.
        let least = lines[run.clone()].iter().map(|line| line.indent).min();
        let heads: Vec<usize> = run.clone().filter(|i| Some(lines[*i].indent) == least).collect();
        match heads[heads.len() / 2] {
            middle if middle == run.start => pending.push(run.start + 1..run.end),
            middle => pending.extend([run.start..middle, middle..run.end]),
        }
    }
    restore_imports(&mut lines);
    accept(&|| kept(&lines));
}

fn cut(lines: &mut [Line], run: &Range<usize>, accept: &mut dyn FnMut(&dyn Fn() -> String) -> bool) -> bool {
    lines[run.clone()].iter_mut().for_each(|line| line.is_kept = false);
    let may_go = accept(&|| kept(lines));
    lines[run.clone()].iter_mut().for_each(|line| line.is_kept = !may_go);
    may_go
}

/// One blank line stays wherever there were some between what is kept.
fn kept(lines: &[Line]) -> String {
    let (mut text, mut above) = (String::new(), "");
    for line in lines {
        if line.text.trim().is_empty() && !text.is_empty() {
            above = "\n";
        } else if line.is_kept && !line.text.trim().is_empty() {
            text.extend([std::mem::take(&mut above), line.text]);
        }
    }
    text
}

/// Brings back the imports of names still in use, which the engine can do without but a reader cannot.
fn restore_imports(lines: &mut [Line]) {
    let code = lines.iter().filter(|line| line.is_kept).flat_map(|line| names(&line.code));
    let used: HashSet<String> = code.filter(|name| name.len() > 1 && *name != BLANK).map(str::to_owned).collect();
    for line in lines.iter_mut().filter(|line| line.code.starts_with("import ") || line.code.starts_with("from ")) {
        let imported = line.code.split_once("import ").filter(|_| !line.code.contains(';'));
        line.is_kept |= imported.is_some_and(|(_, imported)| names(imported).any(|name| used.contains(name)));
    }
}
