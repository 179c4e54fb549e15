//! # resized-vocabulary
//!
//! A checkpoint's embeddings have a different number of tokens from the model's.
//!
//! Adding tokens before training makes PEFT save the embedding and the head with the adapter. The file is complete, but
//! it loads only into a model that was resized in the same way:
//!
//! ```python
//! model = PeftModel.from_pretrained(base, "adapter")
//! ```
//!
//! ```python
//! base.resize_token_embeddings(len(tokenizer))
//! model = PeftModel.from_pretrained(base, "adapter")
//! ```
//!
//! It is a warning for a file, and an error for a log that shows the load failing.

use super::judge::misfit::{Fault, Misfit};
use super::{has_shape, select};
use crate::finding::{Code, Finding};

const RESIZED_VOCABULARY: Code = Code("resized-vocabulary");

pub(super) fn find(file: &str, misfits: &[Misfit]) -> Option<Finding> {
    let sizes = |fault| if let Fault::Vocabulary { found, expected } = fault { Some((found, expected)) } else { None };
    let (first, (found, expected), names) = select(misfits, sizes)?;
    let message = format!("{}: the vocabulary was resized from {expected} to {found} tokens", has_shape(file, first));
    let help = format!("call `resize_token_embeddings({found})` on the base model before loading");
    Some(Finding::warning(RESIZED_VOCABULARY, message).about(names).help(help))
}
