//! What the trainers refuse in a recipe. The errors are those of their tables.

use std::sync::LazyLock;

use super::{Cause, fixed};
use crate::checks::checkpoint::unservable_adapter;
use crate::checks::torch::invalid_config::CODE;
use crate::versions::Library;

/// An error with fewer characters is too like those of other programs to be believed alone.
const TELLING: usize = 50;

pub(super) static CAUSES: LazyLock<Vec<Cause>> = LazyLock::new(|| {
    let cause = |(library, trainer, error): (Library, &str, &str)| {
        let is_adapters = library == Library::Vllm && !error.contains("max_cpu_loras") && !error.contains("argument");
        let (code, what) = if is_adapters { (unservable_adapter::CODE, "adapter") } else { (CODE, "settings") };
        let means = format!("{trainer} refuses the {what} that it is given, for the reason on this line");
        let text = error.replace("… ", "{} ").replace('…', "{}").replacen(": {} ", ": ", 1);
        let help = "give the recipe or the command together with the log, to see the key and its fix";
        // Every traceback holds the empty clue.
        let clue = if error.len() < TELLING {
            format!("{}/", library.name().trim_start_matches("ms-"))
        } else {
            String::new()
        };
        fixed(text.leak(), code, means.leak(), help).only_near(vec![&*clue.leak()].leak())
    };
    let is_new =
        |(.., error): &(Library, &str, &str)| !error.contains("purely quantized") && !error.contains("fp16 and bf16");
    crate::read::recipe_errors().filter(is_new).map(cause).collect()
});
