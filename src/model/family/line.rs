//! A layer line, evaluated, as a builder receives it.

use super::Value;
use crate::error::{Error, Result};
use crate::model::Job;

/// `keyword path Class: arguments, field=value`.
#[derive(Debug)]
pub(crate) struct Line<'a> {
    pub keyword: &'static str,
    /// Its own path, without those of the lines that it is indented under. May be empty.
    pub name: String,
    /// Empty when the line names none.
    pub class: String,
    pub arguments: Vec<Value>,
    pub fields: Vec<(&'a str, Value)>,
}

impl Line<'_> {
    /// Its whole path, given that of the line above. A name that starts with `separator` has no prefix.
    pub fn path(&self, parent: &str, separator: &str) -> String {
        match self.name.strip_prefix(separator) {
            Some(whole) => whole.to_owned(),
            None if parent.is_empty() || self.name.is_empty() => [parent, &self.name].concat(),
            None => [parent, separator, &self.name].concat(),
        }
    }

    pub fn argument(&self, position: usize) -> Result<&Value> {
        let lacking = || Error::new(format!("`{}` lacks argument {}", self.keyword, position + 1));
        self.arguments.get(position).ok_or_else(lacking)
    }

    /// A named field, unless it is absent or `None`.
    pub fn field(&self, name: &str) -> Option<&Value> {
        self.fields.iter().find(|(key, value)| *key == name && !value.is_none()).map(|(_, value)| value)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.field(name).is_some_and(Value::truth)
    }

    /// Refuses any other field, so that a slip in a family file cannot pass unseen.
    pub fn allow(&self, names: &[&str]) -> Result<()> {
        match self.fields.iter().find(|(key, _)| !names.contains(key)) {
            Some((key, _)) => Err(Error::new(format!("`{}` has no field `{key}`", self.keyword))),
            None => Ok(()),
        }
    }

    /// The `job` field.
    pub fn job(&self) -> Result<Job> {
        let Some(job) = self.field("job") else { return Ok(Job::Other) };
        Ok(match job.text()? {
            "token_embedding" => Job::TokenEmbedding,
            "query" => Job::Query,
            "key" => Job::Key,
            "value" => Job::Value,
            "fused_qkv" => Job::FusedQkv,
            "attention_output" => Job::AttentionOutput,
            "gate" => Job::Gate,
            "up" => Job::Up,
            "fused_gate_up" => Job::FusedGateUp,
            "down" => Job::Down,
            "router" => Job::Router,
            "head" => Job::Head,
            _ => return Err(job.not("a job")),
        })
    }
}
