//! Share links: a workspace in the URL's fragment, as `v1.` and its deflated JSON in base64url.

mod trim;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use miniz_oxide::deflate::compress_to_vec_zlib;
use miniz_oxide::inflate::{TINFLStatus, decompress_to_vec_zlib_with_limit};
use serde::{Deserialize, Serialize};

use super::stored;
use super::workspace::{Document, Workspace};
use crate::error::{Error, Result};
use crate::limits::SHARE_LINK;
use crate::report::secrets::redact;

/// A link, and all that the user should know of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Link {
    pub fragment: String,
    /// Exactly what it holds.
    pub workspace: Workspace,
    pub lines_left_out: usize,
    pub checkpoints_left_out: usize,
    /// Whether a secret was blanked in a line that had to stay.
    pub redacted: bool,
    /// Whether it gives the verdict that the user sees.
    pub faithful: bool,
}

/// A link with no secrets in it. With `trimmed`, it also lacks whatever the verdict does not need.
pub(super) fn make(original: &Workspace, trimmed: bool) -> Result<Link> {
    let mut shared = original.clone();
    shared.files.retain(|file| file.text().is_some());
    let checkpoints_left_out = original.files.len() - shared.files.len();
    if trimmed {
        shared = trim::trim(shared);
    }
    let workspace = without_secrets(&shared);
    let json = stored::write(&workspace);
    SHARE_LINK.check(json.len() as u64, "the plan")?;
    Ok(Link {
        fragment: format!("v1.{}", URL_SAFE_NO_PAD.encode(compress_to_vec_zlib(json.as_bytes(), 9))),
        lines_left_out: lines(original).saturating_sub(lines(&workspace)),
        checkpoints_left_out,
        redacted: workspace != shared,
        faithful: workspace == *original || trim::outcome(&workspace) == trim::outcome(original),
        workspace,
    })
}

/// The workspace in a fragment, or `None` for a fragment that is no share link.
pub(super) fn open(fragment: &str) -> Option<Result<Workspace>> {
    let rest = fragment.trim_start_matches('#').strip_prefix('v')?;
    let (version, data) = rest.split_once('.').unwrap_or((rest, ""));
    Some(stored::check_version(version.parse().ok()?).and_then(|()| unpack(data)))
}

fn unpack(data: &str) -> Result<Workspace> {
    let damaged = || Error::new("it is damaged or cut short");
    let deflated = URL_SAFE_NO_PAD.decode(data).map_err(|_| damaged())?;
    let json = decompress_to_vec_zlib_with_limit(&deflated, SHARE_LINK.most as usize).map_err(|error| {
        if error.status == TINFLStatus::HasMoreOutput { Error::past(&SHARE_LINK, "its content") } else { damaged() }
    })?;
    stored::read(std::str::from_utf8(&json).map_err(|_| damaged())?)
}

fn without_secrets(workspace: &Workspace) -> Workspace {
    let file = |file: &Document| Some(Document::new(redact(&file.name), &redact(file.text()?)));
    Workspace {
        files: workspace.files.iter().filter_map(file).collect(),
        options: workspace.options.iter().map(|(name, value)| (name.clone(), redact(value))).collect(),
        ..Workspace::default()
    }
}

fn lines(workspace: &Workspace) -> usize {
    let texts = workspace.files.iter().filter_map(Document::text);
    texts.flat_map(|text| text.lines()).filter(|line| !line.trim().is_empty()).count()
}
