//! The given files as Python's import system sees them.

use std::cell::OnceCell;

use super::{Outline, Program};
use crate::maps::{HashSet, IndexSet};

/// The folders of a path, and then the module's own name.
pub(super) type ModulePath = Vec<String>;

/// The programs of one input.
pub(crate) struct File<'a> {
    pub id: u32,
    pub programs: Vec<&'a Program>,
    folder: ModulePath,
    /// `None` if it cannot be imported, as a notebook cannot. A package's `__init__.py` has the path of its folder.
    module: Option<ModulePath>,
    outline: OnceCell<Outline>,
}

impl File<'_> {
    /// Whether it is a script, as against shell lines or prose.
    pub fn does_work(&self) -> bool {
        !self.outline().imports.is_empty()
    }

    pub fn outline(&self) -> &Outline {
        self.outline.get_or_init(|| Outline::of(self.programs.iter().map(|it| &*it.body), &Default::default()))
    }
}

pub(crate) struct Project<'a> {
    pub files: Vec<File<'a>>,
    /// Every module, and every folder that holds one.
    modules: HashSet<ModulePath>,
    /// Packages that a given file of the same name does not stand for.
    libraries: &'a [&'a str],
}

/// The parts of a path, with `.` and `..` worked out as far as they can be.
pub(crate) fn path_parts(path: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    for part in path.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")) {
        match (part, parts.last()) {
            ("..", Some(&last)) if last != ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts
}

impl<'a> Project<'a> {
    /// `name` gives the path of the input with an id.
    pub fn new(programs: &'a [Program], name: impl Fn(u32) -> &'a str, libraries: &'a [&'a str]) -> Self {
        let file = |programs: &'a [Program]| {
            let id = programs[0].map.file;
            let mut folder: ModulePath = path_parts(name(id)).into_iter().map(str::to_owned).collect();
            let module = folder.pop().and_then(|name| match name.strip_suffix(".py")? {
                "__init__" => Some(folder.clone()),
                stem => Some([&folder[..], &[stem.to_owned()]].concat()),
            });
            File { id, programs: programs.iter().collect(), folder, module, outline: OnceCell::new() }
        };
        let files: Vec<_> = programs.chunk_by(|a, b| a.map.file == b.map.file).map(file).collect();
        let paths = files.iter().filter_map(|file| file.module.as_ref());
        let modules = paths.flat_map(|path| (1..=path.len()).map(|length| path[..length].to_vec())).collect();
        Self { files, modules, libraries }
    }

    pub fn file(&self, id: u32) -> Option<&File<'a>> {
        self.files.binary_search_by_key(&id, |file| file.id).ok().map(|index| &self.files[index])
    }

    /// The file of a module. A folder without `__init__.py` has none.
    pub(super) fn source_of(&self, path: &[String]) -> Option<&File<'a>> {
        self.files.iter().find(|file| file.module.as_deref() == Some(path))
    }

    pub(super) fn has(&self, path: &[String]) -> bool {
        self.modules.contains(path)
    }

    /// The folder in which `importer` finds the module `dotted`, after `level` leading dots, when `main` is run.
    pub(super) fn root_of(&self, main: u32, importer: u32, level: u32, dotted: &[String]) -> Option<ModulePath> {
        let (main, importer) = (self.file(main).filter(|_| self.files.len() > 1)?, self.file(importer)?);
        let holds = |root: &ModulePath| {
            let path = [root, dotted].concat();
            dotted.is_empty() || (self.has(&path) && (level > 0 || importer.module.as_ref() != Some(&path)))
        };
        if level > 0 {
            let length = importer.folder.len().checked_sub(level as usize - 1)?;
            return Some(importer.folder[..length].to_vec()).filter(holds);
        }
        if self.libraries.contains(&dotted.first()?.as_str()) {
            return None;
        }
        // Beside the script, as Python looks. Above it too, for a project that is installed or run with `-m`.
        let above = (0..=main.folder.len()).rev().map(|length| main.folder[..length].to_vec());
        let mut roots = above.flat_map(|root| [root.clone(), [root, vec!["src".to_owned()]].concat()]);
        roots.find(holds).or_else(|| {
            ["sys.path.append", "sys.path.insert"].iter().find(|name| main.outline().calls(name))?;
            let mut roots = self.modules.iter().filter(|root| holds(root));
            roots.next().filter(|_| roots.next().is_none()).cloned()
        })
    }

    /// The other files that running `main` may import, at any depth.
    pub fn imported_by(&self, main: u32) -> Vec<u32> {
        let (mut found, mut next) = (IndexSet::from_iter([main]), 0);
        while let Some(file) = found.get_index(next).and_then(|id| self.file(*id)).filter(|_| self.files.len() > 1) {
            for (level, dotted) in &file.outline().imports {
                let Some(root) = self.root_of(main, file.id, *level, dotted) else { continue };
                let paths = (0..=dotted.len()).map(|length| [&root, &dotted[..length]].concat());
                found.extend(paths.skip(usize::from(*level == 0)).filter_map(|path| Some(self.source_of(&path)?.id)));
            }
            next += 1;
        }
        found.into_iter().skip(1).collect()
    }
}

pub(super) fn dotted(name: &str) -> Vec<String> {
    name.split('.').filter(|part| !part.is_empty()).map(str::to_owned).collect()
}
