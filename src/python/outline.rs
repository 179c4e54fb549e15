//! What a block would do, as far as its syntax tree tells without evaluating it.

use std::rc::Rc;

use ruff_python_ast::visitor::{self, Visitor};
use ruff_python_ast::{Expr, ExprContext, Stmt};

use super::scope::Scope;
use crate::maps::IndexSet;

/// The names in a block that was not evaluated.
#[derive(Clone, Debug, Default)]
pub(crate) struct Outline {
    /// What it calls, dotted and with imports resolved. A receiver that is no imported name is `?`.
    pub calls: IndexSet<String>,
    /// The keywords of its calls, the string keys of its dicts, and the keys and attributes that it assigns.
    pub keywords: IndexSet<String>,
}

impl Outline {
    pub(super) fn of<'a>(blocks: impl IntoIterator<Item = &'a [Stmt]>, scope: &Rc<Scope>) -> Self {
        let mut reader = Reader { outline: Self::default(), scope };
        blocks.into_iter().for_each(|block| reader.visit_body(block));
        reader.outline
    }

    /// Whether it calls something whose last name, or last dotted names, are `name`.
    pub fn calls(&self, name: &str) -> bool {
        self.calls.iter().filter_map(|path| path.strip_suffix(name)).any(|rest| rest.is_empty() || rest.ends_with('.'))
    }
}

struct Reader<'s> {
    outline: Outline,
    scope: &'s Rc<Scope>,
}

impl Reader<'_> {
    fn path(&self, expression: &Expr) -> String {
        match expression {
            Expr::Name(name) => match self.scope.lookup(&name.id) {
                Some(value) => value.as_external().filter(|it| it.root.is_none()).map_or("?", |it| &it.path).to_owned(),
                None => name.id.to_string(),
            },
            Expr::Attribute(attribute) => format!("{}.{}", self.path(&attribute.value), attribute.attr),
            _ => "?".to_owned(),
        }
    }
}

impl<'a> Visitor<'a> for Reader<'_> {
    fn visit_expr(&mut self, expression: &'a Expr) {
        let text = |key: &Expr| Some(key.as_string_literal_expr()?.value.to_str().to_owned());
        match expression {
            Expr::Call(call) => {
                self.outline.calls.insert(self.path(&call.func));
                let names = call.arguments.keywords.iter().filter_map(|keyword| keyword.arg.as_ref());
                self.outline.keywords.extend(names.map(ToString::to_string));
            }
            Expr::Dict(dict) => self.outline.keywords.extend(dict.iter_keys().flatten().filter_map(text)),
            Expr::Subscript(item) if item.ctx == ExprContext::Store => self.outline.keywords.extend(text(&item.slice)),
            Expr::Attribute(attribute) if attribute.ctx == ExprContext::Store => {
                self.outline.keywords.insert(attribute.attr.to_string());
            }
            _ => {}
        }
        visitor::walk_expr(self, expression);
    }
}
