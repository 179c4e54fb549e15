//! `import`. A given file is evaluated once, in a scope of its own. Anything else is a library.

use std::mem::{replace, take};
use std::rc::Rc;

use ruff_python_ast as ast;

use super::machine::{Machine, Outcome};
use super::project::{File, ModulePath, dotted};
use super::scope::{Object, Scope, Sort};
use super::{Import, Kind, Value};
use crate::source::Span;

impl Machine<'_> {
    pub fn import(&mut self, statement: &ast::StmtImport) -> Outcome<()> {
        for alias in &statement.names {
            let (span, parts) = (self.span(alias), dotted(&alias.name));
            let named = if alias.asname.is_some() { &parts[..] } else { parts.get(..1).unwrap_or_default() };
            let module = match self.find_module(0, &parts, span)? {
                Some(_) => self.find_module(0, named, span)?,
                None => None,
            };
            let value = match module {
                Some(module) => Value::new(Kind::Object(module), span),
                None => self.import_library(alias.name.to_string(), &named.join("."), span)?,
            };
            self.bind(alias.asname.as_ref().map_or(&named.concat(), |name| name), value);
        }
        Ok(())
    }

    pub fn import_from(&mut self, statement: &ast::StmtImportFrom) -> Outcome<()> {
        let (level, name) = (statement.level, statement.module.as_ref().map_or("", |module| module));
        let module = self.find_module(level, &dotted(name), self.span(statement))?;
        for alias in &statement.names {
            let (span, full) = (self.span(alias), format!("{name}.{}", alias.name));
            if let (Some(module), "*") = (&module, alias.name.as_str()) {
                self.import_all(&module.attributes)?;
                continue;
            }
            let own = match module.as_ref().map(|module| module.attributes.own(&alias.name)) {
                Some(None) => {
                    self.find_module(level, &dotted(&full), span)?.map(|it| Value::new(Kind::Object(it), span))
                }
                found => found.flatten(),
            };
            let value = match own {
                Some(value) => value,
                None => self.import_library(full.clone(), &full, span)?,
            };
            self.bind(alias.asname.as_ref().unwrap_or(&alias.name), value);
        }
        Ok(())
    }

    fn import_all(&mut self, from: &Scope) -> Outcome<()> {
        let (names, listed) = (from.names.borrow().clone(), from.own("__all__").and_then(|all| all.items()));
        self.spend(names.len() * (1 + listed.as_ref().map_or(0, Vec::len) / 16))?;
        let is_public = |name: &str| match &listed {
            Some(listed) => listed.iter().any(|item| item.as_str() == Some(name)),
            None => !name.starts_with('_'),
        };
        names.into_iter().filter(|(name, _)| is_public(name)).for_each(|(name, value)| self.bind(&name, value));
        Ok(())
    }

    /// Records the import of `name`, and gives the value that stands for `path`.
    fn import_library(&mut self, name: String, path: &str, span: Span) -> Outcome {
        // A function that imports may be called many times, and only the first does anything.
        if !self.trace.imports.iter().rev().take(64).any(|import| import.span == span) {
            self.spend(8)?;
            let import = Import { name, span, at: self.at.clone() };
            self.trace.imports.push(import.clone());
            self.host.import(&import, &self.trace)?;
        }
        Ok(Value::external(None, path, span))
    }

    /// The given module of this name, after the packages that lead to it.
    fn find_module(&mut self, level: u32, parts: &[String], span: Span) -> Outcome<Option<Rc<Object>>> {
        let Some(mut path) = self.project.root_of(self.main, self.map.file, level, parts) else { return Ok(None) };
        self.spend(self.project.files.len())?;
        let mut module = if level > 0 { Some(self.module(&path, &path.join("."))?) } else { None };
        for (index, part) in parts.iter().enumerate() {
            path.push(part.clone());
            let inner = self.module(&path, &parts[..=index].join("."))?;
            if let Some(package) = module.filter(|package| package.attributes.own(part).is_none()) {
                package.attributes.define(part, Value::new(Kind::Object(inner.clone()), span));
            }
            module = Some(inner);
        }
        Ok(module)
    }

    fn module(&mut self, path: &ModulePath, name: &str) -> Outcome<Rc<Object>> {
        if let Some(module) = self.modules.get(path) {
            return Ok(module.clone());
        }
        let scope = self.trace.heap.scope(None);
        scope.define("__name__", Value::str(name, self.at.statement));
        let module = Rc::new(Object { sort: Sort::Module, attributes: scope.clone(), ..Object::default() });
        self.modules.insert(path.clone(), module.clone());
        let Some(file) = self.project.source_of(path) else { return Ok(module) };
        // It runs once, so what it defines stays whichever branch imports it.
        let outer = (take(&mut self.branches), take(&mut self.active), take(&mut self.frame), self.at.function.take());
        let (map, scope) = (self.map.clone(), replace(&mut self.scope, scope));
        let result = self.run_file(file);
        (self.branches, self.active, self.frame, self.at.function) = outer;
        (self.map, self.scope) = (map, scope);
        result.map(|()| module)
    }

    /// Evaluates the programs of a file in the present scope, as the cells of one notebook.
    pub fn run_file(&mut self, file: &File) -> Outcome<()> {
        self.trace.files.insert(file.id);
        let broken = file.programs.iter().flat_map(|program| &program.broken);
        self.broken.extend(broken.map(|it| ((it.span.file, it.span.start.into()), it.clone())));
        let outer = take(&mut self.cells);
        for program in &file.programs {
            self.map = program.map.clone();
            self.block(&program.body)?;
        }
        let cells = replace(&mut self.cells, outer);
        self.run_cells(cells)
    }
}
