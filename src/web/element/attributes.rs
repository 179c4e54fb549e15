//! Reads an element's attributes. One that is mistyped is named, and the element does without it.

use serde_json::Value;

use super::Looks;
use super::panels::{NAMES, Panel, Panels};
use crate::error::{Error, Result};
use crate::finding::Code;
use crate::versions::Library;
use crate::web::fields::{MAIN, MORE};
use crate::web::workspace::Workspace;
use crate::words;

/// The attributes that are no options of the engine.
const OWN: [&str; 9] =
    ["show", "variable", "continues", "compact", "readonly", "theme", "name", "playground", "data-expect"];

/// Gives the looks that the attributes in `source` ask for, and sets the options that they name.
pub(super) fn read(source: &str, workspace: &mut Workspace) -> Looks {
    let source: Value = serde_json::from_str(source).unwrap_or_default();
    let pairs = source["attributes"].as_array().into_iter().flatten();
    let mut looks = Looks { playground: source["playground"].as_str().map(str::to_owned), ..Looks::default() };
    let mut shown = None;
    for (name, value) in pairs.filter_map(|pair| Some((pair[0].as_str()?, pair[1].as_str()?.trim()))) {
        let outcome = match name {
            "show" => panels(value).map(|panels| shown = Some(panels)),
            "compact" => flag(name, value).map(|()| looks.compact = true),
            "readonly" => flag(name, value).map(|()| looks.readonly = true),
            "variable" => {
                value.clone_into(&mut looks.variable);
                Ok(())
            }
            "theme" if !["light", "dark"].contains(&value) => Err(Error::new("it must be `light` or `dark`")),
            "data-expect" => items(value).try_for_each(|code| Code::parse(code).map(drop)),
            _ if OWN.contains(&name) => Ok(()),
            _ if is_option(name) => set(workspace, name, value),
            _ => {
                looks.mistakes.extend(unknown(name));
                Ok(())
            }
        };
        if let Err(reason) = outcome {
            let (written, reason) = (words::code(format_args!("{name}=\"{value}\"")), reason.to_string());
            let stop = if reason.ends_with(['.', '?']) { "" } else { "." };
            looks.mistakes.push(format!("{written} is not used: {reason}{stop}"));
        }
    }
    let compact = looks.compact.then(|| Panels::of([Panel::Rules, Panel::Verdict, Panel::Findings]));
    looks.panels = shown.or(compact).unwrap_or_default();
    if looks.readonly {
        looks.panels = looks.panels.without(Panel::Fields);
    }
    looks
}

fn items(value: &str) -> impl Iterator<Item = &str> {
    value.split(|c: char| c == ',' || c.is_whitespace()).filter(|item| !item.is_empty())
}

fn panels(value: &str) -> Result<Panels> {
    let known = || words::list(NAMES.map(|(name, _)| words::code(name)), "and");
    let panel = |part: &str| match NAMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(part)) {
        Some((_, panel)) => Ok(*panel),
        None => Err(Error::new(format!("there is no part {}. The parts are {}", words::code(part), known()))),
    };
    match items(value).map(panel).collect::<Result<Vec<_>>>()? {
        none if none.is_empty() => Err(Error::new(format!("it names no part. The parts are {}", known()))),
        chosen => Ok(Panels::of(chosen)),
    }
}

/// HTML would take `readonly="false"` for `readonly`.
fn flag(name: &str, value: &str) -> Result<()> {
    let is_on = ["", "true", name].iter().any(|on| on.eq_ignore_ascii_case(value));
    is_on.then_some(()).ok_or_else(|| Error::new(format!("write `{name}` alone to turn it on, or leave it out")))
}

fn options() -> impl Iterator<Item = String> {
    let fields = MAIN.iter().chain(&MORE).map(|(name, ..)| *name);
    fields.chain(["pin"]).chain(Library::ALL.iter().map(|library| library.name())).map(|name| name.replace('_', "-"))
}

fn is_option(name: &str) -> bool {
    Library::parse(name).is_ok() || options().any(|option| option == name.replace('_', "-"))
}

/// One `pin` may set several options, and is taken only if all are good.
fn set(workspace: &mut Workspace, name: &str, value: &str) -> Result<()> {
    let mut alone = Workspace::default();
    alone.set_option(name, value);
    for (option, _) in &alone.options {
        if name == "pin" && option != name {
            Library::parse(option)?;
        }
        alone.check_option(option)?;
    }
    workspace.set_option(name, value);
    Ok(())
}

/// Nothing for a `data-` attribute that is the site's own business.
fn unknown(name: &str) -> Option<String> {
    let bare = name.strip_prefix("data-").unwrap_or(name);
    let distance = |known: &String| strsim::osa_distance(bare, known.strip_prefix("data-").unwrap_or(known));
    let nearest = options().chain(OWN.map(str::to_owned)).min_by_key(distance).filter(|known| distance(known) <= 2);
    let is_meant = |known: &String| known == "data-expect" || (known == bare && known != "theme");
    if bare != name && !nearest.as_ref().is_some_and(is_meant) {
        return None;
    }
    let hint = nearest.map(|known| format!(" Did you mean `{known}`?")).unwrap_or_default();
    Some(format!("There is no attribute {}, so it is not used.{hint}", words::code(name)))
}
