//! One analysis, and the way from its spans to the editor's documents.

use std::cell::OnceCell;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use gen_lsp_types::{Location, TextEdit};

use super::documents::Documents;
use super::text::{self, Text};
use crate::advice::fixes;
use crate::cli::blocks::{self, Code, Sieve};
use crate::finding::{Edit, Finding, Fix};
use crate::source::{Source, Span};
use crate::{Input, Options, Report};

/// Where one of the sources stands in the editor.
enum Home {
    /// It is a model's config from a cache, or a checkpoint.
    Nowhere,
    /// The number is the length of a byte-order mark, which an editor may keep and a source does not.
    File(Rc<Text>, usize),
    /// An open notebook, with the text of each cell.
    Cells(Vec<Option<Rc<Text>>>),
    /// A notebook of which the editor shows at most the JSON.
    Json(Rc<Text>),
    Block(Rc<Text>, Code),
}

impl Home {
    fn of(input: &Input, source: &Source, documents: &Documents) -> Self {
        let path = Path::new(&input.name);
        let open = documents.at(path);
        if let Some(cells) = open.and_then(|(_, file)| file.cells.as_ref()) {
            return Self::Cells(cells.iter().map(|cell| documents.texts.get(&cell.document).cloned()).collect());
        }
        let on_disk = || {
            let text = input.text().ok().filter(|_| input.is_given)?;
            Some(Rc::new(Text::new(text::uri_of(path), None, text, documents.encoding)))
        };
        match open.and_then(|(uri, _)| documents.texts.get(uri).cloned()).or_else(on_disk) {
            None => Self::Nowhere,
            Some(text) if !source.cells.is_empty() => Self::Json(text),
            Some(text) => Self::File(text.clone(), mark(&text)),
        }
    }
}

/// The length of the text's byte-order mark.
pub(super) fn mark(text: &Text) -> usize {
    text.text.len() - text.text.strip_prefix('\u{feff}').unwrap_or(&text.text).len()
}

pub(super) struct Unit {
    pub inputs: Vec<Input>,
    pub options: Options,
    /// As the engine gave it.
    pub analysis: Report,
    /// What of it is shown.
    pub report: Report,
    /// Whether the user is in the middle of a statement.
    pub is_half_typed: bool,
    /// A marked block's marker.
    pub marker: Option<Location>,
    homes: Vec<Home>,
    /// The findings with their fixes, which take further analyses and so wait until the editor asks.
    fixed: OnceCell<Vec<Finding>>,
}

impl Unit {
    pub fn new(inputs: Vec<Input>, options: Options, analysis: Report, sieve: &Sieve, documents: &Documents) -> Self {
        let homes =
            inputs.iter().zip(&analysis.sources).map(|(input, source)| Home::of(input, source, documents)).collect();
        let (report, fixed) = (sieve.apply(analysis.clone()), OnceCell::new());
        Self { inputs, options, analysis, report, is_half_typed: false, marker: None, homes, fixed }
    }

    pub fn of_block(block: blocks::Checked, page: &Rc<Text>, documents: &Documents) -> Self {
        let mut unit = Self::new(block.inputs, block.options, block.analysis, &block.sieve, documents);
        for ((home, code), source) in unit.homes.iter_mut().zip(block.files).zip(&unit.analysis.sources) {
            *home = if source.cells.is_empty() { Home::Block(page.clone(), code) } else { Home::Nowhere };
        }
        Self { marker: Some(page.locate(shifted(block.marker, mark(page)))), ..unit }
    }

    /// The text that a span lies in, and where.
    fn place(&self, span: Span) -> Option<(&Text, Range<usize>)> {
        let cell = || span.source(&self.report.sources)?.cell(span.start as usize);
        match self.homes.get(span.file as usize)? {
            Home::Nowhere => None,
            Home::File(text, mark) => Some((text, shifted(span.range(), *mark))),
            Home::Block(page, code) => Some((page, shifted(code.in_page(span.range())?, mark(page)))),
            Home::Json(text) => cell()?.json.as_ref().map(|json| (&**text, json.start..text.line_end(json.start))),
            Home::Cells(texts) => {
                let cell = cell()?;
                // A span of whole lines may take in the line break that is put after the cell.
                let within = |offset: u32| (offset as usize).min(cell.text.end) - cell.text.start;
                Some((texts.get(cell.number as usize - 1)?.as_ref()?, within(span.start)..within(span.end)))
            }
        }
    }

    pub fn locate(&self, span: Span) -> Option<Location> {
        self.place(span).map(|(text, range)| text.locate(range))
    }

    /// The same, as far as the end of its first line. An empty span reaches that far too, so that it can be seen.
    pub fn first_line(&self, span: Span) -> Option<Location> {
        let (text, range) = self.place(span)?;
        let end = text.line_end(range.start);
        Some(text.locate(range.start..if range.is_empty() { end } else { end.min(range.end) }))
    }

    /// The file that stands for the run: the first that was named, or in a folder the first that the verdict rests on.
    pub fn main_file(&self) -> u32 {
        let named = (0..).zip(&self.inputs).find(|(_, input)| !input.is_found && !input.is_model).map(|(file, _)| file);
        let used = || self.report.assumptions.iter().find_map(|known| Some(known.origin.span()?.file));
        named.or_else(used).unwrap_or(0)
    }

    /// Where to show something. What has no place in the editor goes on the marker, on the line that names the model,
    /// or on the main file's first line.
    pub fn spot(&self, span: Option<Span>) -> Option<Location> {
        let own = span.and_then(|span| if span.start == span.end { self.first_line(span) } else { self.locate(span) });
        let model = || self.report.assumptions.iter().find(|known| known.name == "model")?.origin.span();
        own.or_else(|| self.marker.clone())
            .or_else(|| self.first_line(model()?))
            .or_else(|| self.first_line(Span::new(self.main_file(), 0..0)))
    }

    /// `None` if the editor cannot make this edit.
    pub fn edit(&self, edit: &Edit) -> Option<(&Text, TextEdit)> {
        let (text, range, new_text) = match self.homes.get(edit.span.file as usize)? {
            Home::Json(_) => return None,
            Home::Block(page, code) => {
                let (range, new) = code.edit(&page.text[mark(page)..], edit.span.range(), &edit.text)?;
                (&**page, shifted(range, mark(page)), new)
            }
            _ => self.place(edit.span).map(|(text, range)| (text, range, edit.text.clone()))?,
        };
        Some((text, TextEdit { range: text.locate(range).range, new_text }))
    }

    /// The fixes that were applied and checked again.
    pub fn fixes(&self, finding: &Finding) -> &[Fix] {
        let fixed = self.fixed.get_or_init(|| {
            let mut report = self.analysis.clone();
            fixes::attach(&mut report, &self.inputs, &self.options);
            report.findings
        });
        self.analysis.findings.iter().position(|other| other == finding).map_or(&[], |index| &fixed[index].fixes)
    }
}

pub(super) fn shifted(range: Range<usize>, by: usize) -> Range<usize> {
    range.start + by..range.end + by
}
