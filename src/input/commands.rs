//! Shell commands among code: pip lines and launch lines.

use super::Span;
use super::lines::Piece;
use super::variables::Variables;
use crate::basis::Found;

const LAUNCHERS: [&str; 5] =
    ["torchrun ", "accelerate launch", "deepspeed --", "python -m torch.distributed", "neuron_parallel_compile "];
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
    let start = format!("{program} {first} {second}");
    let is_option = |word: &str| word.trim_start_matches('-').starts_with(char::is_alphabetic) && word.starts_with('-');
    let runs_script =
        matches!(program, "python" | "python3" | "deepspeed") && (first.ends_with(".py") || is_option(first));
    let is_wrapped = runs_its_arguments(program)
        && (is_option(first) || first.starts_with(char::is_alphabetic))
        && !line.contains('(')
        && ((line.ends_with('\\') && program != "else")
            || LAUNCHERS.iter().chain(&[" python ", " deepspeed -"]).any(|known| line.contains(known)));
    first != "="
        && (runs_script || is_wrapped || LAUNCHERS.iter().chain(&PROGRAMS).any(|known| start.starts_with(known)))
}

/// Whether a line, without its indentation, is for the shell and not for Python.
pub(super) fn is_command(line: &str) -> bool {
    marked(line).is_some() || starts_command(line) || is_requirement(line)
}

/// What follows `!`, `$` or the `%` of a package magic.
fn marked(line: &str) -> Option<&str> {
    let magic = line
        .strip_prefix('%')
        .filter(|rest| ["pip ", "uv ", "conda ", "run "].iter().any(|name| rest.starts_with(name)));
    magic
        .or(line.strip_prefix("$ "))
        .or(line.strip_prefix('!').filter(|rest| !rest.starts_with('=')))
        .map(str::trim_start)
}

/// The command that a line holds, as an end of it.
fn command_in(line: &str, shell: bool) -> Option<&str> {
    let Some(comment) = line.strip_prefix('#') else {
        let plain = (shell && !line.is_empty()) || starts_command(line) || is_requirement(line);
        return marked(line).or(plain.then_some(line));
    };
    // A comment may say how the script is started. `# !pip …` is a line that someone turned off.
    let comment = comment.trim_start();
    let launcher = LAUNCHERS.iter().filter_map(|launcher| comment.find(launcher)).min();
    (!shell).then_some(())?;
    if starts_command(comment) { Some(comment) } else { comment.get(launcher?..) }
}

/// The commands in a text. In a `shell` script every line is one.
pub(super) fn find(piece: Piece, file: u32, shell: bool) -> Vec<Found<String>> {
    let (mut found, mut lines) = (Vec::new(), piece.lines().map(Piece::trim_start));
    let mut variables = Variables::default();
    // Launch lines are pasted without a `#!` too, below the variables that they use.
    let is_python =
        ["import ", "def ", "!", "%"].iter().any(|start| lines.clone().any(|line| line.text.starts_with(start)));
    while let Some(line) = lines.next() {
        let Some(command) = command_in(line.text, shell) else {
            if !is_python && !line.text.contains('(') {
                let line = variables.expand(line.text.trim_end());
                variables.note(&line);
            }
            continue;
        };
        let (start, mut end, mut value) = (line.tail(command).start, line.end(), command.trim_end().to_owned());
        let mut room = LONGEST_ASSIGNMENT;
        while value.ends_with('\\') || (shell && room > 0 && Variables::is_unfinished(&value)) {
            let is_continued = value.ends_with('\\');
            value.truncate(value.len() - usize::from(is_continued));
            let Some(next) = lines.next() else { break };
            let text = if is_continued { next.text.trim_start_matches('#') } else { next.text };
            let text = if is_continued { text } else { text.split('#').next().unwrap_or_default() };
            value.extend([" ", text.trim()]);
            (end, room) = (next.end(), room.saturating_sub(1));
        }
        if shell || !is_python {
            value = variables.expand(&value);
            variables.note(&value);
        }
        if is_requirement(&value) {
            value.insert_str(0, "pip install ");
        }
        found.push(Found { value, span: Span::new(file, start..end) });
    }
    found
}
