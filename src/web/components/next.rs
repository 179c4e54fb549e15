//! Where to go from here: the command that proves the verdict, and the report to take away.

use std::rc::Rc;

use yew::prelude::*;

use super::widgets::{button, listing, tag};
use crate::report::escape;
use crate::versions::Library;
use crate::web::answers::{Format, Question};
use crate::web::browser;
use crate::web::client::{self, Reply};
use crate::web::state::{Dispatch, Notice};
use crate::web::workspace::Workspace;

#[derive(PartialEq, Properties)]
pub(super) struct Props {
    pub workspace: Rc<Workspace>,
    pub has_plan: bool,
    pub dispatch: Dispatch,
}

#[component]
pub(super) fn Next(props: &Props) -> Html {
    let command = validate_command(&props.workspace);
    let (dispatch, text) = (props.dispatch.clone(), command.clone());
    let copy = Callback::from(move |_| dispatch.copy("the command", text.clone()));
    html! {
        <section class="card next" aria-label="Take it further">
            if props.has_plan {
                { tag("h2", "", "Prove it") }
                { tag("p", "muted", "Save the files, and this runs the sharded LoRA step on your own machine.") }
                <div class="command">{ listing(&command) }{ button("", "Copy command", copy) }</div>
            }
            { tag("h2", "", "Keep the report") }
            <div class="actions">
                { button("", "Copy as Markdown", export(props, Format::Markdown)) }
                { button("", "Download JSON", export(props, Format::Json)) }
                { button("", "Download HTML", export(props, Format::Html)) }
            </div>
        </section>
    }
}

fn export(props: &Props, format: Format) -> Callback<MouseEvent> {
    let (workspace, dispatch) = (props.workspace.clone(), props.dispatch.clone());
    Callback::from(move |_| {
        let dispatch = dispatch.clone();
        let deliver = move |reply: Reply<String>| match (reply, format) {
            (Err(failure), _) => dispatch.notify(Notice::Problem(failure.message())),
            (Ok(text), Format::Markdown) => dispatch.copy("the report", text.to_string()),
            (Ok(text), Format::Json) => browser::download("shardlens.json", text.as_bytes()),
            (Ok(text), Format::Html) => browser::download("shardlens.html", text.as_bytes()),
        };
        // A click is never withdrawn.
        drop(client::ask(workspace.clone(), Question::Export(format), deliver));
    })
}

fn validate_command(workspace: &Workspace) -> String {
    let model = workspace.model_file().map(|file| &workspace.files[file].name);
    let files = workspace.files.iter().filter(|file| !file.is_blank() && Some(&file.name) != model);
    let files = files.map(|file| format!("{}{}", if file.name.starts_with('-') { "./" } else { "" }, file.name));
    let options = workspace.settings().flat_map(|(name, value)| match Library::parse(name) {
        Ok(library) => vec!["--pin".to_owned(), format!("{}=={value}", library.name())],
        Err(_) if value.starts_with('-') => vec![format!("--{}={value}", name.replace('_', "-"))],
        Err(_) => vec![format!("--{}", name.replace('_', "-")), value.to_owned()],
    });
    files.chain(options).fold("shardlens validate".to_owned(), |command, word| format!("{command} {}", quoted(&word)))
}

/// One word for a POSIX shell.
fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./=,:+@".contains(c);
    if word.starts_with('=') || word.is_empty() || !word.chars().all(is_plain) {
        return format!("'{}'", escape::line(word).replace('\'', r"'\''"));
    }
    word.to_owned()
}
