//! A project's defaults and named runs, from `shardlens.toml` or from `[tool.shardlens]` in `pyproject.toml`.

mod choice;
mod settings;

use std::path::{Path, PathBuf};

pub(super) use choice::{Choice, Setup};
pub(super) use settings::Settings;

use super::{Shared, files};
use crate::error::{Error, Result};

const OWN: &str = "shardlens.toml";
const PYPROJECT: &str = "pyproject.toml";
/// The files that may hold a project, in the order in which a folder is searched.
pub(super) const NAMES: [&str; 2] = [OWN, PYPROJECT];

#[derive(Debug)]
pub(super) struct Project {
    /// The file that says all this.
    pub path: PathBuf,
    defaults: Settings,
    /// Each includes the defaults.
    runs: Vec<(String, Settings)>,
}

impl Project {
    /// The nearest one at or above `folder`. Its paths are relative if `folder` is.
    pub fn find(folder: &Path) -> Result<Option<Self>> {
        let here = folder.is_relative().then(|| Path::new(".").canonicalize().ok()).flatten();
        let start = here.as_ref().and_then(|here| here.join(folder).canonicalize().ok()).unwrap_or(folder.to_owned());
        let paths = start.ancestors().flat_map(|folder| NAMES.map(|name| folder.join(name)));
        let short = |path: PathBuf| here.as_ref().and_then(|here| pathdiff::diff_paths(&path, here)).unwrap_or(path);
        paths.filter(|path| path.is_file()).find_map(|path| Self::read(&short(path)).transpose()).transpose()
    }

    /// `None` for a `pyproject.toml` that has no table for us.
    fn read(path: &Path) -> Result<Option<Self>> {
        let input = files::read(path)?;
        input.text().and_then(|text| Self::parse(&text, path)).map_err(|error| error.in_file(&input.name))
    }

    fn parse(text: &str, path: &Path) -> Result<Option<Self>> {
        let is_shared = path.ends_with(PYPROJECT);
        // Whatever else is wrong with it is the business of other tools.
        if is_shared && !text.contains("shardlens") {
            return Ok(None);
        }
        let whole: toml::Table = text.parse().map_err(|error: toml::de::Error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            Error::new(format!("line {} is not valid TOML: {}", before.matches('\n').count() + 1, error.message()))
        })?;
        let mut table = match whole.get("tool").and_then(|tool| tool.get("shardlens")) {
            Some(own) => own.as_table().ok_or_else(|| Error::new("`tool.shardlens` must be a table"))?.clone(),
            None if is_shared => return Ok(None),
            None => whole,
        };
        let folder = path.parent().unwrap_or(Path::new(""));
        let misshapen = || Error::new("each run must be a table with a name, as in `[runs.train]`");
        let runs = match table.remove("runs") {
            None => toml::Table::new(),
            Some(toml::Value::Table(runs)) => runs,
            Some(_) => return Err(misshapen()),
        };
        let defaults = Settings::new(folder).with(&table)?;
        let run = |(name, run): (String, toml::Value)| {
            let run = defaults.clone().with(run.as_table().ok_or_else(misshapen)?).and_then(Settings::of_run);
            Ok((name.clone(), run.map_err(|error| error.in_file(&format!("the run {}", crate::words::code(name))))?))
        };
        let runs = runs.into_iter().map(run).collect::<Result<_>>()?;
        Ok(Some(Self { path: path.to_owned(), defaults, runs }))
    }

    /// The runs that hold `file`.
    pub fn runs_of(&self, file: &Path) -> Vec<Shared> {
        let holds = |run: &Shared| {
            let is_named = |path: &Path| run.paths().any(|named| same_file::is_same_file(named, path).unwrap_or(false));
            file.ancestors().any(is_named)
        };
        let all = self.runs.iter().map(|(_, run)| run).chain(self.runs.is_empty().then_some(&self.defaults));
        let runs = all.filter_map(|run| Shared::default().of_run(&run.in_part(&self.defaults)).ok());
        runs.filter(holds).collect()
    }

    /// The file by itself, under the defaults.
    pub fn alone(&self, file: &Path) -> Shared {
        Shared::of_file(file).under(&self.defaults.in_part(&self.defaults))
    }
}
