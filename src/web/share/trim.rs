//! Cuts a workspace down to what bears on the plan: a statement goes if the verdict is the same without it.

use std::ops::Range;

use crate::cost::Cost;
use crate::finding::{Code, Severity};
use crate::maps::HashSet;
use crate::model::Variable;
use crate::placement::{Mesh, Placed};
use crate::web::answers::Session;
use crate::web::notebook;
use crate::web::syntax::{Lexer, Token};
use crate::web::workspace::Workspace;

/// Milliseconds after which what is left stays. Only huge listings take so long.
const PATIENCE: f64 = 10_000.0;

/// Calls that stay though a verdict could be reached without them, so that what is shared reads as a plan.
const LANDMARKS: [&str; 6] =
    ["set_distribution(", "ModelParallel(", "DataParallel(", "from_preset(", "enable_lora(", "get_peft_model("];

/// A report without its places in the text, which move as lines go.
#[derive(PartialEq)]
pub(super) struct Outcome {
    findings: Vec<(Code, Severity, Vec<String>)>,
    assumptions: Vec<(String, String)>,
    unchecked: usize,
    rules: Vec<(String, String)>,
    placement: Option<(Mesh, Vec<Variable>, Vec<Placed>)>,
    cost: Option<Cost>,
}

/// What a check makes of the workspace, or why it refuses.
pub(super) fn outcome(workspace: &Workspace) -> Result<Outcome, String> {
    let report = Session::new(workspace.clone()).map_err(|error| error.to_string())?.report;
    let rules = report.placement.iter().flat_map(|placement| &placement.rules);
    Ok(Outcome {
        findings: report.findings.into_iter().map(|f| (f.code, f.severity, f.variables)).collect(),
        assumptions: report.assumptions.into_iter().map(|assumed| (assumed.name, assumed.value)).collect(),
        unchecked: report.unchecked.len(),
        rules: rules.map(|rule| (rule.key.clone(), rule.value.clone())).collect(),
        placement: report
            .placement
            .map(|placement| (placement.mesh, placement.model.variables.clone(), placement.placed)),
        cost: report.cost,
    })
}

pub(super) fn trim(workspace: Workspace) -> Workspace {
    let mut trial = Trial { wanted: outcome(&workspace), deadline: js_sys::Date::now() + PATIENCE, workspace };
    trial.attempt(|workspace| workspace.set_option("value", ""));
    for file in (0..trial.workspace.files.len()).rev() {
        if !trial.attempt(|workspace| drop(workspace.files.remove(file))) {
            trial.trim_file(file);
        }
    }
    trial.workspace
}

struct Trial {
    workspace: Workspace,
    wanted: Result<Outcome, String>,
    deadline: f64,
}

impl Trial {
    /// Makes a change, if the outcome is the same with it.
    fn attempt(&mut self, change: impl FnOnce(&mut Workspace)) -> bool {
        let mut changed = self.workspace.clone();
        change(&mut changed);
        let same = changed == self.workspace || outcome(&changed) == self.wanted;
        if same {
            self.workspace = changed;
        }
        same
    }

    fn trim_file(&mut self, file: usize) {
        let Some(text) = self.workspace.text(file).cloned() else { return };
        let mut draft = Draft { file, statements: statements(&text) };
        let all = 0..draft.statements.len();
        self.cut(&mut draft, all);
        // Comments go next: all at once, or else each that can.
        let commented: Vec<usize> =
            (0..draft.statements.len()).filter(|i| draft.statements[*i].has_comment()).collect();
        if !self.revise(&mut draft, &commented, Keep::Code) {
            commented.chunks(1).for_each(|one| _ = self.revise(&mut draft, one, Keep::Code));
        }
        draft.restore_imports();
        self.attempt(|workspace| workspace.set_text(file, draft.text().into()));
    }

    /// Drops all of a run of statements that can go, the last first, since later ones use earlier ones.
    fn cut(&mut self, draft: &mut Draft, run: Range<usize>) {
        // A block goes with the line that opens it.
        let least = draft.statements[run.clone()].iter().map(|statement| statement.indent).min();
        let heads: Vec<usize> = run.clone().filter(|i| Some(draft.statements[*i].indent) == least).collect();
        let is_landmark = |statement: &Statement| LANDMARKS.iter().any(|call| statement.code.contains(call));
        let may_go = !draft.statements[run.clone()].iter().any(is_landmark);
        if run.is_empty() || (may_go && self.revise(draft, &run.clone().collect::<Vec<_>>(), Keep::Nothing)) {
            return;
        }
        match heads[heads.len() / 2] {
            middle if middle == run.start => self.cut(draft, run.start + 1..run.end),
            middle => {
                self.cut(draft, middle..run.end);
                self.cut(draft, run.start..middle);
            }
        }
    }

    fn revise(&mut self, draft: &mut Draft, indices: &[usize], keep: Keep) -> bool {
        if js_sys::Date::now() > self.deadline {
            return false;
        }
        let swap = |i: &usize| std::mem::replace(&mut draft.statements[*i].keep, keep);
        let before: Vec<Keep> = indices.iter().map(swap).collect();
        let same = self.attempt(|workspace| workspace.set_text(draft.file, draft.text().into()));
        if !same {
            indices.iter().zip(before).for_each(|(i, keep)| draft.statements[*i].keep = keep);
        }
        same
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Keep {
    All,
    Code,
    Nothing,
}

/// A line, with those that continue it.
struct Statement {
    /// Deeper than any other for a line without code, which opens no block and closes none.
    indent: usize,
    whole: String,
    /// Without comments.
    code: String,
    keep: Keep,
}

impl Statement {
    fn has_comment(&self) -> bool {
        self.keep == Keep::All && self.code != self.whole
    }
}

struct Draft {
    file: usize,
    statements: Vec<Statement>,
}

impl Draft {
    /// What is kept. A cell's marker, or else a blank line, stays above whatever is kept after it.
    fn text(&self) -> String {
        let (mut text, mut above) = (String::new(), "");
        for statement in &self.statements {
            let kept = match statement.keep {
                _ if notebook::is_marker(&statement.whole) => {
                    above = &statement.whole;
                    ""
                }
                _ if statement.whole.trim().is_empty() && above.is_empty() && !text.is_empty() => {
                    above = "\n";
                    ""
                }
                Keep::All => &statement.whole,
                Keep::Code => &statement.code,
                Keep::Nothing => "",
            };
            if !kept.trim().is_empty() {
                text.extend([std::mem::take(&mut above), kept]);
            }
        }
        text
    }

    /// Brings back the imports of names still in use, which the engine can do without but a reader cannot.
    fn restore_imports(&mut self) {
        let text = self.text();
        let words = |text: &str| -> HashSet<String> {
            text.split(|c: char| !c.is_alphanumeric() && c != '_').map(str::to_owned).collect()
        };
        let used = words(&text);
        for statement in self.statements.iter_mut().filter(|statement| statement.keep == Keep::Nothing) {
            let is_import = statement.code.starts_with("import ") || statement.code.starts_with("from ");
            let names = statement.code.split_once("import ").filter(|_| is_import && !statement.code.contains(';'));
            if names.is_some_and(|(_, names)| words(names).iter().any(|name| name.len() > 1 && used.contains(name))) {
                statement.keep = Keep::Code;
            }
        }
    }
}

fn statements(text: &str) -> Vec<Statement> {
    let mut statements: Vec<Statement> = Vec::new();
    let mut lexer = Lexer::default();
    for line in text.lines() {
        if notebook::is_marker(line) {
            lexer = Lexer::default();
        }
        let (continues, mut code) = (lexer.continues(), line);
        lexer.line(line, |token, range| {
            if token == Token::Comment {
                code = line[..range.start].trim_end();
            }
        });
        let indent = if code.trim().is_empty() { usize::MAX } else { line.len() - line.trim_start().len() };
        let (whole, code) = (format!("{line}\n"), format!("{code}\n"));
        match statements.last_mut().filter(|_| continues) {
            Some(statement) => {
                statement.whole += &whole;
                statement.code += &code;
            }
            None => statements.push(Statement { indent, whole, code, keep: Keep::All }),
        }
    }
    statements
}
