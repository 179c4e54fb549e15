//! Methods of strings.

use super::arguments::Arguments;
use super::machine::{Machine, Outcome, boolean};
use super::{Kind, Value};
use crate::source::Span;

impl Machine<'_> {
    /// `None` for a method that we do not follow, or one with an unknown argument.
    pub fn string_method(
        &mut self,
        text: &str,
        name: &str,
        arguments: &Arguments,
        span: Span,
    ) -> Outcome<Option<Value>> {
        self.spend(text.len() / 16)?;
        let values = arguments.positional.as_slice();
        let strings: Vec<&str> = values.iter().map_while(Value::as_str).collect();
        let count = values.get(strings.len()).or(arguments.keyword("maxsplit")).map(Value::as_u64);
        let made = match (name, strings.as_slice(), count) {
            ("format", ..) => return self.format(text, arguments, span).map(Some),
            ("join", ..) => return values.first().map_or(Ok(None), |items| self.join(text, items, span)),
            ("startswith" | "endswith", ..) => {
                let [wanted] = values else { return Ok(None) };
                let choices = wanted.items().unwrap_or_else(|| vec![wanted.clone()]);
                self.spend(choices.len())?;
                let test = |choice: &Value| {
                    choice
                        .as_str()
                        .map(|end| if name == "startswith" { text.starts_with(end) } else { text.ends_with(end) })
                };
                return Ok(choices
                    .iter()
                    .map(test)
                    .collect::<Option<Vec<_>>>()
                    .map(|each| boolean(each.contains(&true), span)));
            }
            (_, _, Some(None)) => return Ok(None),
            ("split" | "rsplit" | "splitlines" | "partition" | "rpartition", ..) => {
                return self.split(text, name, &strings, count.flatten(), span);
            }
            ("isdigit", [], None) => {
                return Ok(Some(boolean(!text.is_empty() && text.bytes().all(|b| b.is_ascii_digit()), span)));
            }
            ("count", [part], None) => return Ok(Some(Value::int(text.matches(part).count() as i64, span))),
            ("find", [part], None) => {
                return Ok(Some(Value::int(text.find(part).map_or(-1, |at| text[..at].chars().count() as i64), span)));
            }
            ("lower" | "casefold", [], None) => text.to_lowercase(),
            ("upper", [], None) => text.to_uppercase(),
            ("strip" | "lstrip" | "rstrip", [] | [_], None) => {
                self.spend(text.len().saturating_mul(strings.first().map_or(0, |set| set.len())) / 256)?;
                let stripped = |c: char| strings.first().map_or(c.is_whitespace(), |set| set.contains(c));
                let left = if name == "rstrip" { text } else { text.trim_start_matches(stripped) };
                if name == "lstrip" { left } else { left.trim_end_matches(stripped) }.to_owned()
            }
            ("removeprefix", [prefix], None) => text.strip_prefix(prefix).unwrap_or(text).to_owned(),
            ("removesuffix", [suffix], None) => text.strip_suffix(suffix).unwrap_or(text).to_owned(),
            ("replace", [old, new], count) => {
                let times = count.flatten().unwrap_or(u64::MAX).min(text.matches(old).count() as u64);
                self.reserve_string(times.saturating_mul(new.len() as u64))?;
                text.replacen(old, new, times as usize)
            }
            ("zfill", [], Some(Some(width))) => {
                self.reserve_string(width)?;
                "0".repeat((width as usize).saturating_sub(text.chars().count())) + text
            }
            _ => return Ok(None),
        };
        self.string(made, span).map(Some)
    }

    fn join(&mut self, separator: &str, items: &Value, span: Span) -> Outcome<Option<Value>> {
        let collected = self.collect(items)?;
        let Some(parts) =
            collected.as_ref().and_then(|items| items.iter().map(Value::as_str).collect::<Option<Vec<_>>>())
        else {
            self.trace.joins.insert(span, separator.into());
            return Ok(Some(Value { span, ..self.blame(collected.iter().flatten().chain([items]), span) }));
        };
        self.reserve_string(parts.iter().map(|part| (part.len() + separator.len()) as u64).sum())?;
        Ok(Some(Value::str(parts.join(separator), span)))
    }

    fn split(
        &mut self,
        text: &str,
        name: &str,
        separator: &[&str],
        most: Option<u64>,
        span: Span,
    ) -> Outcome<Option<Value>> {
        let limit = most.and_then(|most| usize::try_from(most).ok()).map_or(usize::MAX, |most| most.saturating_add(1));
        let parts: Vec<&str> = match (name, separator) {
            (_, [""]) => return Ok(None),
            ("splitlines", []) => text.lines().collect(),
            ("split", []) if most.is_none() => text.split_whitespace().collect(),
            ("split", [separator]) => text.splitn(limit, separator).collect(),
            ("rsplit", [separator]) => text.rsplitn(limit, separator).collect::<Vec<_>>().into_iter().rev().collect(),
            ("partition", [separator]) => {
                text.split_once(separator).map_or(vec![text, "", ""], |(a, b)| vec![a, separator, b])
            }
            ("rpartition", [separator]) => {
                text.rsplit_once(separator).map_or(vec!["", "", text], |(a, b)| vec![a, separator, b])
            }
            _ => return Ok(None),
        };
        self.reserve_list(parts.len() as u64)?;
        let parts: Vec<_> = parts.into_iter().map(|part| Value::str(part, span)).collect();
        Ok(Some(if name.ends_with("partition") {
            Value::new(Kind::Tuple(parts.into()), span)
        } else {
            Value::list(parts, span)
        }))
    }
}
