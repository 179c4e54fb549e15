//! Ceilings on what users can make us do, each far above real use.

pub(crate) use crate::error::Limit;

macro_rules! limits {
    ($($id:ident: $name:literal, $most:expr, $unit:literal;)*) => {
        $(pub(crate) static $id: Limit = Limit { name: $name, most: $most, unit: $unit };)*
        /// Every limit, for the manual.
        #[cfg_attr(not(command_line), expect(dead_code))]
pub(crate) static ALL: &[&Limit] = &[$(&$id),*];
    };
}

limits! {
    FILE_SIZE: "file size", 256 << 20, "bytes";
    CODE_SIZE: "code size", 16 << 20, "bytes";
    EDITED_SIZE: "editor file size", 2 << 20, "bytes";
    NESTING: "nesting", 100, "levels";
    CHAIN: "expression length", 1_000, "operators";
    DATA_VALUES: "data size", 2_000_000, "values";
    STEPS: "evaluation step", 5_000_000, "steps";
    CALL_DEPTH: "call depth", 50, "calls";
    FOLDER_FILES: "folder", 1_000, "scripts and configs";
    RUNS: "run", 100, "runs";
    REGEX_SIZE: "regex size", 100_000, "characters";
    BACKTRACKING: "regex backtracking", 1_000_000, "steps";
    RULES: "rule", 20_000, "rules";
    COMPARISONS: "matching", 30_000_000, "comparisons of a rule with a path";
    VARIABLES: "variable", 500_000, "variables";
    ELEMENTS: "model size", 1 << 50, "elements";
    DEVICES: "device", 1 << 20, "devices";
    RUN_DEVICES: "validation device", 4096, "devices";
    ASKING_ROUNDS: "asking", 8, "rounds of files and models that name others";
    EXPERIMENT_DEVICES: "experiment device", 512, "devices";
    FIX_ROUNDS: "fixing", 1_000, "rounds of fixes";
    CHECKPOINT_HEADER: "checkpoint header", 100 << 20, "bytes";
    SHARE_LINK: "decompressed share link", 8 << 20, "bytes";
}
