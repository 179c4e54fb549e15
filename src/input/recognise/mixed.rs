//! Texts that hold several things: fenced blocks, configs, code and logs among sentences.

use std::cell::LazyCell;

use super::Reader;
use crate::error::Result;
use crate::input::data::{self, Data};
use crate::input::lines::Piece;
use crate::input::markdown::{Language, Part};
use crate::input::{commands, titled, tracebacks};
use crate::{log, python, read};

impl Reader<'_> {
    /// People put a log under any language's name.
    pub(super) fn part(&mut self, part: &Part) -> Result<bool> {
        let piece = part.piece();
        match part.language {
            Language::Prose => {
                let start = titled::start_in_prose(piece).unwrap_or(piece.end());
                let has_config = self.titled(piece, start, false)?;
                Ok(has_config || self.prose(piece)?)
            }
            Language::Other => self.anything(piece, false),
            _ if !tracebacks::has_code(piece) && self.log(piece) => {
                self.commands(piece, false);
                Ok(true)
            }
            Language::Python => self.script(piece),
            Language::Shell => Ok(self.shell(piece)),
        }
    }

    /// The text around a block or a config, which may hold code or a log as well as sentences.
    fn prose(&mut self, piece: Piece) -> Result<bool> {
        let is_python = |line: Piece| {
            let code = line.trim_start().text.trim_end().trim_start_matches(">>> ");
            tracebacks::is_statement(code)
                && (code.ends_with(['(', '[', '{', ',', ':'])
                    || python::is_valid(code).is_ok_and(|valid| valid.is_ok()))
        };
        let is_log = !piece.text.trim().is_empty() && log::recognise_in_prose(piece.text);
        if is_log && !tracebacks::has_code(piece) {
            self.documents.logs.push(piece.span(self.file));
        } else if piece.lines().any(is_python) {
            return self.script(piece);
        }
        // A sentence may start with a launcher's name, but has no options.
        let commands = commands::find(piece, self.file, false, self.variables).into_iter();
        self.documents.commands.extend(commands.filter(|line| line.value.contains("--") || line.value.contains("==")));
        Ok(is_log)
    }

    /// Configs with other lines above, between or below them. The first is looked for at `start`.
    pub(super) fn titled(&mut self, piece: Piece, start: usize, whole: bool) -> Result<bool> {
        let (mut rest, is_log) = (piece, LazyCell::new(|| log::recognise_in_prose(piece.text)));
        let is_plain = LazyCell::new(|| !tracebacks::has_code(piece) && !*is_log);
        while let Some(config) = titled::config(rest.between(rest.start.max(start), rest.end())) {
            // Any printed mapping of lists would pass for layout rules.
            let is_config = data::looks_like_config(config.text);
            if !is_config && (!["kernel", ".*"].iter().any(|sign| config.text.contains(sign)) || *is_log) {
                break;
            }
            let may_refuse = whole && is_config && *is_plain;
            let is_taken = match data::read(config, self.file) {
                // A run prints its model's config, which need not be one that we can build.
                Ok(Some(Data::Config(_))) if *is_log => false,
                Ok(Some(Data::Literal(value))) if !read::recognise_data(&value) || self.is_python(piece, config) => {
                    false
                }
                Ok(read) => self.data(read, config, may_refuse)?,
                Err(_) => false,
            };
            if !is_taken {
                break;
            }
            self.prose(rest.between(rest.start, config.start))?;
            rest = rest.between(config.end(), rest.end());
        }
        if rest.start > piece.start {
            self.prose(rest)?;
        }
        Ok(rest.start > piece.start)
    }

    /// Whether the mapping is only the first statement of a script.
    fn is_python(&self, piece: Piece, mapping: Piece) -> bool {
        piece.trim_start().start == mapping.start && self.parse(piece).is_ok_and(|program| program.error.is_none())
    }
}
