//! Shell commands among code: pip lines and launch lines.

use super::lines::Piece;
use super::statements::Continued;
use super::variables::Variables;
use super::{launchers, shell, slurm};
use crate::source::Span;

/// A line for the shell, with its continuation lines joined, its variables expanded and its comments left out.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Command {
    pub value: String,
    pub span: Span,
    /// Whether it stands in a comment, docstring or other string of Python code, so that nothing is known to run it.
    pub in_comment: bool,
}

/// How many lines an open quote or array is followed for.
const LONGEST_ASSIGNMENT: u32 = 200;
const PROGRAMS: [&str; 9] = [
    "pip install",
    "pip3 install",
    "pip -",
    "uv pip ",
    "uv add ",
    "python -m ",
    "python3 -m ",
    "conda install",
    "export ",
];

/// Whether this command or keyword runs the rest of its line.
pub(crate) fn runs_its_arguments(program: &str) -> bool {
    const WRAPPERS: &str = "env exec eval nohup srun mpirun sudo time timeout uv poetry pdm pixi pipenv conda mamba \
        micromamba singularity apptainer run neuron_parallel_compile then else do";
    WRAPPERS.split(' ').any(|wrapper| wrapper == program)
}

/// `keras==3.13.2`, as a line of `requirements.txt` or `pip freeze`.
fn is_requirement(line: &str) -> bool {
    let name = line.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "-_[],".contains(c));
    name.len() < line.len()
        && name.starts_with(['=', '<', '>', '~'])
        && name.get(1..).is_some_and(|rest| {
            let version = rest.strip_prefix('=').or(name.starts_with(['<', '>']).then_some(rest));
            version.is_some_and(|version| {
                version.starts_with(|c: char| c.is_ascii_digit()) && !version.contains([':', '('])
            })
        })
}

fn starts_command(line: &str) -> bool {
    // Past `NAME=value` prefixes.
    let mut words = line.split_whitespace().skip_while(|word| {
        word.split_once('=').is_some_and(|(name, value)| {
            !name.is_empty()
                && !value.is_empty()
                && name.chars().all(|c| c.is_ascii_uppercase() || c == '_' || c.is_ascii_digit())
        })
    });
    let (program, first) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let second = words.next().unwrap_or_default();
    // `.venv/bin/python3.11` is `python3`.
    let name = program.rsplit('/').next().unwrap_or(program);
    let is_release_of = |plain: &&str| name.strip_prefix(plain).is_some_and(|rest| rest.starts_with('.'));
    let program = ["python3", "pip3"].into_iter().find(is_release_of).unwrap_or(name);
    let start = format!("{program} {first} {second}");
    let is_option = |word: &str| word.trim_start_matches('-').starts_with(char::is_alphabetic) && word.starts_with('-');
    let runs_script =
        matches!(program, "python" | "python3" | "deepspeed") && (first.ends_with(".py") || is_option(first));
    let is_wrapped = runs_its_arguments(program)
        && (is_option(first) || first.starts_with(char::is_alphabetic))
        && !line.contains('(')
        && ((line.ends_with('\\') && program != "else")
            || launchers::find(line).is_some()
            || line.split_whitespace().zip(line.split_whitespace().skip(1)).any(|(a, b)| launchers::is_trainer(a, b))
            || [" python ", " deepspeed -", " pip install "].iter().any(|known| line.contains(known)));
    let is_launch = launchers::find(&start) == Some(0)
        || launchers::is_trainer(program, first)
        || program == "neuron_parallel_compile";
    first != "=" && (runs_script || is_wrapped || is_launch || PROGRAMS.iter().any(|known| start.starts_with(known)))
}

/// Whether a line, without its indentation, is for the shell and not for Python.
pub(super) fn is_command(line: &str) -> bool {
    marked(line).is_some() || starts_command(line) || is_requirement(line)
}

/// What follows `!`, `$`, the `%` of a package magic, or a Dockerfile's instruction to run something.
fn marked(line: &str) -> Option<&str> {
    let magic = line
        .strip_prefix('%')
        .filter(|rest| ["pip ", "uv ", "conda ", "run "].iter().any(|name| rest.starts_with(name)));
    let marked = ["$ ", "!", "RUN ", "CMD ", "ENTRYPOINT "].iter().find_map(|mark| line.strip_prefix(mark));
    magic.or(marked).map(str::trim_start).filter(|rest| !rest.starts_with(['=', '+']))
}

/// The command that a line holds, as an end of it.
fn command_in(line: &str, shell: bool) -> Option<&str> {
    let Some(comment) = line.strip_prefix('#') else {
        let code = shell::without_comment(line);
        let plain = (shell && !line.is_empty()) || starts_command(code) || is_requirement(code);
        return marked(line).or(plain.then_some(line));
    };
    // A comment may say how the script is started. `# !pip …` is a line that someone turned off.
    let comment = comment.trim_start();
    let launcher = launchers::find(comment);
    (!shell).then_some(())?;
    if starts_command(comment) { Some(comment) } else { comment.get(launcher?..) }
}

/// A Dockerfile's `["torchrun", "train.py"]` as the line that it stands for.
fn exec_form(command: &str) -> Option<String> {
    let words: Vec<String> = serde_json::from_str(command).ok()?;
    let quoted = |word: String| if word.contains(' ') { format!("'{word}'") } else { word };
    Some(crate::words::join(words.into_iter().map(quoted), " "))
}

/// The commands in a text. In a `shell` script every line is one. `given` are the variables that the user has set.
pub(super) fn find(piece: Piece, file: u32, shell: bool, given: &[(String, String)]) -> Vec<Command> {
    let (mut found, mut lines) = (Vec::new(), piece.lines().map(Piece::trim_start));
    let (continued, mut variables) = (Continued::new(piece), Variables::default());
    slurm::variables(piece).into_iter().for_each(|(name, value)| variables.set(name, value));
    given.iter().for_each(|(name, value)| variables.set(name.trim_start_matches('$'), value.clone()));
    // Launch lines are pasted without a `#!` too, below the variables that they use.
    let is_python =
        ["import ", "def ", "!", "%"].iter().any(|start| lines.clone().any(|line| line.text.starts_with(start)));
    while let Some(line) = lines.next() {
        let Some(command) = command_in(line.text, shell) else {
            let code = (!is_python).then(|| shell::without_comment(line.text));
            if let Some(code) = code.filter(|code| !code.contains('(') || code.contains("$(")) {
                let line = variables.expand(code);
                variables.note(&line);
            }
            continue;
        };
        let (start, is_comment) = (line.tail(command).start, line.text.starts_with('#'));
        let mut value = shell::without_comment(command).to_owned();
        let (mut end, mut room) = (start + value.len(), LONGEST_ASSIGNMENT);
        while value.ends_with('\\') || (shell && room > 0 && Variables::is_unfinished(&value)) {
            value.truncate(value.len() - usize::from(value.ends_with('\\')));
            let Some(next) = lines.next() else { break };
            let next = if is_comment { next.tail(next.text.trim_start_matches('#')).trim_start() } else { next };
            // Docker takes comment lines out of a command. In the shell they end it.
            if next.text.starts_with('#') && line.text.starts_with("RUN ") {
                value.push('\\');
                continue;
            }
            let is_quoted = room > 0 && next.text.starts_with('#') && Variables::is_in_quotes(&value);
            let text = if is_quoted { next.text.trim_end() } else { shell::without_comment(next.text) };
            value.extend([" ", text]);
            (end, room) = (if text.is_empty() { end } else { next.start + text.len() }, room.saturating_sub(1));
        }
        let in_comment = is_comment || (!shell && continued.holds(line));
        if (shell || !is_python) && !in_comment {
            value = variables.expand(&value);
            variables.note(&value);
        }
        if is_requirement(&value) {
            value.insert_str(0, "pip install ");
        }
        found.push(Command {
            value: exec_form(&value).unwrap_or(value),
            span: Span::new(file, start..end),
            in_comment,
        });
    }
    found
}
