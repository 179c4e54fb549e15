//! The fenced blocks of a Markdown text.

use super::lines::Piece;

pub(super) enum Language {
    Python,
    Shell,
    /// Unnamed, or data or output: its content decides.
    Other,
}

pub(super) struct Block<'a> {
    pub language: Language,
    pub code: Piece<'a>,
}

/// A fence's marker and what follows it.
fn fence<'a>(line: Piece<'a>) -> Option<(&'a str, &'a str)> {
    let text = line.trim_start().text;
    let mark = text.chars().next().filter(|mark| matches!(mark, '`' | '~'))?;
    let (marker, info) = text.split_at(text.len() - text.trim_start_matches(mark).len());
    // A row of tildes with carets underlines an expression in a traceback.
    (marker.len() >= 3 && !info.contains(['`', '^']) && (mark == '`' || marker.len() <= 4))
        .then_some((marker, info.trim()))
}

/// The blocks in order. One that is never closed runs to the end.
pub(super) fn blocks(piece: Piece) -> Vec<Block> {
    let (mut blocks, mut lines) = (Vec::new(), piece.lines());
    while let Some(line) = lines.next() {
        let Some((marker, info)) = fence(line) else { continue };
        let close = lines
            .find(|line| fence(*line).is_some_and(|(closing, info)| closing.starts_with(marker) && info.is_empty()));
        let mut names =
            info.split(|c: char| !c.is_alphanumeric()).filter(|name| !matches!(*name, "" | "code" | "cell" | "block"));
        let language = match names.next().unwrap_or_default().to_lowercase().as_str() {
            "python" | "python3" | "py" | "py3" | "pycon" | "ipython" | "ipython3" => Language::Python,
            "bash" | "sh" | "shell" | "zsh" => Language::Shell,
            _ => Language::Other,
        };
        blocks
            .push(Block { language, code: piece.between(line.end(), close.map_or(piece.end(), |close| close.start)) });
    }
    blocks
}
