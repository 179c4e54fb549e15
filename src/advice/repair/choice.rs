//! Keeps one adapter of several. Without their names, their tensors would pass for a single adapter's.

use std::collections::BTreeSet;

use super::contents::Entry;
use super::{Change, Refusal};
use crate::checks::checkpoint::judge::adapter_names;
use crate::words::{self, code};

/// What can set adapters apart.
#[derive(Clone, Copy)]
enum Label {
    /// `{"english": …, "french": …}`
    Section,
    /// `policy.base_model.model.…`
    Owner,
    /// `lora_A.french.weight`
    Name,
}

impl Label {
    fn of<'a>(self, entry: &'a Entry) -> Option<&'a str> {
        match self {
            Self::Section => Some(entry.section),
            Self::Owner => Some(&entry.key.owner),
            Self::Name => entry.key.adapter().or(entry.key.lora.as_ref().map(|_| "default")),
        }
    }

    fn values(self, entries: &[Entry]) -> BTreeSet<String> {
        let lora = entries.iter().filter(|entry| entry.key.lora.is_some());
        match self {
            Self::Name => adapter_names(entries.iter().map(|entry| &entry.key)).into_iter().map(Into::into).collect(),
            _ => lora.filter_map(|entry| self.of(entry)).map(Into::into).collect(),
        }
    }
}

pub(super) fn one_adapter<'a>(
    mut entries: Vec<Entry<'a>>,
    wanted: Option<&str>,
    changes: &mut Vec<Change>,
) -> Result<Vec<Entry<'a>>, Refusal> {
    let mut is_found = false;
    for label in [Label::Section, Label::Owner, Label::Name] {
        let names = label.values(&entries);
        let chosen = wanted.filter(|wanted| names.contains(*wanted));
        is_found |= chosen.is_some();
        if names.len() < 2 {
            continue;
        }
        let Some(chosen) = chosen else {
            let listed =
                words::list(names.iter().map(|name| if name.is_empty() { "`\"\"`".into() } else { code(name) }), "and");
            let reason = format!("there are {} adapters, {listed}, and a file holds only one", names.len());
            return Err(Refusal::new(
                reason,
                "repair each on its own, with `--adapter NAME` and its own adapter config",
            ));
        };
        entries.retain(|entry| {
            let other = label.of(entry).filter(|name| *name != chosen && names.contains(*name));
            let why = other.map(|other| format!("it belongs to the adapter {}", code(other)));
            changes.extend(why.map(|why| Change::new("drop", &entry.piece.tensor.name, why)));
            other.is_none()
        });
    }
    match wanted.filter(|wanted| !is_found && (*wanted != "default" || !Label::Name.values(&entries).is_empty())) {
        Some(wanted) => {
            let reason = format!("there is one adapter, and it is not named {}", code(wanted));
            Err(Refusal::new(reason, "leave `--adapter` out to repair it"))
        }
        None => Ok(entries),
    }
}
