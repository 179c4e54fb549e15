//! # empty-tensor
//!
//! A checkpoint has a tensor's name but none of its values.
//!
//! Under ZeRO-3 a parameter has shape `[0]` between uses, and its values are spread over all the ranks in flat
//! partitions. A save that does not gather them writes the right names with no data, and does not fail. Small
//! parameters stay whole, so a file can be only partly empty.
//!
//! ```python
//! if accelerator.is_main_process:
//!     model.save_pretrained("adapter")
//! ```
//!
//! Gather on every rank, then save on one:
//!
//! ```python
//! trained = [p for p in model.parameters() if p.requires_grad]
//! with deepspeed.zero.GatheredParameters(trained):
//!     if accelerator.is_main_process:
//!         model.save_pretrained("adapter")
//! ```
//!
//! Nothing can restore the values from this file. If DeepSpeed's own `global_step` folder is still
//! there, its `zero_to_fp32.py` rebuilds them from the partitions.

use super::judge::misfit::{Fault, Misfit};
use super::{has_shape, in_all, select};
use crate::finding::{Code, Finding};

pub(super) fn find(file: &str, misfits: &[Misfit]) -> Option<Finding> {
    let (first, (), names) = select(misfits, |fault| (fault == Fault::Empty).then_some(()))?;
    let message = format!("{}, so it was saved without its values{}", has_shape(file, first), in_all(&names, "empty"));
    let finding = Finding::error(Code::EMPTY_TENSOR, message)
        .about(names)
        .help(
            "the values were never gathered from the ranks, so this file cannot be repaired; if DeepSpeed's \
             `global_step` folder was kept, run its `zero_to_fp32.py`",
        )
        .help(
            "next time, set `stage3_gather_16bit_weights_on_model_save` and call `trainer.save_model()` on every \
             rank, or save inside `deepspeed.zero.GatheredParameters`",
        );
    Some(finding)
}

pub(super) fn no_tensors(file: &str) -> Finding {
    Finding::error(Code::EMPTY_TENSOR, format!("{file} holds no tensors at all: an empty state dict was saved")).help(
        "PEFT picks the adapter's tensors by their names in memory, so give `save_pretrained` the model's whole, \
         gathered `state_dict()` or none, and do not replace `model.state_dict`",
    )
}
