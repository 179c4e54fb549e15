//! What the project's settings say about a file, and its analysis under them.

use std::path::{Path, PathBuf};

use crate::basis::Want;
use crate::cli::Shared;
use crate::cli::project::Project;
use crate::cli::wants::Reach;
use crate::error::Result;
use crate::{Input, Options, Report};

/// The inputs with all that they asked for, the options, and their analysis.
pub(super) type Outcome = (Vec<Input>, Options, Result<Report>);

pub(super) struct Setup {
    /// The runs that hold the file.
    pub runs: Vec<Shared>,
    /// The file by itself, under the defaults.
    pub alone: Shared,
    /// Where relative paths in the texts start: the project's folder, or else the editor's.
    pub folder: PathBuf,
}

/// The server never asks the Hub, whatever the project allows `check`.
pub(super) fn offline(folder: &Path) -> Reach {
    Reach { fetch: false, working_directory: Some(folder.to_owned()) }
}

impl Setup {
    pub fn of(file: &Path, folder: &Path) -> Result<Self> {
        Ok(match Project::find(file.parent().unwrap_or(folder))? {
            None => Self { runs: Vec::new(), alone: Shared::of_file(file), folder: folder.to_owned() },
            Some(project) => {
                let folder = project.path.parent().unwrap_or(folder).to_owned();
                Self { runs: project.runs_of(file), alone: project.alone(file), folder }
            }
        })
    }

    /// A page takes the options of the run that names it. A folder's run passes over pages.
    pub fn of_page(&self, page: &Path) -> &Shared {
        self.runs.iter().find(|run| names(run, page)).unwrap_or(&self.alone)
    }

    /// `wanted` gains the places of the files that the texts name and that are not there yet.
    pub fn analyse(&self, shared: &Shared, wanted: &mut Vec<PathBuf>) -> Outcome {
        let (mut inputs, mut options) = match shared.read() {
            Ok(read) => read,
            Err(error) => return (Vec::new(), Options::default(), Err(error)),
        };
        let analysis = offline(&self.folder).answer(&mut inputs, &mut options);
        for want in analysis.iter().flat_map(|report| &report.wants) {
            let Want::File { path, span } = want else { continue };
            let beside = inputs.get(span.file as usize).and_then(|input| Path::new(&input.name).parent());
            wanted.extend(beside.into_iter().chain([&*self.folder]).map(|folder| folder.join(path)));
        }
        (inputs, options, analysis)
    }
}

/// Whether the run lists the file itself, and not only its folder.
pub(super) fn names(run: &Shared, file: &Path) -> bool {
    run.paths().any(|path| same_file::is_same_file(path, file).unwrap_or(false))
}
