//! What a block would do, as far as its syntax tree tells without evaluating it.

use std::rc::Rc;

use ruff_python_ast::statement_visitor::{self, StatementVisitor};
use ruff_python_ast::visitor::{self, Visitor};
use ruff_python_ast::{Expr, ExprContext, Stmt};

use super::project::dotted;
use super::scope::Scope;
use crate::maps::IndexSet;

/// The names in a block that was not evaluated.
#[derive(Clone, Debug, Default)]
pub(crate) struct Outline {
    /// What it calls, dotted and with imports resolved. A receiver that is no imported name is `?`.
    pub calls: IndexSet<String>,
    /// The keywords of its calls, the string keys of its dicts, and the keys and attributes that it assigns.
    pub keywords: IndexSet<String>,
    /// The modules that it may import, each with the number of its leading dots.
    pub imports: IndexSet<(u32, Vec<String>)>,
    /// Whether it compares `__name__`, as a file does that can be run.
    pub asks_if_main: bool,
    /// Its strings that could be the path of a file.
    pub paths: IndexSet<String>,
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
    fn visit_stmt(&mut self, statement: &'a Stmt) {
        match statement {
            Stmt::Import(import) => self.outline.imports.extend(import.names.iter().map(|it| (0, dotted(&it.name)))),
            Stmt::ImportFrom(import) => {
                let module = dotted(import.module.as_ref().map_or("", |module| module));
                let members = import.names.iter().map(|alias| [module.clone(), vec![alias.name.to_string()]].concat());
                self.outline.imports.extend(members.chain([module.clone()]).map(|path| (import.level, path)));
            }
            _ => visitor::walk_stmt(self, statement),
        }
    }

    fn visit_expr(&mut self, expression: &'a Expr) {
        let text = |key: &Expr| Some(key.as_string_literal_expr()?.value.to_str().to_owned());
        match expression {
            Expr::Call(call) => {
                self.outline.calls.insert(self.path(&call.func));
                let names = call.arguments.keywords.iter().filter_map(|keyword| keyword.arg.as_ref());
                self.outline.keywords.extend(names.map(ToString::to_string));
            }
            Expr::StringLiteral(_) => {
                self.outline.paths.extend(text(expression).filter(|it| it.contains('.') && !it.contains([' ', '\n'])));
            }
            Expr::Compare(test) => {
                self.outline.asks_if_main |= test.left.as_name_expr().is_some_and(|it| it.id == "__name__")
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

/// The targets of a block's assignments, but for those of the functions and classes that it defines.
pub(super) fn assigned(block: &[Stmt]) -> Vec<&Expr> {
    struct Targets<'a>(Vec<&'a Expr>);

    impl<'a> StatementVisitor<'a> for Targets<'a> {
        fn visit_stmt(&mut self, statement: &'a Stmt) {
            match statement {
                Stmt::Assign(statement) => self.0.extend(statement.targets.iter().flat_map(|target| match target {
                    Expr::Tuple(tuple) => &tuple.elts[..],
                    _ => std::slice::from_ref(target),
                })),
                Stmt::AugAssign(statement) => self.0.push(&statement.target),
                Stmt::FunctionDef(_) | Stmt::ClassDef(_) => {}
                _ => statement_visitor::walk_stmt(self, statement),
            }
        }
    }

    let mut targets = Targets(Vec::new());
    targets.visit_body(block);
    targets.0
}
