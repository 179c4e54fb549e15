//! The second net: tokens, keys and passwords of a known shape, even where [`super::privacy`] finds them needed.

use std::ops::Range;
use std::sync::OnceLock;

use regex::bytes::{Regex, RegexBuilder};

use super::privacy::blank;

/// Names that hold a secret. A bare `key` is left to [`PATTERNS`], since attention layers have that name too.
const NAMES: &str = concat!(
    "(?i:token|secret|passw(?:or)?d|pwd|credentials?|auth(?:orization)?|kaggle_username",
    "|(?:api|access|secret|private|kaggle|wandb)[_-]?key(?:_id)?)"
);

/// Whether a text, in lower case, may hold a match. Compiling every pattern would take as long as a whole check.
type Cue = fn(&str) -> bool;

/// In each, the groups stay and what lies between or after them goes. `<NAME>` stands for [`NAMES`].
const PATTERNS: [(Cue, &str); 11] = [
    (
        |text| text.contains("private key"),
        r"()(?s:-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\z))",
    ),
    // As a variable, keyword, dict entry, `os.environ[...]`, or the default in `getenv(...)`.
    (has_name, r#"(<NAME>(?:["']?\]?(?:: *str)? *[=:]|["'],) *[rbfu]?["']+)[^"'\n]+"#),
    (|text| text.contains("login("), r#"(\blogin\( *(?:\w+ *= *)?["'])[^"'\n]+"#),
    // On a command line, in the environment, or in a URL.
    (
        |text| has_name(text) || has_any(text, "?key=,&key=,sig=,login ,bearer "),
        r#"((?:--[\w-]*<NAME>[ =]|[?&](?:\w*<NAME>|key|sig)=|(?:wandb|hf) login |Bearer )["']?)[\w\x80-\xFF.+/=~%@!$*-]+"#,
    ),
    (
        |text| has_name(text) || has_any(text, "_key=,_username="),
        r#"(\b[A-Z_]*(?:TOKEN|SECRET|PASSWORD|_KEY|_USERNAME)=["']?)[\w\x80-\xFF.+/=~%@!$*-]+"#,
    ),
    (has_name, r#"(?m:(^ *[\w-]*<NAME>: +)[^\s"'{\[]+$)"#),
    (|text| text.contains("://"), r"(://)[^/\s@]+(@)"),
    // Tokens that tell what they are.
    (
        |text| {
            has_any(text, "hf_,api_org_,ghp_,gho_,ghu_,ghs_,ghr_,akia,asia")
                && has_run(text, 16, u8::is_ascii_alphanumeric)
        },
        r"(^|[^A-Za-z0-9])(?:hf_|api_org_|gh[pousr]_|AKIA|ASIA)[A-Za-z0-9]{16,}",
    ),
    (
        |text| has_any(text, "github_pat_,glpat-,sk-,xox,kgat_,wandb_v1_,pypi-,aiza,ya29.,eyj"),
        r"(^|[^A-Za-z0-9])(?:github_pat_|glpat-|sk-|xox[a-z]-|KGAT_|wandb_v1_|pypi-|AIza|ya29\.|eyJ)[A-Za-z0-9_.-]{20,}",
    ),
    // Kaggle's and Weights & Biases' keys are bare hexadecimal.
    (|text| has_run(text, 32, u8::is_ascii_hexdigit), r"(^|[^A-Za-z0-9])[0-9a-fA-F]{32,}"),
    (
        |text| {
            has_any(text, "key=,key =,key:,key\",key'")
                && has_run(text, 20, |byte| byte.is_ascii_alphanumeric() || b"+/=".contains(byte))
        },
        r#"((?i:key)["']?\]? *[=:] *["'])[A-Za-z0-9+/=]{20,}"#,
    ),
];

/// Whether a word ends as one of [`NAMES`] does, and a value may follow.
fn has_name(text: &str) -> bool {
    const ENDINGS: &str = "token secret password passwd pwd credential credentials auth authorization username \
        _key -key apikey accesskey secretkey privatekey kagglekey wandbkey key_id";
    let is_last = |(at, ending): (usize, &str)| text[at + ending.len()..].starts_with(['"', '\'', ']', ':', '=', ' ']);
    ENDINGS.split(' ').any(|ending| text.contains(ending) && text.match_indices(ending).any(is_last))
}

fn has_any(text: &str, parts: &str) -> bool {
    parts.split(',').any(|part| text.contains(part))
}

fn has_run(text: &str, length: usize, is_part: fn(&u8) -> bool) -> bool {
    text.as_bytes().split(|byte| !is_part(byte)).any(|run| run.len() >= length)
}

/// Where the secrets in a text lie, rising. They may overlap.
pub(super) fn find(text: &str) -> Vec<Range<usize>> {
    static COMPILED: [OnceLock<Regex>; PATTERNS.len()] = [const { OnceLock::new() }; _];
    let (lower, mut found) = (text.to_ascii_lowercase(), Vec::new());
    for ((_, pattern), compiled) in PATTERNS.iter().zip(&COMPILED).filter(|((cue, _), _)| cue(&lower)) {
        // On bytes, since the page carries no Unicode tables for `regex`.
        let compile = || RegexBuilder::new(&pattern.replace("<NAME>", NAMES)).unicode(false).build();
        let secret = compiled.get_or_init(|| compile().expect("the patterns are constants"));
        found.extend(secret.captures_iter(text.as_bytes()).filter_map(|groups| {
            let end = groups.get(2).map_or(groups.get(0)?.end(), |after| after.start());
            Some(text.ceil_char_boundary(groups.get(1)?.end())..text.ceil_char_boundary(end))
        }));
    }
    found.sort_by_key(|range| range.start);
    found
}

pub(crate) fn redact(text: &str) -> String {
    blank(text, find(text))
}

/// Whether a fix writes what looks like a secret. Its edits are then left out of a report, since they are never blanked.
pub(super) fn moves_secret(fix: &crate::finding::Fix) -> bool {
    fix.edits.iter().any(|edit| redact(&edit.text) != edit.text)
}
