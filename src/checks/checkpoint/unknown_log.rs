//! # unknown-log
//!
//! The input is an error log, but shardlens does not know the error.
//!
//! The run failed, so shardlens does not report it as clean. The cause may have nothing to do with sharding, or the log
//! may show only a launcher's summary of it:
//!
//! ```text
//! torch.distributed.elastic.multiprocessing.errors.ChildFailedError: train.py FAILED
//! ```
//!
//! Paste the whole output. The first rank to fail prints the real error further up:
//!
//! ```text
//! [rank3]: RuntimeError: shape '[1, 512, -1, 128]' is invalid for input of size 32768
//! ```
//!
//! A script or config given together with the log is checked as usual. An unknown error among the saved outputs of a
//! notebook is only a warning, since the cell may have changed after it ran.

use crate::finding::{Code, Finding};
use crate::source::Span;
use crate::words;

const UNKNOWN_LOG: Code = Code("unknown-log");

/// Where to look after a failure that does not tell its cause.
const HINTS: [(&[&str], &str); 3] = [
    (
        &["mat1 and mat2 shapes"],
        "nothing here shows tensor parallelism; under a `tp_plan`, look for a `colwise` layer that is not followed \
         by a `rowwise` one",
    ),
    (
        &["Killed", "killed", "SIGKILL", ": -9", "= -9", "more memory than"],
        "the system most often kills a process for lack of host memory, as when every rank loads the whole model",
    ),
    (
        &["collective operation timeout"],
        "one rank timed out waiting for the others: look for a save or a gather that only one rank makes, or for \
         experts under ZeRO-3 that are not in a leaf module",
    ),
];

/// `error` is the line that seems to say what failed, if there is one.
pub(crate) fn finding(error: Option<&str>, span: Span) -> Finding {
    let message = match error {
        Some(error) => format!("shardlens does not know the cause of this error: {}", words::code(error)),
        None => "the cause of this failure is unknown: the log ends before its error message".to_owned(),
    };
    let hint = HINTS.iter().find(|(signs, _)| signs.iter().any(|sign| error.is_some_and(|error| error.contains(sign))));
    Finding { help: Vec::from_iter(hint.map(|(_, hint)| (*hint).into())), ..Finding::error(UNKNOWN_LOG, message) }
        .at(span)
        .help("paste the whole log, since the first rank to fail has the cause; give the script and configs too")
}
