//! Writes to the terminal. A reader that has gone away is no failure.

use std::io::{self, IsTerminal, Write};

use clap::builder::styling::Style;

use crate::error::{Error, Result};
use crate::report::escape;
use crate::report::terminal::{RED, paint, paragraph};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
    Html,
    Markdown,
    /// One line for each finding (check only)
    Concise,
    /// Annotations for GitHub Actions (check only)
    Github,
    /// SARIF 2.1.0, for code scanning (check only)
    Sarif,
    /// What the Python package shows in a notebook's output
    #[value(hide = true)]
    Notebook,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stream {
    Output,
    Errors,
}

/// The columns to wrap to: `$COLUMNS`, or else the terminal's, or else what suits a log.
pub(super) fn width() -> usize {
    const OF_LOG: usize = 100;
    let given = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok()).filter(|columns| *columns > 0);
    let of_terminal = || terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| usize::from(width.0));
    given.or_else(of_terminal).unwrap_or(OF_LOG)
}

/// Writes to standard output, byte for byte.
pub(crate) fn print(content: &(impl AsRef<[u8]> + ?Sized)) -> Result<()> {
    write(Stream::Output, content)
}

pub(super) fn write(stream: Stream, content: impl AsRef<[u8]>) -> Result<()> {
    let send = |mut target: Box<dyn Write>| target.write_all(content.as_ref()).and_then(|()| target.flush());
    let outcome = match stream {
        Stream::Output => send(Box::new(io::stdout().lock())),
        Stream::Errors => send(Box::new(io::stderr().lock())),
    };
    match outcome {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::new(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes text with colour codes, which only a terminal gets. `NO_COLOR` and `CLICOLOR_FORCE` overrule that.
pub(super) fn write_styled(stream: Stream, text: &str) -> Result<()> {
    let choice = match stream {
        Stream::Output => anstream::stdout().current_choice(),
        Stream::Errors => anstream::stderr().current_choice(),
    };
    match choice {
        anstream::ColorChoice::AlwaysAnsi => write(stream, text),
        _ => write(stream, anstream::adapter::strip_str(text).collect::<String>()),
    }
}

/// Writes a line to standard error, with its control codes made visible.
pub(crate) fn inform(message: &str) {
    // A program that reads it wants each message on its line.
    let text = match io::stderr().is_terminal() {
        true => message.lines().map(|line| paragraph(Style::new(), line, width())).collect(),
        false => format!("{}\n", escape::lines(message)),
    };
    // There is nowhere left to report a failure to.
    let _ = write(Stream::Errors, text);
}

/// Says why the command could not do its job.
pub(super) fn refuse(error: &Error) {
    let _ = write_styled(Stream::Errors, &format!("{}: {}\n", paint(RED, "error"), escape::lines(&error.to_string())));
}
