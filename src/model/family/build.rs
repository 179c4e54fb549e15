//! Runs a family's statements against a config.

use std::mem;

use ruff_python_ast::{Expr, ExprCall};

use super::expression::{Scope, name_of};
use super::syntax::{Field, Kind, Layer, Statement};
use super::{Builder, Built, Config, Line, Value, value};
use crate::error::{Error, Result};
use crate::model::Architecture;
use crate::{limits, words};

pub(super) fn run(statements: &[Statement], config: Config, builder: &mut dyn Builder) -> Result<Built> {
    let mut run = Building {
        scope: Scope::default(),
        blocks: Vec::new(),
        architecture: Architecture::default(),
        builder,
        layers: 0,
        steps: 0,
    };
    run.scope.config = config;
    run.all(statements)?;
    Ok(Built { config: run.scope.config, architecture: run.architecture })
}

struct Building<'a> {
    scope: Scope<'a>,
    blocks: Vec<(&'a str, &'a ExprCall, &'a [Statement])>,
    architecture: Architecture,
    builder: &'a mut dyn Builder,
    layers: u64,
    steps: u64,
}

impl<'a> Building<'a> {
    fn all(&mut self, statements: &'a [Statement]) -> Result<()> {
        let mut branch_taken = false;
        for statement in statements {
            self.steps += 1;
            limits::STEPS.check(self.steps, "the model")?;
            let Statement { kind, source, body } = statement;
            match kind {
                Kind::Field(field) => self.field(field, source)?,
                Kind::Let(name, expr) => {
                    let value = self.evaluate(expr, source)?;
                    self.scope.names.push((name, value));
                }
                Kind::Else(_) if branch_taken => {}
                Kind::If(test) | Kind::Else(Some(test)) => {
                    branch_taken = self.evaluate(test, source)?.truth();
                    self.all(if branch_taken { body } else { &[] })?;
                }
                Kind::Else(None) | Kind::Include => self.all(body)?,
                Kind::For(name, items) => {
                    let items = self.evaluate(items, source)?;
                    for item in items.items().map_err(|error| self.blame(error, source))? {
                        self.scoped([(*name, item.clone())], body)?;
                    }
                }
                Kind::With(config) => self.with(config, statement)?,
                Kind::Block(signature) => self.blocks.push((name_of(&signature.func)?, signature, body)),
                Kind::Use(call) => {
                    let (bound, body) = self.bind(call).map_err(|error| self.blame(error, source))?;
                    self.scoped(bound, body)?;
                }
                Kind::Refuse(test, why) => {
                    if self.evaluate(test, source)?.truth() {
                        return Err(Error::new(self.scope.fill(why)?));
                    }
                }
                Kind::Layer(layer) => self.layer(layer, statement)?,
            }
        }
        Ok(())
    }

    /// Runs `body` with more names, which end with it, as do those that it binds.
    fn scoped(&mut self, names: impl IntoIterator<Item = (&'a str, Value)>, body: &'a [Statement]) -> Result<()> {
        let outer = self.scope.names.len();
        self.scope.names.extend(names);
        self.all(body)?;
        self.scope.names.truncate(outer);
        Ok(())
    }

    fn evaluate(&mut self, expr: &'a Expr, source: &str) -> Result<Value> {
        self.scope.evaluate(expr).map_err(|error| self.blame(error, source))
    }

    /// Adds the config fields that the line reads, since the user can only mend those.
    fn blame(&self, error: Error, source: &str) -> Error {
        if error.is_limit() {
            return error;
        }
        let used = |name: &str| source.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name);
        let fields = self.scope.config.iter().filter(|(name, _)| used(name));
        let fields: Vec<_> = fields.map(|(name, value)| format!("`{name}` is {}", words::code(value))).collect();
        if fields.is_empty() {
            Error::new(format!("{error}, in {}", words::code(source)))
        } else {
            Error::new(format!("{error}: in the config, {}", words::list(fields, "and")))
        }
    }

    fn field(&mut self, field: &'a Field, source: &str) -> Result<()> {
        let name = field.names.first().copied().unwrap_or_default();
        let mut spellings = field.names.iter().filter_map(|name| self.scope.config.get(*name));
        let given = spellings.clone().find(|json| !json.is_null()).or(spellings.next().filter(|_| field.nullable));
        let mut value = match (given, &field.default) {
            (Some(json), _) => Value::from_json(json),
            (None, Some(default)) => self.evaluate(default, source)?,
            (None, None) => return Err(Error::new(format!("the config lacks `{name}`"))),
        };
        if let Some(annotation) = field.annotation.filter(|_| !value.is_none()) {
            value = annotate(name, annotation, &value)?;
        }
        self.scope.config.insert(name.to_owned(), value.to_json());
        self.scope.names.push((name, value));
        Ok(())
    }

    fn with(&mut self, config: &'a Expr, statement: &'a Statement) -> Result<()> {
        let nested = match self.evaluate(config, statement.source)? {
            Value::Map(nested) => (*nested).clone(),
            Value::None => Config::new(),
            other => return Err(self.blame(other.not("a nested config"), statement.source)),
        };
        let outer = mem::replace(&mut self.scope.config, nested);
        self.scoped([], &statement.body)?;
        self.scope.config = outer;
        Ok(())
    }

    /// The parameters of the block that `call` names, with their values, and its body.
    #[expect(clippy::type_complexity)]
    fn bind(&mut self, call: &'a ExprCall) -> Result<(Vec<(&'a str, Value)>, &'a [Statement])> {
        let name = name_of(&call.func)?;
        let block = self.blocks.iter().rfind(|(known, ..)| *known == name);
        let &(_, signature, body) = block.ok_or_else(|| Error::new(format!("there is no block `{name}`")))?;
        let mut bound = Vec::new();
        let mut positional = self.scope.all(&call.arguments.args)?.into_iter();
        let mut named = self.scope.keywords(call)?;
        let required = signature.arguments.args.iter().map(|parameter| (name_of(parameter).ok(), None));
        let optional = signature.arguments.keywords.iter().map(|k| (k.arg.as_deref(), Some(&k.value)));
        for (parameter, default) in required.chain(optional) {
            let parameter = parameter.unwrap_or_default();
            let by_name = || Some(named.swap_remove(named.iter().position(|(key, _)| *key == parameter)?).1);
            let value = match (positional.next().or_else(by_name), default) {
                (Some(value), _) => value,
                (None, Some(default)) => self.scope.evaluate(default)?,
                (None, None) => return Err(Error::new(format!("`{name}` needs `{parameter}`"))),
            };
            bound.push((parameter, value));
        }
        if positional.next().is_some() || !named.is_empty() {
            return Err(Error::new(format!("`{name}` is given an argument that it does not take")));
        }
        Ok((bound, body))
    }

    fn layer(&mut self, layer: &'a Layer, statement: &'a Statement) -> Result<()> {
        // Containers and activations own no variable, so a model may have more layers than variables.
        self.layers += 1;
        limits::VARIABLES.check(self.layers / 2, "the model")?;
        let line = self.line(layer).map_err(|error| self.blame(error, statement.source))?;
        if line.keyword == "architecture" {
            return describe(&mut self.architecture, &line).map_err(|error| self.blame(error, statement.source));
        }
        self.builder.open(&line).map_err(|error| self.blame(error, statement.source))?;
        self.scoped([], &statement.body)?;
        self.builder.close(&line)
    }

    fn line(&mut self, layer: &'a Layer) -> Result<Line<'a>> {
        let (name, class) = (self.scope.fill(&layer.name)?, self.scope.fill(&layer.class)?);
        let (arguments, fields) = match &layer.call {
            Some(call) => (self.scope.all(&call.arguments.args)?, self.scope.keywords(call)?),
            None => Default::default(),
        };
        Ok(Line { keyword: layer.keyword, name, class, arguments, fields })
    }
}

/// Checks a field against its annotation, and gives it the role that the annotation names.
fn annotate(name: &str, annotation: &str, value: &Value) -> Result<Value> {
    let least = i64::from(annotation != "count");
    let role = value::role(if annotation == "count" { "size" } else { annotation });
    let role = role.ok_or_else(|| Error::new(format!("`{annotation}` is not a role")))?;
    match value {
        Value::Int(number, _) if *number >= least => Ok(Value::Int(*number, role)),
        _ => Err(Error::new(format!(
            "the config's `{name}` must be a whole number from {least} to {}, not {}",
            i64::MAX,
            words::code(value.to_json())
        ))),
    }
}

fn describe(architecture: &mut Architecture, line: &Line) -> Result<()> {
    for (name, value) in &line.fields {
        let size = || if value.is_none() { Ok(None) } else { value.size().map(|(size, _)| Some(size)) };
        match *name {
            "blocks" => architecture.blocks = size()?,
            "hidden" => architecture.hidden = size()?,
            "query_heads" => architecture.query_heads = size()?,
            "kv_heads" => architecture.kv_heads = size()?,
            "head_size" => architecture.head_size = size()?,
            "vocabulary" => architecture.vocabulary = size()?,
            "active_experts" => architecture.active_experts = size()?,
            "has_logits" => architecture.has_logits = value.truth(),
            "tied_head" => architecture.tied_head = value.truth(),
            _ => return Err(Error::new(format!("`architecture` has no field `{name}`"))),
        }
    }
    Ok(())
}
