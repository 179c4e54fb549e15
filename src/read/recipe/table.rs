//! A trainer as data. `docs/contributing/trainers.md` describes the rows of the files in `tables/`.

use std::sync::LazyLock;

use crate::maps::HashSet;
use crate::versions::Library;

const TRAINING: &str = include_str!("tables/training.recipe");

/// Each trainer's name, its package, and its rows. A file is taken for the first whose keys it has.
const SOURCES: [(&str, Library, [&str; 2]); 5] = [
    ("Axolotl", Library::Axolotl, ["", include_str!("tables/axolotl.recipe")]),
    ("ms-swift", Library::Swift, [TRAINING, include_str!("tables/swift.recipe")]),
    ("LLaMA-Factory", Library::LlamaFactory, [TRAINING, include_str!("tables/llamafactory.recipe")]),
    ("TRL", Library::Trl, [TRAINING, include_str!("tables/trl.recipe")]),
    ("vLLM", Library::Vllm, ["", include_str!("tables/vllm.recipe")]),
];

pub(super) static TABLES: LazyLock<[Table; 5]> = LazyLock::new(|| SOURCES.map(Table::parse));

/// `KIND WORDS… if CONDITION | TEXT | TEXT…`
pub(super) struct Row {
    pub kind: &'static str,
    pub words: Vec<&'static str>,
    pub condition: &'static str,
    texts: Vec<&'static str>,
}

pub(super) struct Table {
    pub name: &'static str,
    pub library: Library,
    pub rows: Vec<Row>,
    /// Every key that a row speaks of.
    pub keys: HashSet<&'static str>,
    /// The starts of whole groups of harmless keys.
    prefixes: Vec<&'static str>,
    /// The name of each memory remedy, and its changes to the keys.
    pub remedies: Vec<(&'static str, String)>,
}

/// One test of a condition: `key`, `!key`, `?key`, `key=a,b`, `key>n` or `key~part`.
pub(super) struct Term {
    pub is_negated: bool,
    pub key: &'static str,
    pub operator: char,
    pub operand: &'static str,
}

impl Term {
    pub fn parse(text: &'static str) -> Self {
        let plain = text.trim_start_matches('!');
        let (key, rest) = plain.split_at(plain.find(['=', '>', '~']).unwrap_or(plain.len()));
        let operator = if key.starts_with('?') { '?' } else { rest.chars().next().unwrap_or(' ') };
        let (key, operand) = (key.trim_start_matches('?'), rest.get(1..).unwrap_or_default());
        Self { is_negated: plain != text, key, operator, operand }
    }

    /// Those of a condition, whether they are joined by blanks or by bars.
    pub fn all(condition: &'static str) -> impl Iterator<Item = Self> {
        condition.split([' ', '\n', '|']).filter(|term| !term.is_empty()).map(Self::parse)
    }
}

impl Row {
    fn parse(text: &'static str) -> Option<Self> {
        let mut columns = text.split(" |");
        let head = columns.next()?;
        let (head, condition) = head.split_once(" if ").unwrap_or((head, ""));
        let mut words = head.split_whitespace();
        let kind = words.next().filter(|kind| *kind != "#")?;
        Some(Self { kind, words: words.collect(), condition, texts: columns.map(str::trim).collect() })
    }

    pub fn word(&self, index: usize) -> &'static str {
        self.words.get(index).copied().unwrap_or_default()
    }

    pub fn text(&self, index: usize) -> &'static str {
        self.texts.get(index).copied().unwrap_or_default()
    }

    /// The words that are keys.
    fn keys(&self) -> &[&'static str] {
        let range = match self.kind {
            "harmless" | "pass" | "launch" | "alias" => 0..self.words.len(),
            "default" | "choices" | "known" => 0..1,
            "set" | "gap" => 1..self.words.len(),
            _ => 0..0,
        };
        self.words.get(range).unwrap_or_default()
    }
}

impl Table {
    fn parse((name, library, texts): (&'static str, Library, [&'static str; 2])) -> Self {
        let mut rows = Vec::new();
        for text in texts {
            // A row goes on in the lines that are indented.
            let mut start = 0;
            for (end, _) in text.match_indices('\n').filter(|(at, _)| !text[at + 1..].starts_with(' ')) {
                rows.extend(Row::parse(&text[start..end]));
                start = end + 1;
            }
        }
        let (mut keys, mut prefixes, mut remedies) = (HashSet::default(), Vec::new(), Vec::new());
        for row in &rows {
            let words = row.keys().iter().map(|word| Term::parse(word.trim_start_matches(['*', '+', '~'])));
            for term in words.chain(Term::all(row.condition)) {
                let key = term.key.split('.').next().unwrap_or_default();
                match key.strip_suffix('*') {
                    Some(prefix) => prefixes.push(prefix),
                    None => keys.extend(key.starts_with(char::is_alphabetic).then_some(key)),
                }
                keys.extend((term.operator == '>' && term.operand.contains('_')).then_some(term.operand));
            }
            remedies.extend((row.kind == "remedy").then(|| (row.word(0), row.words[1..].join(" "))));
        }
        Self { name, library, rows, keys, prefixes, remedies }
    }

    pub fn rows(&self, kind: &'static str) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(move |row| row.kind == kind)
    }

    pub fn knows(&self, key: &str) -> bool {
        self.keys.contains(key) || self.prefixes.iter().any(|prefix| key.starts_with(prefix))
    }

    /// The table of a program, or of a script by the end of its path.
    pub fn of_command(command: &str) -> Option<&'static Self> {
        let is_it = |name: &&str| command.strip_suffix(name).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'));
        TABLES.iter().find(|table| table.rows("command").flat_map(|row| &row.words).any(is_it))
    }
}
