//! The places in a script where the properties make their changes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use ruff_python_ast::token::TokenKind;
use ruff_python_ast::visitor::{self, Visitor};
use ruff_python_ast::{Alias, Expr, Keyword, Parameter, Stmt};
use ruff_text_size::Ranged;

#[derive(Default)]
pub struct Places {
    /// Where a statement's last line ends.
    pub line_ends: Vec<usize>,
    /// Each variable that the script assigns, with all its uses.
    pub variables: BTreeMap<String, Vec<Range<usize>>>,
    /// The values of keywords, of dicts' entries and of assignments that are written out.
    pub settings: Vec<Range<usize>>,
    assigned: BTreeSet<String>,
    /// Names that mean something to a caller or a library too.
    fixed: BTreeSet<String>,
}

impl Places {
    /// `None` for what is not plain Python. Magic lines count as comments.
    pub fn of(script: &str) -> Option<Self> {
        let is_magic = |line: &str| line.starts_with(['%', '!']);
        let plain: String = script
            .split_inclusive('\n')
            .map(|line| if is_magic(line) { format!("#{}", &line[1..]) } else { line.to_owned() })
            .collect();
        let parsed = ruff_python_parser::parse_module(&plain).ok()?;
        let mut places = Self::default();
        places.visit_body(parsed.suite());
        let ends = parsed.tokens().iter().filter(|token| token.kind() == TokenKind::Newline);
        places.line_ends = ends.map(|token| token.start().into()).collect();
        let Self { variables, assigned, fixed, .. } = &mut places;
        variables.retain(|name, _| assigned.contains(name) && !fixed.contains(name));
        Some(places)
    }

    fn setting(&mut self, value: &Expr) {
        if value.is_literal_expr() || matches!(value, Expr::List(_) | Expr::Tuple(_) | Expr::Attribute(_)) {
            self.settings.push(value.range().into());
        }
    }
}

impl Visitor<'_> for Places {
    fn visit_stmt(&mut self, statement: &Stmt) {
        match statement {
            Stmt::Assign(assignment) => self.setting(&assignment.value),
            Stmt::ClassDef(class) => {
                let fields = class.body.iter().filter_map(|field| match field {
                    Stmt::AnnAssign(field) => field.target.as_name_expr(),
                    Stmt::Assign(field) => field.targets.first()?.as_name_expr(),
                    _ => None,
                });
                self.fixed.extend(fields.map(|field| field.id.to_string()));
            }
            Stmt::Global(global) => self.fixed.extend(global.names.iter().map(ToString::to_string)),
            _ => {}
        }
        visitor::walk_stmt(self, statement);
    }

    fn visit_expr(&mut self, expression: &Expr) {
        match expression {
            Expr::Name(name) => {
                self.variables.entry(name.id.to_string()).or_default().push(name.range.into());
                self.assigned.extend(name.ctx.is_store().then(|| name.id.to_string()));
            }
            Expr::Dict(dict) => dict.items.iter().for_each(|item| self.setting(&item.value)),
            Expr::Call(call) => call.arguments.args.iter().for_each(|argument| self.setting(argument)),
            _ => {}
        }
        visitor::walk_expr(self, expression);
    }

    fn visit_keyword(&mut self, keyword: &Keyword) {
        self.setting(&keyword.value);
        visitor::walk_keyword(self, keyword);
    }

    fn visit_parameter(&mut self, parameter: &Parameter) {
        self.fixed.insert(parameter.name.to_string());
    }

    fn visit_alias(&mut self, alias: &Alias) {
        self.fixed.insert(alias.asname.as_ref().unwrap_or(&alias.name).to_string());
    }
}
