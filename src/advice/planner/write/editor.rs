//! Edits a Python script by its statements and keywords, in the layout that it has.

use super::keywords::{self, Changes};
use crate::error::{Error, Result};
use crate::finding::Edit;
use crate::maps::{IndexMap, IndexSet};
use crate::python::{Form, Skeleton};
use crate::source::{Source, Span};

/// Comments that tools read, or that belong to the whole file or cell.
const MARKERS: [&str; 7] = ["#!", "# -*-", "#@", "# @", "# %%", "#%%", "# Launch"];

pub(super) struct Editor<'a> {
    pub sources: &'a [Source],
    pub skeleton: &'a Skeleton,
    edits: Vec<Edit>,
    calls: IndexMap<Span, Changes>,
    removed: IndexSet<usize>,
    /// Text that is read no more, since it is taken out or written over.
    dead: Vec<Span>,
    /// The names that new text has been given.
    taken: Vec<String>,
    /// A call that is to stand, under a new name or in its own statement, before another statement.
    hoisted: Option<(Span, Option<String>, usize)>,
}

impl<'a> Editor<'a> {
    pub fn new(sources: &'a [Source], skeleton: &'a Skeleton) -> Self {
        let (edits, calls, removed, dead, taken, hoisted) = Default::default();
        Self { sources, skeleton, edits, calls, removed, dead, taken, hoisted }
    }

    pub fn statement(&self, span: Span) -> Result<usize> {
        self.skeleton
            .around(span)
            .ok_or_else(|| Error::new("the line that must change is not in a script that shardlens can edit"))
    }

    fn source(&self, statement: usize) -> &'a Source {
        &self.sources[self.skeleton.statements[statement].span.file as usize]
    }

    /// The statement's lines, and the blanks before it.
    fn lines(&self, statement: usize) -> Result<(Span, &'a str)> {
        let (span, source) = (self.skeleton.statements[statement].span, self.source(statement));
        let lines = source.lines(span);
        let margin = Span { end: span.start, ..lines }.text(self.sources);
        let after = Span { start: span.end, ..lines }.text(self.sources).trim_start();
        if !margin.trim().is_empty() || !(after.is_empty() || after.starts_with('#')) {
            let line = source.locate(span.start).line;
            return Err(Error::new(format!(
                "line {line} holds more than one statement; put each on a line of its own"
            )));
        }
        Ok((lines, margin))
    }

    /// The same lines, from the comment that stands directly above them.
    fn with_comment(&self, statement: usize) -> Result<Span> {
        let ((mut lines, margin), source) = (self.lines(statement)?, self.source(statement));
        let top = source.cell(lines.start as usize).map_or(0, |cell| cell.text.start);
        let floor = self.skeleton.statements[..statement].iter().map(|it| it.span).filter(|it| it.file == lines.file);
        let floor = floor.map(|it| it.end).filter(|end| *end <= lines.start).max().map_or(top, |end| end as usize);
        for line in source.text[top.max(floor)..lines.start as usize].split_inclusive('\n').rev() {
            let start = lines.start as usize - line.len();
            let is_whole = start == top || source.text[..start].ends_with('\n');
            let comment = line.strip_prefix(margin).filter(|rest| is_whole && rest.starts_with('#'));
            if comment.is_none_or(|comment| MARKERS.iter().any(|marker| comment.starts_with(marker))) {
                break;
            }
            lines.start = start as u32;
        }
        Ok(lines)
    }

    fn indented(&self, statement: usize, text: &str) -> Result<String> {
        let ((_, margin), newline) = (self.lines(statement)?, self.source(statement).newline());
        Ok(text.lines().flat_map(|line| [if line.is_empty() { "" } else { margin }, line, newline]).collect())
    }

    /// Puts lines above a statement and its comment.
    pub fn before(&mut self, statement: usize, text: &str) -> Result<()> {
        let edit = Edit { span: self.with_comment(statement)?.start(), text: self.indented(statement, text)? };
        self.edits.push(edit);
        Ok(())
    }

    pub fn after(&mut self, statement: usize, line: &str) -> Result<()> {
        let ((lines, margin), newline) = (self.lines(statement)?, self.source(statement).newline());
        self.edits.push(Edit { span: lines.end(), text: [newline, margin, line].concat() });
        Ok(())
    }

    pub fn replace(&mut self, span: Span, text: impl Into<String>) {
        self.dead.push(span);
        self.edits.push(Edit { span, text: text.into() });
    }

    /// Gives a call's keyword a value. With `None`, the call loses the keyword if it has it.
    pub fn keyword(&mut self, call: Span, name: &str, value: Option<&str>) {
        self.dead.extend(self.skeleton.keyword(call, name).map(|argument| argument.span));
        self.calls.entry(call).or_default().insert(name.to_owned(), value.map(str::to_owned));
    }

    pub fn keyword_text(&self, call: Span, name: &str) -> Option<&'a str> {
        self.skeleton.keyword(call, name).map(|argument| argument.value.text(self.sources))
    }

    pub fn remove(&mut self, statement: usize) {
        self.dead.push(self.skeleton.statements[statement].span);
        self.removed.insert(statement);
    }

    pub fn is_removed(&self, statement: usize) -> bool {
        self.skeleton.outwards(statement).any(|around| self.removed.contains(&around))
    }

    /// Whether anything that stays reads the name, apart from the text within `besides`.
    pub fn is_read(&self, name: &str, besides: &[Span]) -> bool {
        let is_live = |span: &Span| !self.dead.iter().chain(besides).any(|dead| dead.contains(*span));
        self.skeleton.uses.iter().any(|(used, span)| used == name && is_live(span))
    }

    /// Removes what only the removed text needed: loops with no body left, and data or `pieces` that nothing reads.
    pub fn sweep(&mut self, pieces: &[Span]) {
        let statements = &self.skeleton.statements;
        let is_spent = |this: &Self, index: usize| {
            let statement = &statements[index];
            let mut children = (index + 1..statements.len()).filter(|child| statements[*child].parent == Some(index));
            let is_pure = statement.form == Form::Data || statement.value.is_some_and(|it| pieces.contains(&it));
            let was_read = |name: &String| this.skeleton.uses.iter().any(|(used, _)| used == name);
            match &statement.binds[..] {
                _ if statement.form == Form::Loop => children.all(|child| this.removed.contains(&child)),
                [name] if is_pure && statement.parent.is_none_or(|_| statement.changes.is_empty()) => {
                    was_read(name) && !this.is_read(name, &[]) && !this.taken.contains(name)
                }
                _ => false,
            }
        };
        while let Some(spent) = (0..statements.len()).find(|index| !self.is_removed(*index) && is_spent(self, *index)) {
            self.remove(spent);
        }
    }

    /// `wanted`, or a name like it that nothing in the script has.
    pub fn name(&mut self, wanted: &str) -> String {
        let is_bound = |name: &String| {
            let mut statements = self.skeleton.statements.iter().enumerate();
            statements.any(|(index, statement)| statement.binds.contains(name) && !self.is_removed(index))
        };
        let mut names = std::iter::once(wanted.to_owned()).chain((2..).map(|number| format!("{wanted}_{number}")));
        let is_free = |name: &String| !is_bound(name) && !self.is_read(name, &[]) && !self.taken.contains(name);
        let name = names.find(is_free).unwrap_or_default();
        self.taken.push(name.clone());
        name
    }

    /// Has `name` imported by the time that `statement` runs. A new import joins the last one above it.
    pub fn import(&mut self, name: &str, line: &str, statement: usize) -> Result<()> {
        let (statements, file) = (&self.skeleton.statements, self.skeleton.statements[statement].span.file);
        let blocks: Vec<_> = self.skeleton.outwards(statement).map(|around| statements[around].block).collect();
        let mut above = (0..statement).rev().filter(|index| {
            let it = &statements[*index];
            it.form == Form::Import && it.span.file == file && blocks.contains(&it.block)
        });
        let is_there = above.clone().any(|index| statements[index].binds.iter().any(|bound| bound == name));
        if is_there || self.taken.iter().any(|taken| taken == line) {
            return Ok(());
        }
        self.taken.push(line.to_owned());
        match above.find(|index| statements[*index].parent.is_none()) {
            Some(last) => self.after(last, line),
            None => self.before(self.skeleton.outwards(statement).last().unwrap_or(statement), line),
        }
    }

    /// Has a call made before `target`, if it stands in the same block and reads nothing that is made in between.
    pub fn hoist(&mut self, call: Span, wanted: &str, target: usize) -> Result<()> {
        let (own, statements) = (self.statement(call)?, &self.skeleton.statements);
        let target = self.skeleton.outwards(target).find(|around| statements[*around].block == statements[own].block);
        let Some(target) = target.filter(|target| *target < own) else { return Ok(()) };
        let mut reads = self.skeleton.uses.iter().filter(|(_, span)| call.contains(*span));
        let is_made = |name: &String| {
            let mut between = (target..own).filter(|index| !self.is_removed(*index)).map(|index| &statements[index]);
            between.any(|it| it.binds.contains(name) || it.changes.contains(name))
        };
        if !reads.any(|(name, span)| is_made(name) && !self.dead.iter().any(|dead| dead.contains(*span))) {
            let name = (statements[own].value != Some(call)).then(|| self.name(wanted));
            self.hoisted = Some((call, name, target));
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Edit>> {
        for (call, changes) in std::mem::take(&mut self.calls) {
            let unseen = || Error::new("the call that needs the plan is not in a script that shardlens can edit");
            let arguments = self.skeleton.arguments(call).ok_or_else(unseen)?;
            self.edits.extend(keywords::edits(call, arguments, &changes, self.sources));
        }
        if let Some((call, name, target)) = self.hoisted.take() {
            self.finish_hoisting(call, name, target)?;
        }
        self.finish_removing()?;
        Ok(self.edits)
    }

    fn finish_hoisting(&mut self, call: Span, name: Option<String>, target: usize) -> Result<()> {
        let own = self.statement(call)?;
        let moved = if name.is_some() { call } else { self.with_comment(own)? };
        let mut within: Vec<_> = self.edits.extract_if(.., |edit| call.contains(edit.span)).collect();
        within.sort_by_key(|edit| edit.span);
        let mut text = moved.text(self.sources).to_owned();
        for edit in within.iter().rev() {
            text.replace_range(
                (edit.span.start - moved.start) as usize..(edit.span.end - moved.start) as usize,
                &edit.text,
            );
        }
        let (newline, (_, margin)) = (self.source(own).newline(), self.lines(target)?);
        let text = match name {
            Some(name) => {
                let line = self.source(own).lines(call.start()).text(self.sources);
                let deeper = &line[..line.len() - line.trim_start().len()];
                self.replace(call, &name);
                format!("{margin}{name} = {}{newline}", text.replace(&format!("\n{deeper}"), &format!("\n{margin}")))
            }
            None => {
                self.removed.insert(own);
                text + newline
            }
        };
        self.edits.push(Edit { span: self.with_comment(target)?.start(), text });
        Ok(())
    }

    /// Whole lines go, with their comments and the blank lines between them. A block is never left empty.
    fn finish_removing(&mut self) -> Result<()> {
        let statements = &self.skeleton.statements;
        let is_outermost = |index: &usize| statements[*index].parent.is_none_or(|parent| !self.is_removed(parent));
        let mut removed: Vec<_> = self.removed.iter().copied().filter(is_outermost).collect();
        removed.sort_unstable();
        let mut cuts: Vec<Edit> = Vec::new();
        for index in removed {
            let (source, lines) = (self.source(index), self.with_comment(index)?);
            let end = source.text[lines.end as usize..].find('\n').map_or(0, |at| at as u32 + 1) + lines.end;
            let mut siblings =
                (0..statements.len()).filter(|other| statements[*other].block == statements[index].block);
            let is_refilled = |other: usize| {
                let start = self.with_comment(other).map(Span::start);
                self.edits.iter().any(|edit| start.as_ref().is_ok_and(|start| *start == edit.span))
            };
            let empties = statements[index].parent.is_some()
                && siblings.clone().next_back() == Some(index)
                && siblings.all(|other| self.removed.contains(&other) && !is_refilled(other));
            let text = if empties { self.indented(index, "pass")? } else { String::new() };
            let follows = |last: &&mut Edit| {
                let between = Span { start: last.span.end, end: lines.start, ..lines };
                last.span.file == lines.file
                    && source.cell(last.span.start as usize) == source.cell(lines.start as usize)
                    && between.text(self.sources).trim().is_empty()
                    && !self.edits.iter().any(|edit| between.contains(edit.span))
            };
            match cuts.last_mut().filter(follows) {
                Some(last) => (last.span.end, last.text) = (end, std::mem::take(&mut last.text) + &text),
                None => cuts.push(Edit { span: Span { end, ..lines }, text }),
            }
        }
        self.edits.extend(cuts);
        Ok(())
    }
}
