//! Where an element's own text meets that of the elements which it continues. The engine sees the two as one.

use std::rc::Rc;

use super::Session;
use super::fixes::Texts;
use crate::Report;
use crate::basis::Gap;
use crate::checks::UNFINISHED;
use crate::finding::{Code, Finding};
use crate::source::Span;
use crate::web::workspace::Workspace;

/// Which element reports a finding.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(in crate::web) enum Owner {
    This,
    /// It has the finding too.
    Earlier,
    /// The finding only says that the text is not finished.
    Later,
}

/// A finding's code, the name and the offset of its place, and what it is about. A gap has no code.
type Said = (Option<Code>, Option<(String, u32)>, String);

/// For a workspace that stands alone, all the text is its own and so is every finding.
#[derive(Default)]
pub(super) struct Seam {
    /// One for each of the joined files, or none at all.
    files: Vec<File>,
    /// What the earlier elements report without this one.
    said: Vec<Said>,
    is_continued: bool,
}

struct File {
    /// Its index among the element's own files, if the element adds to it.
    own: Option<usize>,
    /// What the earlier elements put into it.
    head: String,
    /// The offset in that at which each of them starts.
    starts: Vec<usize>,
}

impl Seam {
    pub fn of(workspace: &Workspace, whole: &Workspace) -> Self {
        let is_continued = workspace.is_continued;
        let Some(earlier) = &workspace.continues else { return Self { is_continued, ..Self::default() } };
        let chain = || std::iter::successors(Some(workspace), |workspace| workspace.continues.as_deref());
        let file = |name: &String| File {
            own: workspace.files.iter().position(|own| own.name == *name),
            head: workspace.head(name),
            starts: chain().map(|workspace| workspace.head(name).len()).collect(),
        };
        let mut said = Vec::new();
        if let Ok(Session { report, .. }) = &Session::alone(earlier.whole()) {
            said.extend(report.all_findings().map(|finding| of_finding(report, finding)));
            said.extend(report.unchecked.iter().map(|gap| of_gap(report, gap)));
        }
        Self { files: whole.files.iter().map(|it| file(&it.name)).collect(), said, is_continued }
    }

    /// A syntax error is said wherever it keeps a text from being read.
    pub fn owner(&self, report: &Report, finding: &Finding) -> Owner {
        match finding.code {
            code if UNFINISHED.contains(&code) && self.is_continued => Owner::Later,
            code if UNFINISHED.contains(&code) || code == Code::SYNTAX_ERROR || self.said.is_empty() => Owner::This,
            _ if self.said.contains(&of_finding(report, finding)) => Owner::Earlier,
            _ => Owner::This,
        }
    }

    pub fn has_said(&self, report: &Report, gap: &Gap) -> bool {
        self.said.contains(&of_gap(report, gap))
    }

    /// An offset of a joined file as one of the element's own files, if it lies there.
    pub fn own_place(&self, file: usize, offset: usize) -> Option<(usize, usize)> {
        let Some(File { own, head, .. }) = self.files.get(file) else { return Some((file, offset)) };
        own.zip(offset.checked_sub(head.len()))
    }

    /// How many lines of a joined file come before the element that holds this offset.
    pub fn lines_before(&self, file: usize, offset: usize) -> usize {
        let Some(File { head, starts, .. }) = self.files.get(file) else { return 0 };
        head[..starts.iter().copied().filter(|start| *start <= offset).max().unwrap_or(0)].matches('\n').count()
    }

    /// New texts of joined files as the element's own, unless they change what belongs to an earlier one.
    pub fn own_texts(&self, texts: &Texts) -> Option<Texts> {
        let own = |(file, text): &(usize, Rc<str>)| match self.files.get(*file) {
            Some(File { own, head, .. }) => Some(((*own)?, text.strip_prefix(head)?.into())),
            None => Some((*file, text.clone())),
        };
        texts.iter().map(own).collect()
    }
}

fn of_finding(report: &Report, finding: &Finding) -> Said {
    (Some(finding.code), place(report, finding.span), finding.variables.first().unwrap_or(&finding.message).clone())
}

fn of_gap(report: &Report, gap: &Gap) -> Said {
    (None, place(report, gap.span), gap.what.clone())
}

fn place(report: &Report, span: Option<Span>) -> Option<(String, u32)> {
    Some((span?.source(&report.sources)?.name.clone(), span?.start))
}
