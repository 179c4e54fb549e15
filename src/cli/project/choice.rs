//! Which project a command is under, and which of its runs are meant.

use std::path::{Path, PathBuf};

use super::Project;
use crate::cli::{Shared, files};
use crate::error::{Error, Result};
use crate::words;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Project")]
pub(in crate::cli) struct Choice {
    /// Take the files and options of this run in shardlens.toml
    #[arg(long, value_name = "NAME", conflicts_with = "files")]
    run: Option<String>,
    /// Read this file, in place of the nearest shardlens.toml or pyproject.toml
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Read no shardlens.toml or pyproject.toml
    #[arg(long, conflicts_with_all = ["run", "config"])]
    isolated: bool,
}

/// What a command is to work on.
pub(in crate::cli) enum Setup {
    One(Box<Shared>),
    /// Each run by its name. One whose files cannot be found does not keep the others from being checked.
    All(Vec<(String, Result<Shared>)>),
}

impl Choice {
    pub fn setup(&self, given: &Shared) -> Result<Setup> {
        let one = |shared| Setup::One(Box::new(shared));
        let Some(project) = self.project(given)? else {
            let lacking = || Error::new("`--run` needs a shardlens.toml, and there is none in or above this folder");
            return if self.run.is_some() { Err(lacking()) } else { Ok(one(given.clone())) };
        };
        let (path, runs) = (project.path.display(), &project.runs);
        match &self.run {
            Some(name) => {
                let names = words::list(runs.iter().map(|(name, _)| words::code(name)), "and");
                let others = if runs.is_empty() { String::new() } else { format!("; it has {names}") };
                let lacking = || Error::new(format!("{path} has no run {}{others}", words::code(name)));
                let (_, run) = runs.iter().find(|(known, _)| known == name).ok_or_else(lacking)?;
                given.clone().of_run(&run.in_part(&project.defaults)).map(one)
            }
            // `check --model NAME` shows that model, in a project as anywhere else.
            None if !given.files.is_empty() || given.has_model() => {
                Ok(one(given.clone().under(&project.defaults.in_part(&project.defaults))))
            }
            None if runs.is_empty() => given.clone().of_run(&project.defaults).map(one),
            None => Ok(Setup::All(runs.iter().map(|(name, run)| (name.clone(), given.clone().of_run(run))).collect())),
        }
    }

    /// For a command that works on one run.
    pub fn apply(&self, given: &mut Shared) -> Result<()> {
        *given = match self.setup(given)? {
            Setup::One(shared) => *shared,
            Setup::All(mut runs) if runs.len() == 1 => runs.remove(0).1?,
            Setup::All(runs) => {
                let names = words::list(runs.iter().map(|(name, _)| words::code(name)), "or");
                return Err(Error::new(format!("the project has several runs: choose {names} with `--run`")));
            }
        };
        Ok(())
    }

    /// That of the first file, or else that of the working directory.
    fn project(&self, given: &Shared) -> Result<Option<Project>> {
        if let Some(path) = &self.config {
            let lacking = || Error::new(format!("{} has no `[tool.shardlens]`", path.display()));
            return Project::read(path)?.ok_or_else(lacking).map(Some);
        }
        // The Python package keeps texts in a temporary folder, and whatever lies above that is not the user's.
        let is_temporary = |path: &Path| given.working_directory().is_some() && path.is_relative();
        let first = given.files.iter().find(|path| !is_temporary(path)).filter(|path| !files::is_stdin(path));
        let beside = first.and_then(|path| if path.is_dir() { Some(path.as_path()) } else { path.parent() });
        let folders = beside.into_iter().chain([given.working_directory().unwrap_or(Path::new(""))]);
        folders.filter(|_| !self.isolated).find_map(|folder| Project::find(folder).transpose()).transpose()
    }
}
