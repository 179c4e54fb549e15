//! Small random changes to an input.

use proptest::prelude::RngExt;
use proptest::test_runner::TestRng;

/// Text that means something to one of the parsers or to the evaluator.
const TOKENS: &[&str] = &[
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    ",",
    ":",
    "\"",
    "'",
    "\"\"\"",
    "\\",
    "\n",
    "\n    ",
    "\r",
    "\t",
    "#",
    "  # shardlens: ignore[dead-rule, indivisible]",
    "\n# shardlens: ignore-file[",
    "*",
    "**",
    ".",
    "=",
    "-",
    "%",
    "!",
    "|",
    "&a ",
    "*a",
    "0",
    "-1",
    "1e400",
    "4294967296",
    "9223372036854775807",
    "18446744073709551616",
    "None",
    "null",
    "true",
    "[]",
    "{}",
    "()",
    "\"\"",
    "é",
    "“",
    "\u{a0}",
    "\u{1b}[1m",
    "𝔘",
    ">>> ",
    "```",
    "(?<!",
    "(?P<n>",
    "{2,}",
    "\\1",
    " if x else ",
    " for x in ",
    "lambda: ",
    "[::-1]",
    ".items()",
    "range(",
    "del ",
    "/",
    "×",
    "’",
    "...",
    "lora_A",
    "experts",
    "kernel",
    "base_model.model",
    "modules_to_save.default.",
    "\n> ",
    "\n$ cat a\n",
];

/// Changes `bytes` in one to four places, taking new material from `other`.
pub fn mutate(bytes: &mut Vec<u8>, other: &[u8], random: &mut TestRng) {
    for _ in 0..random.random_range(1..=4) {
        let start = random.random_range(0..=bytes.len());
        let end = (start + random.random_range(0..24)).min(bytes.len());
        let token = TOKENS[random.random_range(0..TOKENS.len())].bytes();
        // The next run of letters or digits, so that a value or name is replaced whole.
        let from = (start..bytes.len()).find(|at| bytes[*at].is_ascii_alphanumeric()).unwrap_or(start);
        let to = (from..bytes.len()).find(|at| !bytes[*at].is_ascii_alphanumeric()).unwrap_or(bytes.len());
        match random.random_range(0..12) {
            0 => bytes.truncate(start),
            1 | 2 => drop(bytes.drain(start..end)),
            3 | 4 => drop(bytes.splice(start..start, token)),
            5..=7 => drop(bytes.splice(from..to, token)),
            8 => drop(bytes.splice(start..(start + 1).min(bytes.len()), [random.random()])),
            9 => drop(bytes.splice(start..start, bytes[start..end].to_vec())),
            _ => {
                let lines: Vec<_> = other.split_inclusive(|byte| *byte == b'\n').collect();
                let line = lines.get(random.random_range(0..lines.len().max(1))).copied().unwrap_or_default();
                let at = bytes[..start].iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
                bytes.splice(at..at, line.iter().copied());
            }
        }
    }
}
