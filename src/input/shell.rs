//! Splits a command into words as the shell does, each with its place in the text.

use super::Command;
use crate::basis::Found;
use crate::source::Span;

pub(crate) type Word = Found<String>;

/// The simple commands of a line, without their redirections. `written` is the line before its variables were expanded.
pub(crate) fn commands(line: &Command, written: &str) -> Vec<Vec<Word>> {
    let mut texts = split(line.value.trim_start_matches(['!', '%', ' ']));
    // `bash -c "…"` runs its argument.
    if let Some(at) = texts.windows(3).position(|words| words[0].ends_with("sh") && words[1] == "-c") {
        let inner = split(&texts[at + 2]);
        texts.splice(at..at + 3, inner);
    }
    let (mut commands, mut command) = (Vec::new(), Vec::new());
    let mut words = locate(texts, written, line.span).into_iter();
    while let Some(word) = words.next() {
        match word.value.as_str() {
            ";" | "|" | "&" => commands.push(std::mem::take(&mut command)),
            ">" | "<" => drop(words.next()),
            _ => command.push(word),
        }
    }
    commands.push(command);
    commands
}

/// A line up to its comment, without the blanks at its end.
pub(super) fn without_comment(line: &str) -> &str {
    let (mut quote, mut before) = (None, ' ');
    let opens_comment = |c: char| {
        let is_escaped = before == '\\' && quote != Some('\'');
        match quote {
            _ if is_escaped => {}
            Some(open) if c == open => quote = None,
            None if matches!(c, '"' | '\'' | '`') => quote = Some(c),
            _ => {}
        }
        std::mem::replace(&mut before, c).is_whitespace() && c == '#' && quote.is_none()
    };
    line[..line.find(opens_comment).unwrap_or(line.len())].trim_end()
}

/// Words without their quotes, and operators. Any redirection of output is `>`.
fn split(text: &str) -> Vec<String> {
    let (mut words, mut word, mut quote, mut depth) = (Vec::new(), String::new(), None, 0_u32);
    let mut letters = text.chars().peekable();
    while let Some(c) = letters.next() {
        match (quote, c) {
            (None | Some('"'), '\\') => word.push(letters.next_if(|next| matches!(next, '"' | '\'')).unwrap_or(c)),
            (None, '"' | '\'') => quote = Some(c),
            (Some(open), _) if open == c => quote = None,
            // `$(…)` is one word, whatever it holds.
            (None, _) if depth > 0 || (c == '(' && word.ends_with('$')) => {
                depth = depth + u32::from(c == '(') - u32::from(c == ')');
                word.push(c);
            }
            (None, '#') if word.is_empty() => break,
            // A comment in backticks may stand between continued lines.
            (None, '`') if letters.peek() == Some(&'#') => drop(letters.find(|next| *next == '`')),
            // A placeholder such as `<model>` redirects nothing.
            (None, '>') if word.contains('<') => word.push(c),
            (None, '&') if letters.peek() == Some(&'>') => {}
            (None, '>') => {
                while letters.next_if(|next| matches!(next, '>' | '&')).is_some() {}
                let before = std::mem::take(&mut word);
                words.extend([if before == "1" || before == "2" { String::new() } else { before }, c.into()]);
            }
            (None, ';' | '|' | '&') => words.extend([std::mem::take(&mut word), c.into()]),
            (None, _) if c.is_whitespace() => words.push(std::mem::take(&mut word)),
            _ => word.push(c),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty() && word != "\\");
    words
}

/// A word that a variable stands for has no place of its own, and the next flag takes up the trail again.
fn locate(words: Vec<String>, written: &str, line: Span) -> Vec<Word> {
    let (mut cursor, offset) = (0, line.start as usize);
    let place = |value: String| {
        let rest = written.get(cursor..).unwrap_or_default();
        let start = rest.find(&value).filter(|gap| value.starts_with("--") || !rest[..*gap].contains('$'));
        let span = start.map_or(line, |gap| {
            cursor += gap + value.len();
            Span::new(line.file, offset + cursor - value.len()..offset + cursor)
        });
        Found { value, span }
    };
    words.into_iter().map(place).collect()
}
