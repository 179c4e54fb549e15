//! Library calls that turn back to the script's own functions and classes.

use std::rc::Rc;

use super::arguments::Arguments;
use super::machine::{Machine, Outcome};
use super::scope::Object;
use super::stdlib::typed;
use super::{Kind, Value};
use crate::input::Span;

impl Machine<'_> {
    /// What follows from the call of `spawn` or `parse_args_into_dataclasses` that gave `result`.
    pub fn call_back(&mut self, result: Value, arguments: &Arguments, span: Span) -> Outcome {
        if let Some(worker @ Value { kind: Kind::Function(..), .. }) = arguments.get(0, "fn") {
            let rank = Value::per_rank("the rank of the process", [0, 1].map(Kind::Int), span);
            let given = arguments.get(1, "args").and_then(Value::items).unwrap_or_default();
            self.call(worker, [vec![rank], given].concat().into(), span)?;
            return Ok(result);
        }
        let parser = self.trace.call_of(&result).and_then(|call| self.trace.calls.get(call.callee.root?));
        let classes = parser
            .filter(|parser| parser.name().ends_with("Parser"))
            .and_then(|parser| parser.argument(0, "dataclass_types"));
        let (Some(classes), Some(parsed)) =
            (classes.map(|classes| classes.items().unwrap_or_else(|| vec![classes.clone()])), result.as_external())
        else {
            return Ok(result);
        };
        let mut instances = Vec::new();
        for (index, class) in classes.iter().enumerate() {
            instances.push(match &class.kind {
                Kind::Object(own) => self.parse_dataclass(own, class, span)?,
                _ => parsed.member(&index.to_string()).at(span),
            });
        }
        if arguments.keyword("return_remaining_strings").is_some() {
            instances.push(Value::list(Vec::new(), span));
        }
        Ok(Value::tuple(instances, span))
    }

    /// An instance of a dataclass whose fields are command-line arguments.
    fn parse_dataclass(&mut self, class: &Rc<Object>, value: &Value, span: Span) -> Outcome {
        let mut arguments = Arguments::default();
        for name in &class.fields {
            let given = self.host.setting(name, span).map(typed);
            let default = class.ancestry().find_map(|class| class.attributes.own(name));
            let list =
                default.as_ref().filter(|default| default.items().is_some()).and(given.as_ref()).and_then(|given| {
                    Some(Value::list(
                        given.as_str()?.split(' ').map(|item| typed(Value::str(item, given.span))).collect(),
                        given.span,
                    ))
                });
            let required = || Value::unknown(format!("the command-line argument `--{name}`"), span);
            let chosen = list.or(given).or(default.filter(|default| !default.is_opaque())).unwrap_or_else(required);
            self.note_setting(format!("--{name}"), &chosen);
            arguments.keywords.push((name.clone(), chosen));
        }
        self.call(value, arguments, span)
    }
}
