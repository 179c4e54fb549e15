//! Finds the files of a folder that bear on a run.

use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

use super::files;
use crate::error::{Error, Result};
use crate::input::{self, Documents};
use crate::{Input, Options, limits};

const SCRIPTS: [&str; 6] = ["py", "ipynb", "sh", "bash", "sbatch", "slurm"];
const CONFIGS: [&str; 3] = ["json", "yaml", "yml"];
/// What is read only in a folder that has no scripts, such as one that a model was saved to.
const SAVED: [&str; 2] = ["safetensors", "bin"];

/// A larger config is data, or a tokenizer.
const LARGEST_CONFIG: u64 = 1 << 20;

fn ends_in(path: &Path, endings: &[&str]) -> bool {
    path.extension().is_some_and(|ending| endings.iter().any(|known| ending == *known))
}

/// The scripts, launch files, requirements and configs below `folder`, in the order of their paths.
pub(super) fn read(folder: &Path) -> Result<Vec<Input>> {
    let paths = walk(folder)?;
    let has_scripts = paths.iter().any(|path| ends_in(path, &SCRIPTS));
    let mut inputs = Vec::new();
    for path in paths.iter().filter(|path| !has_scripts || !ends_in(path, &SAVED)) {
        let input = files::read(path)?.into_found();
        let is_of_use = match input::read(std::slice::from_ref(&input), &Options::default(), &crate::pipeline::SIGNS) {
            Ok((_, documents)) => !has_scripts || describes_run(&documents),
            // A script that is too large to read may be the one that matters.
            Err(error) if error.is_limit() && ends_in(path, &SCRIPTS) => return Err(error),
            Err(_) => false,
        };
        inputs.extend(is_of_use.then_some(input));
    }
    if inputs.is_empty() {
        return Err(Error::new(format!("{} holds no script, launch file or config to check", folder.display())));
    }
    Ok(inputs)
}

/// A saved model or adapter that lies beside a script is no part of its run.
fn describes_run(documents: &Documents) -> bool {
    documents.model.is_none()
        && documents.checkpoints.is_empty()
        && documents.malformed.is_empty()
        && documents.data.iter().all(|data| data.get("peft_type").is_none())
}

/// Passes over what `.gitignore` lists, what is hidden, installed packages, and links to folders.
fn walk(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_installed = |path: &Path| {
        ["site-packages", "node_modules"].iter().any(|name| path.ends_with(name))
            || ["pyvenv.cfg", "conda-meta"].iter().any(|mark| path.join(mark).exists())
    };
    let mut walk = WalkBuilder::new(folder);
    walk.require_git(false).git_global(false).sort_by_file_name(Ord::cmp);
    walk.filter_entry(move |entry| !entry.file_type().is_some_and(|kind| kind.is_dir()) || !is_installed(entry.path()));
    let mut paths = Vec::new();
    for entry in walk.build() {
        let entry = entry.map_err(|error| Error::new(format!("cannot read {}: {error}", folder.display())))?;
        let path = entry.path().strip_prefix(".").unwrap_or(entry.path());
        let is_config = ends_in(path, &CONFIGS) || path.ends_with("requirements.txt");
        let is_wanted =
            |length| ends_in(path, &SCRIPTS) || ends_in(path, &SAVED) || (is_config && length <= LARGEST_CONFIG);
        if path.to_str().is_some() && path.metadata().is_ok_and(|file| file.is_file() && is_wanted(file.len())) {
            paths.push(path.to_owned());
            limits::FOLDER_FILES
                .check(paths.len() as u64, folder.display())
                .map_err(|error| Error::new(format!("{error}; name a folder within it, or the files")))?;
        }
    }
    Ok(paths)
}
