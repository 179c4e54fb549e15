//! A text as the editor addresses it: by a URI, and by lines and characters.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gen_lsp_types::{Location, Position, Range, Uri};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// What a position's `character` counts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Encoding {
    Utf8,
    Utf16,
}

impl Encoding {
    fn width(self, c: char) -> usize {
        if self == Self::Utf8 { c.len_utf8() } else { c.len_utf16() }
    }
}

pub(super) struct Text {
    pub uri: Uri,
    /// `None` for a file that is not open.
    pub version: Option<i32>,
    pub text: Arc<str>,
    encoding: Encoding,
    line_starts: OnceCell<Vec<usize>>,
}

impl Text {
    pub fn new(uri: Uri, version: Option<i32>, text: impl Into<Arc<str>>, encoding: Encoding) -> Self {
        Self { uri, version, text: text.into(), encoding, line_starts: OnceCell::new() }
    }

    /// In the protocol, a lone carriage return ends a line too.
    fn line_starts(&self) -> &[usize] {
        self.line_starts.get_or_init(|| {
            let ends = memchr::memchr2_iter(b'\n', b'\r', self.text.as_bytes());
            [0].into_iter().chain(ends.filter(|at| !self.text[*at..].starts_with("\r\n")).map(|at| at + 1)).collect()
        })
    }

    /// Where the line that holds an offset ends, before its line break.
    pub fn line_end(&self, offset: usize) -> usize {
        let offset = self.text.floor_char_boundary(offset);
        self.text[offset..].find(['\r', '\n']).map_or(self.text.len(), |length| offset + length)
    }

    pub fn position(&self, offset: usize) -> Position {
        let (starts, offset) = (self.line_starts(), self.text.floor_char_boundary(offset));
        let line = starts.partition_point(|start| *start <= offset) - 1;
        let character: usize = self.text[starts[line]..offset].chars().map(|c| self.encoding.width(c)).sum();
        Position { line: line as u32, character: character as u32 }
    }

    /// A position past the end of its line, or of the text, means that end.
    pub fn offset(&self, position: Position) -> usize {
        let Some(&start) = self.line_starts().get(position.line as usize) else { return self.text.len() };
        let (line, mut counted) = (&self.text[start..self.line_end(start)], 0);
        let is_past = |c| {
            counted += self.encoding.width(c);
            counted > position.character as usize
        };
        start + line.find(is_past).unwrap_or(line.len())
    }

    pub fn locate(&self, range: std::ops::Range<usize>) -> Location {
        Location {
            uri: self.uri.clone(),
            range: Range { start: self.position(range.start), end: self.position(range.end) },
        }
    }
}

/// The path of a `file:` URI.
pub(super) fn path_of(uri: &Uri) -> Option<PathBuf> {
    let rest = percent_decode_str(uri.0.strip_prefix("file:")?).decode_utf8().ok()?;
    let local = ["//localhost/", "///"].iter().find_map(|host| rest.starts_with(host).then(|| &rest[host.len() - 1..]));
    let path = local.unwrap_or(&rest);
    let has_drive = cfg!(windows) && path.as_bytes().get(2) == Some(&b':');
    Some(path.strip_prefix('/').filter(|_| has_drive).unwrap_or(path).into())
}

pub(super) fn uri_of(path: &Path) -> Uri {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let path = path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
    Uri(format!("file:///{}", utf8_percent_encode(path.trim_start_matches('/'), ESCAPED)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_count_the_agreed_units_under_every_line_ending() {
        let source = "a\r\né🙂b\rc\n";
        for (encoding, character) in [(Encoding::Utf8, 6), (Encoding::Utf16, 3)] {
            let text = Text::new("untitled:1".into(), None, source, encoding);
            for (letter, position) in
                [('b', Position { line: 1, character }), ('c', Position { line: 2, character: 0 })]
            {
                let offset = source.find(letter).unwrap();
                assert_eq!((text.position(offset), text.offset(position)), (position, offset));
            }
            assert_eq!(text.offset(Position { line: 0, character: 9 }), 1);
            assert_eq!(text.offset(Position { line: 9, character: 0 }), source.len());
        }
    }

    #[test]
    #[cfg(unix)]
    fn a_path_survives_its_uri() {
        let path = Path::new("/my runs/é #1/100%.py");
        assert_eq!(uri_of(path).0, "file:///my%20runs/%C3%A9%20%231/100%25.py");
        assert_eq!(path_of(&uri_of(path)).as_deref(), Some(path));
        assert_eq!(path_of(&"file://localhost/é.py".into()), Some("/é.py".into()));
        assert_eq!(path_of(&"untitled:Untitled-1".into()), None);
    }
}
