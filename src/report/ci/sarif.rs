//! SARIF 2.1.0, which code scanning services read.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::Item;
use crate::checks::{self, MANUAL};
use crate::maps::IndexMap;
use crate::report::{Place, escape, json};

const SCHEMA: &str = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

/// `refusals` say which runs could not be checked. Paths within the folder `here` are written relative to it.
pub(crate) fn render(items: &[Item], refusals: &[String], here: &Path) -> String {
    let (gaps, findings): (Vec<_>, Vec<_>) = items.iter().partition(|item| item.is_gap);
    let rules: Vec<_> = MANUAL.iter().filter(|(code, _)| findings.iter().any(|item| item.code == *code)).collect();
    let results = findings.iter().map(|item| {
        let related = item.related.iter().enumerate().map(|(id, (place, label))| {
            json!({"id": id, "message": message(&escape::line(label)), "physicalLocation": location(place.file, Some(*place), here)})
        });
        let fixes = item.fixes.iter().filter_map(|(title, edits)| fix(title, edits, here));
        let mut result = entry(item, here);
        result["ruleId"] = item.code.into();
        result["ruleIndex"] = rules.iter().position(|(code, _)| *code == item.code).map_or(-1, |it| it as i64).into();
        result["relatedLocations"] = related.collect();
        result["fixes"] = fixes.collect();
        result
    });
    let rule = |(code, page): &&(&str, &str)| {
        let summary = json!({"text": checks::summary(page)});
        json!({"id": code, "shortDescription": summary, "fullDescription": summary, "help": {"text": page, "markdown": page}})
    };
    let refused = refusals.iter().map(|why| json!({"level": "error", "message": message(&escape::line(why))}));
    let notifications: Value = gaps.iter().map(|gap| entry(gap, here)).chain(refused).collect();
    let rules: Value = rules.iter().map(rule).collect();
    let run = json!({
        "tool": {"driver": {"name": "shardlens", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
        "invocations": [{"executionSuccessful": refusals.is_empty(), "toolExecutionNotifications": notifications}],
        "columnKind": "unicodeCodePoints",
        "results": results.collect::<Value>(),
    });
    json::write(&json!({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}))
}

/// What a result and a notification have in common.
fn entry(item: &Item, here: &Path) -> Value {
    let file = Some(item.file).filter(|file| !file.is_empty());
    let locations: Value =
        file.iter().map(|file| json!({"physicalLocation": location(file, item.place, here)})).collect();
    json!({"level": item.severity.name(), "message": message(&item.text()), "locations": locations})
}

/// In SARIF's plain text, `[words](address)` is a link.
fn message(text: &str) -> Value {
    json!({"text": text.replace("](", "\\](")})
}

fn artifact(file: &str, here: &Path) -> Value {
    let path = Path::new(file).strip_prefix(here).or(Path::new(file).strip_prefix(".")).unwrap_or(Path::new(file));
    let name = path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
    let encoded = utf8_percent_encode(name.trim_start_matches('/'), RESERVED);
    json!({"uri": format!("{}{encoded}", if path.is_absolute() { "file:///" } else { "" })})
}

fn region(place: Place) -> Value {
    json!({"startLine": place.line, "startColumn": place.column, "endLine": place.end.line, "endColumn": place.end.column})
}

/// Without a place among the file's lines it is the first, since GitHub wants a region.
fn location(file: &str, place: Option<Place>, here: &Path) -> Value {
    let region = place.filter(|place| place.cell.is_none()).map_or(json!({"startLine": 1}), region);
    json!({"artifactLocation": artifact(file, here), "region": region})
}

/// `None` for a fix in a notebook.
fn fix(title: &str, edits: &[(Place, &str)], here: &Path) -> Option<Value> {
    let mut files = IndexMap::<&str, Vec<Value>>::default();
    for (place, text) in edits {
        let replacement = json!({"deletedRegion": region(*place), "insertedContent": {"text": text}});
        files.entry(place.cell.is_none().then_some(place.file)?).or_default().push(replacement);
    }
    let changes =
        files.iter().map(|(file, all)| json!({"artifactLocation": artifact(file, here), "replacements": all}));
    Some(json!({"description": message(&escape::line(title)), "artifactChanges": changes.collect::<Value>()}))
}
