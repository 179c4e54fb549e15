//! What vLLM refuses in a model's split or in an adapter.

use super::{Cause, fixed};
use crate::checks::checkpoint::unservable_adapter::CODE;
use crate::finding::Code;

const MERGE: &str = "merge the adapter with `merge_and_unload`, and serve the merged model";
const DIVIDE: &str = "choose a `tensor_parallel_size` that divides {0}, or add devices with `pipeline_parallel_size`";

table! {
    SERVED_HEADS = fixed(
        "ValueError: «Total number of attention heads ({}) must be divisible by tensor parallel size ({})».",
        Code::HEAD_SPLIT,
        "vLLM cannot split {0} query heads {1} ways",
        DIVIDE,
    ),
    _ = fixed(
        "«AssertionError: {} is not divisible by {}»",
        Code::INDIVISIBLE,
        "vLLM cannot split a dimension of {0} evenly among its devices",
        DIVIDE,
    )
    .only_near(&["vllm/distributed/utils.py"]),
    _ = fixed(
        "ValueError: LoRA rank {} is greater than max_lora_rank",
        CODE,
        "the adapter has a rank of {0}, which is above the server's `max_lora_rank`",
        "start the server with a `--max-lora-rank` of at least {0}",
    ),
    _ = fixed(
        "«ValueError: base_model.{} is unsupported LoRA weight»",
        CODE,
        "the adapter's file holds `base_model.{0}`, but vLLM loads only LoRA's A and B matrices",
        "if that weight was not trained, save with `save_embedding_layers=False`; if it was, merge the adapter and \
         serve the merged model",
    ),
    _ = fixed(
        "ValueError: While loading {}, «expected target modules in {} but received» {}",
        CODE,
        "the adapter targets modules for which vLLM does not support LoRA in this model",
        MERGE,
    ),
    _ = fixed(
        "ValueError: vLLM only supports modules_to_save being None",
        CODE,
        "the adapter has `modules_to_save`, and vLLM loads only LoRA factors",
        MERGE,
    ),
    _ = fixed("ValueError: vLLM does not yet support DoRA", CODE, "vLLM cannot load an adapter that uses DoRA", MERGE),
}
