//! Share links: a workspace in the URL's fragment, as `v1.` and its deflated JSON in base64url.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use miniz_oxide::deflate::compress_to_vec_zlib;
use miniz_oxide::inflate::{TINFLStatus, decompress_to_vec_zlib_with_limit};
use serde::{Deserialize, Serialize};

use super::answers::Session;
use super::workspace::{Document, Workspace};
use super::{notebook, stored};
use crate::error::{Error, Result};
use crate::limits::SHARE_LINK;
use crate::report::privacy::{self, BLANK, Verdict};
use crate::report::secrets::redact;
use crate::{Options, Report};

/// A link, and all that the user should know of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Link {
    pub fragment: String,
    /// Exactly what it holds.
    pub workspace: Workspace,
    pub lines_left_out: usize,
    pub checkpoints_left_out: usize,
    /// Whether a string or a secret was blanked in a line that had to stay.
    pub redacted: bool,
    /// Whether it gives the verdict that the user sees.
    pub faithful: bool,
}

/// A link with no secrets in it. With `trimmed`, it also lacks whatever the verdict does not need.
pub(super) fn make(original: &Workspace, trimmed: bool) -> Result<Link> {
    let parts = Parts::new(original);
    let texts = if trimmed {
        privacy::reduce(parts.texts.clone(), &|texts| analyse(parts.assemble(texts)), &js_sys::Date::now)
    } else {
        parts.texts.iter().map(|text| redact(text)).collect()
    };
    let workspace = parts.assemble(&texts);
    let json = stored::write(&workspace);
    SHARE_LINK.check(json.len() as u64, "the plan")?;
    let verdict = |workspace: &Workspace| Verdict::of(analyse(workspace.clone()).as_ref());
    Ok(Link {
        fragment: format!("v1.{}", URL_SAFE_NO_PAD.encode(compress_to_vec_zlib(json.as_bytes(), 9))),
        lines_left_out: lines(original).saturating_sub(lines(&workspace)),
        checkpoints_left_out: original.files.len() - parts.files.len(),
        redacted: json.contains(BLANK),
        faithful: workspace == *original || verdict(original).survives_in(&verdict(&workspace)),
        workspace,
    })
}

fn analyse(workspace: Workspace) -> Result<Report> {
    Session::new(workspace).map(|session| session.report)
}

/// A workspace taken apart. A link is built anew from these, so nothing else that a document holds can reach it.
struct Parts<'a> {
    /// Each text file's name, and the line above each of its cells, which is empty for the first.
    files: Vec<(String, Vec<&'a str>)>,
    /// All but the values of environment variables and arguments.
    options: Vec<(&'a str, String)>,
    /// The cells of each file in turn, and then those values.
    texts: Vec<String>,
}

impl<'a> Parts<'a> {
    fn new(workspace: &'a Workspace) -> Self {
        let (mut files, mut texts) = (Vec::new(), Vec::new());
        for (name, text) in workspace.files.iter().filter_map(|file| Some((&file.name, file.text()?))) {
            let (mut markers, mut cell) = (vec![""], String::new());
            for line in text.split_inclusive('\n') {
                if notebook::is_marker(line) {
                    markers.push(line);
                    texts.push(std::mem::take(&mut cell));
                } else {
                    cell += line;
                }
            }
            texts.push(cell);
            files.push((redact(name), markers));
        }
        // No verdict rests on a value that its field refuses.
        let settings = workspace.settings().filter(|(name, value)| Options::default().set(name, value).is_ok());
        let (values, options): (Vec<_>, Vec<_>) = settings.partition(|(name, _)| *name == "value");
        texts.extend(values.into_iter().map(|(_, value)| value.to_owned()));
        Self { files, options: options.into_iter().map(|(name, value)| (name, redact(value))).collect(), texts }
    }

    /// The workspace with other texts. The cells, files and values that have none are left out.
    fn assemble(&self, texts: &[String]) -> Workspace {
        let (mut workspace, mut texts) = (Workspace::default(), texts.iter());
        for (name, markers) in &self.files {
            let cells = markers.iter().zip(&mut texts).filter(|(_, cell)| !cell.trim().is_empty());
            let text: String = cells.flat_map(|(marker, cell)| [*marker, cell]).collect();
            workspace.files.extend((!text.is_empty()).then(|| Document::new(name, &text)));
        }
        self.options.iter().for_each(|(name, value)| workspace.set_option(name, value));
        let values: Vec<_> = texts.map(|value| value.trim()).filter(|value| !value.is_empty()).collect();
        workspace.set_option("value", &values.join(";"));
        workspace
    }
}

/// The workspace in a fragment, or `None` for a fragment that is no share link.
pub(super) fn open(fragment: &str) -> Option<Result<Workspace>> {
    let rest = fragment.trim_start_matches('#').strip_prefix('v')?;
    let (version, data) = rest.split_once('.').unwrap_or((rest, ""));
    Some(stored::check_version(version.parse().ok()?).and_then(|()| unpack(data)))
}

fn unpack(data: &str) -> Result<Workspace> {
    let damaged = || Error::new("it is damaged or cut short");
    // Mail and chat programs take the stop or the bracket after a link for a part of it.
    let data = data.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c)).next().unwrap_or_default();
    let deflated = URL_SAFE_NO_PAD.decode(data).map_err(|_| damaged())?;
    let json = decompress_to_vec_zlib_with_limit(&deflated, SHARE_LINK.most as usize).map_err(|error| {
        if error.status == TINFLStatus::HasMoreOutput { Error::past(&SHARE_LINK, "its content") } else { damaged() }
    })?;
    stored::read(std::str::from_utf8(&json).map_err(|_| damaged())?)
}

fn lines(workspace: &Workspace) -> usize {
    let texts = workspace.files.iter().filter_map(Document::text);
    texts.flat_map(|text| text.lines()).filter(|line| !line.trim().is_empty()).count()
}
