//! Writes to the terminal. A reader that has gone away is no failure.

use std::io::{self, Write};

use clap::builder::styling::AnsiColor;

use crate::error::{Error, Result};
use crate::report::escape;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
    Html,
    Markdown,
}

/// Writes to standard output, byte for byte.
pub(crate) fn print(content: &(impl AsRef<[u8]> + ?Sized)) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(content.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::new(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes a line to standard error, with its control codes made visible.
pub(crate) fn inform(message: &str) {
    // There is nowhere left to report a failure to.
    let _ = writeln!(io::stderr(), "{}", escape::lines(message));
}

/// Says why the command could not do its job.
pub(super) fn refuse(error: &Error) {
    let red = AnsiColor::BrightRed.on_default().bold();
    let _ = writeln!(anstream::stderr(), "{red}error{red:#}: {}", escape::lines(&error.to_string()));
}
