//! Blanks tokens, keys and passwords in text that is about to leave the user's hands.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

/// Names that hold a secret. A bare `key` is left to [`PATTERNS`], since attention layers have that name too.
const NAMES: &str = concat!(
    "(?i:token|secret|passw(?:or)?d|pwd|credentials?|auth(?:orization)?|kaggle_username",
    "|(?:api|access|secret|private|kaggle|wandb)[_-]?key(?:_id)?)"
);

/// In each, the groups stay and what lies between or after them goes. `<NAME>` stands for [`NAMES`].
const PATTERNS: [&str; 11] = [
    r"()(?s:-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\z))",
    // As a variable, keyword, dict entry, `os.environ[...]`, or the default in `getenv(...)`.
    r#"(<NAME>(?:["']?\]?(?:: *str)? *[=:]|["'],) *[rbfu]?["']+)[^"'\n]+"#,
    r#"(\blogin\( *(?:\w+ *= *)?["'])[^"'\n]+"#,
    // On a command line, in the environment, or in a URL.
    r#"((?:--[\w-]*<NAME>[ =]|[?&](?:\w*<NAME>|key|sig)=|(?:wandb|hf) login |Bearer )["']?)[\w\x80-\xFF.+/=~%@!$*-]+"#,
    r#"(\b[A-Z_]*(?:TOKEN|SECRET|PASSWORD|_KEY|_USERNAME)=["']?)[\w\x80-\xFF.+/=~%@!$*-]+"#,
    r#"(?m:(^ *[\w-]*<NAME>: +)[^\s"'{\[]+$)"#,
    r"(://)[^/\s@]+(@)",
    // Tokens that tell what they are.
    r"(^|[^A-Za-z0-9])(?:hf_|api_org_|gh[pousr]_|AKIA|ASIA)[A-Za-z0-9]{16,}",
    r"(^|[^A-Za-z0-9])(?:github_pat_|glpat-|sk-|xox[a-z]-|KGAT_|wandb_v1_|pypi-|AIza|ya29\.|eyJ)[A-Za-z0-9_.-]{20,}",
    // Kaggle's and Weights & Biases' keys are bare hexadecimal.
    r"(^|[^A-Za-z0-9])[0-9a-fA-F]{32,}",
    r#"((?i:key)["']?\]? *[=:] *["'])[A-Za-z0-9+/=]{20,}"#,
];

static SECRETS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    // On bytes, since the page carries no Unicode tables for `regex`.
    let compile = |pattern: &&str| {
        RegexBuilder::new(&pattern.replace("<NAME>", NAMES)).unicode(false).build().expect("the patterns are constants")
    };
    PATTERNS.iter().map(compile).collect()
});

pub(crate) fn redact(text: &str) -> String {
    let blank = |text: Vec<u8>, secret: &Regex| secret.replace_all(&text, b"${1}REDACTED${2}").into_owned();
    String::from_utf8_lossy(&SECRETS.iter().fold(text.into(), blank)).into_owned()
}
