//! `shardlens explain`

use super::Status;
use super::output::{self, Stream};
use crate::checks::{MANUAL, summary};
use crate::error::Result;
use crate::finding::Code;
use crate::report::terminal::{BOLD, paint};

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    /// A finding's code, as in rank-mismatch; without one, all are listed
    code: Option<String>,
}

pub(super) fn run(arguments: &Arguments) -> Result<Status> {
    let text = match &arguments.code {
        Some(code) => {
            let (code, page) = look_up(code)?;
            format!("{}\n\n{}", paint(BOLD, code), indent_examples(page))
        }
        None => index(),
    };
    output::write_styled(Stream::Output, &text)?;
    Ok(Status::Passed)
}

/// The code as the manual spells it, and its page.
pub(super) fn look_up(code: &str) -> Result<(&'static str, &'static str)> {
    let Code(code) = Code::parse(code)?;
    Ok((code, MANUAL.iter().find(|(known, _)| *known == code).map_or("", |(_, page)| page)))
}

fn index() -> String {
    let width = MANUAL.iter().map(|(code, _)| code.len()).max().unwrap_or(0);
    MANUAL
        .iter()
        .map(|(code, page)| format!("{}  {}\n", paint(BOLD, &format!("{code:width$}")), summary(page)))
        .collect()
}

/// Sets examples off by indentation instead of fences.
fn indent_examples(page: &str) -> String {
    let (mut text, mut in_example) = (String::new(), false);
    for line in page.lines() {
        if line.starts_with("```") {
            in_example = !in_example;
        } else {
            text.extend([if in_example && !line.is_empty() { "    " } else { "" }, line, "\n"]);
        }
    }
    text
}
