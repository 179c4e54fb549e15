//! Which analyses each open file takes part in, and when they are out of date.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;

use gen_lsp_types::{Location, Uri};

use super::documents::{Documents, File};
use super::setup::{self, Outcome, Setup, offline};
use super::transport::log;
use super::unit::{self, Unit};
use super::{guarded, relevance};
use crate::checks::unused_ignore;
use crate::cli::blocks::{self, Defaults, Page, Sieve};
use crate::cli::{files, project};
use crate::error::Result;
use crate::finding::{Code, Finding};
use crate::maps::{HashMap, IndexMap};
use crate::{Input, Options, limits};

/// When a file on disk was last written, and its length. `None` if there is none.
type Stamp = Option<(SystemTime, u64)>;

fn stamp(path: &Path) -> Stamp {
    path.metadata().and_then(|file| Ok((file.modified()?, file.len()))).ok()
}

/// Why something that is ours could not be checked.
pub(super) struct Problem {
    pub location: Location,
    pub message: String,
    pub is_half_typed: bool,
}

/// All that is known about one open file.
#[derive(Default)]
struct Check {
    units: Vec<Rc<Unit>>,
    problems: Vec<Problem>,
    /// The files that it was made from or asked for, by their identity.
    read: HashMap<PathBuf, Stamp>,
    /// For each unit, the run that it is the analysis of. Empty if the file belongs to no run of the project.
    runs: Vec<String>,
    /// How many statements did not parse when its files were last as they are saved.
    saved_faults: usize,
    is_fresh: bool,
}

pub(super) struct Workspace {
    pub documents: Documents,
    checks: IndexMap<Uri, Check>,
}

impl Workspace {
    pub fn new(documents: Documents) -> Self {
        Self { documents, checks: IndexMap::default() }
    }

    /// Changes the documents, and marks all that rests on the one at `uri` as out of date.
    pub fn change(&mut self, uri: &Uri, change: impl FnOnce(&mut Documents)) {
        let key = |documents: &Documents| documents.files.get(uri).map(|file| file.key.clone());
        let before = key(&self.documents);
        change(&mut self.documents);
        let Some(key) = key(&self.documents).or(before) else { return };
        self.checks.retain(|uri, _| self.documents.files.contains_key(uri));
        for (own, check) in &mut self.checks {
            check.is_fresh &= own != uri && !check.read.contains_key(&key);
        }
    }

    /// Says whether a file has changed on disk.
    pub fn look_at_disk(&mut self) -> bool {
        let mut stamps = HashMap::default();
        for check in self.checks.values_mut() {
            check.is_fresh &=
                check.read.iter().all(|(path, old)| *stamps.entry(path.clone()).or_insert_with(|| stamp(path)) == *old);
        }
        self.checks.values().any(|check| !check.is_fresh)
    }

    /// Brings one file up to date, and says whether any needed it.
    pub fn check_next(&mut self) -> bool {
        let is_stale = |uri: &&Uri| self.checks.get(*uri).is_none_or(|check| !check.is_fresh);
        let Some(uri) = self.documents.files.keys().find(is_stale).cloned() else { return false };
        let check = guarded(|| Ok(self.check(&uri))).unwrap_or_else(|error| {
            log(&format!("{uri} was not checked: {}", error.message));
            Check::default()
        });
        self.checks.insert(uri, Check { is_fresh: true, ..check });
        true
    }

    /// The analyses to show. A file that is a part of another's run, as the config that a script names is, has none of its own.
    pub fn units(&self) -> Vec<&Rc<Unit>> {
        let (mut units, ours) =
            (Vec::<&Rc<Unit>>::new(), || self.checks.iter().filter(|(_, check)| !check.units.is_empty()));
        for (uri, check) in ours() {
            let key = &self.documents.files[uri].key;
            let holds_it = |unit: &Rc<Unit>| {
                unit.marker.is_none()
                    && unit.inputs.len() > check.units[0].inputs.len()
                    && unit.inputs.iter().any(|input| files::identity(Path::new(&input.name)) == *key)
            };
            let mut others = ours().filter(|(other, check)| *other != uri && check.read.contains_key(key));
            if !check.runs.is_empty() || !others.any(|(_, other)| other.units.iter().any(holds_it)) {
                let new: Vec<_> =
                    check.units.iter().filter(|unit| !units.iter().any(|it| Rc::ptr_eq(it, unit))).collect();
                units.extend(new);
            }
        }
        units
    }

    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.checks.values().flat_map(|check| &check.problems)
    }

    fn check(&self, uri: &Uri) -> Check {
        let (file, mut check) = (&self.documents.files[uri], Check::default());
        let mut wanted = Vec::new();
        let read = files::among(self.documents.buffers(), || self.fill(&mut check, uri, file, &mut wanted));
        let settings = file.path.ancestors().skip(1).flat_map(|folder| project::NAMES.map(|name| folder.join(name)));
        let paths = read.into_iter().chain(wanted).chain(settings).map(|path| files::identity(&path));
        check.read.extend(paths.map(|path| (path.clone(), stamp(&path))));
        check
    }

    /// `wanted` gains the paths that matter though they were not read.
    fn fill(&self, check: &mut Check, uri: &Uri, file: &File, wanted: &mut Vec<PathBuf>) {
        let Ok(own) = files::read(&file.path) else { return };
        let setup = Setup::of(&file.path, self.documents.folder_of(&file.path));
        let (inputs, options, analysis) = match &setup {
            _ if blocks::is_page(&own.name) => return self.fill_page(check, uri, &own, &setup),
            Ok(setup) if !setup.runs.is_empty() => return self.fill_runs(check, uri, setup, wanted),
            _ if own.length > limits::EDITED_SIZE.most || !relevance::may_be_ours(&own) => return,
            Ok(setup) => setup.analyse(&setup.alone, wanted),
            Err(error) => (Vec::new(), Options::default(), Err(error.clone())),
        };
        let named = inputs.iter().skip(1).filter(|input| !input.is_model).cloned();
        if relevance::is_ours(&[own].into_iter().chain(named).collect::<Vec<_>>(), &analysis) {
            self.add(check, uri, (inputs, options, analysis));
        }
    }

    fn fill_runs(&self, check: &mut Check, uri: &Uri, setup: &Setup, wanted: &mut Vec<PathBuf>) {
        for run in &setup.runs {
            // The open files of one run share its analysis.
            let name = format!("{run:?}");
            let fresh = self.checks.values().filter(|other| other.is_fresh);
            let mut done = fresh.filter_map(|other| Some((other, other.runs.iter().position(|it| *it == name)?)));
            if let Some((other, index)) = done.next() {
                check.units.push(other.units[index].clone());
                check.saved_faults = other.saved_faults;
                wanted.extend(other.read.keys().cloned());
            } else {
                let outcome = setup.analyse(run, wanted);
                wanted.extend(run.paths().map(Path::to_owned));
                // The files of a folder may be anything.
                let is_named = setup::names(run, &self.documents.files[uri].path);
                if outcome.2.is_ok() || is_named {
                    self.add(check, uri, outcome);
                }
            }
            check.runs.resize(check.units.len(), name);
        }
    }

    fn fill_page(&self, check: &mut Check, uri: &Uri, own: &Input, setup: &Result<Setup>) {
        let Some((page, text)) = Page::read(own).zip(self.documents.texts.get(uri)) else { return };
        let given = setup
            .as_ref()
            .map_err(Clone::clone)
            .and_then(|setup| Ok((setup, setup.of_page(&self.documents.files[uri].path).read()?)));
        let (setup, (inputs, options)) = match given {
            Ok(given) => given,
            Err(error) => return self.add(check, uri, (Vec::new(), Options::default(), Err(error))),
        };
        let analyse = |inputs: &mut _, options: &mut _| offline(&setup.folder).answer(inputs, options);
        let defaults =
            Defaults { model: inputs.iter().find(|input| input.is_model), options: &options, analyse: &analyse };
        let (mut units, is_half_typed) = (Vec::new(), self.documents.files[uri].is_edited);
        for block in page.check(&defaults) {
            match block {
                Ok(block) => units.push(Unit::of_block(block, text, &self.documents)),
                Err(flaw) => {
                    let location = text.locate(unit::shifted(flaw.place, unit::mark(text)));
                    check.problems.push(Problem { location, message: flaw.message, is_half_typed });
                }
            }
        }
        units.into_iter().for_each(|unit| self.keep(check, uri, unit));
    }

    fn add(&self, check: &mut Check, uri: &Uri, (inputs, options, analysis): Outcome) {
        let error = match analysis {
            Ok(analysis) => {
                return self.keep(check, uri, Unit::new(inputs, options, analysis, &Sieve::default(), &self.documents));
            }
            Err(error) => error,
        };
        let file = &self.documents.files[uri];
        let first_cell = file.cells.iter().flatten().next().map(|cell| &cell.document);
        let Some(text) = self.documents.texts.get(first_cell.unwrap_or(uri)) else { return };
        let (location, is_half_typed) = (text.locate(0..text.line_end(0)), file.is_edited || self.is_edited(&inputs));
        check.problems.push(Problem { location, message: format!("Not checked: {error}"), is_half_typed });
    }

    fn is_edited(&self, inputs: &[Input]) -> bool {
        inputs.iter().any(|input| self.documents.at(Path::new(&input.name)).is_some_and(|(_, file)| file.is_edited))
    }

    /// A statement that is being typed is left out of the analysis, and its absence may look like a mistake. So until it
    /// parses, or is saved, no new finding is shown.
    fn keep(&self, check: &mut Check, uri: &Uri, mut unit: Unit) {
        let is_fault = |finding: &Finding| finding.code == Code::SYNTAX_ERROR;
        let (faults, earlier) = (unit.report.findings.iter().filter(|it| is_fault(it)).count(), self.checks.get(uri));
        let is_edited = self.documents.files[uri].is_edited || self.is_edited(&unit.inputs);
        let saved_faults = if is_edited { earlier.map_or(0, |check| check.saved_faults) } else { faults };
        check.saved_faults = check.saved_faults.max(saved_faults);
        unit.is_half_typed = faults > saved_faults;
        let known = || earlier.iter().flat_map(|check| &check.units).flat_map(|unit| &unit.report.findings);
        let (is_half_typed, is_block) = (unit.is_half_typed, unit.marker.is_some());
        unit.report.findings.retain(|finding| {
            // The project's list of codes serves all its files.
            let is_of_project = finding.code == unused_ignore::CODE && finding.span.is_none() && !is_block;
            let is_known = || known().any(|old| (old.code, &old.message) == (finding.code, &finding.message));
            !is_of_project && (!is_half_typed || is_fault(finding) || is_known())
        });
        check.units.push(Rc::new(unit));
    }
}
