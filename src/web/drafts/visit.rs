//! Which draft is in view. Each entry of the browser's history is labelled with what it shows, so that a reload,
//! Back and Forward bring that back.

use std::rc::Rc;

use super::{Draft, Record};
use crate::web::gallery::{self, EXAMPLES};
use crate::web::state::Notice;
use crate::web::workspace::Workspace;
use crate::web::{browser, share, stored};
use crate::words;

/// Where releases of format 1 kept their one draft.
const OLD_KEY: &str = "shardlens.draft";

const BLANK: &str = "blank";

/// What a visit does to the browser's history.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::web) enum Entry {
    /// A share link, whose address says what it shows.
    Link,
    Same,
    New,
}

/// Something to show, with the draft that keeps it.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::web) struct Visit {
    pub workspace: Rc<Workspace>,
    pub draft: Rc<Draft>,
    pub entry: Entry,
    /// Its label for as long as it is no stored draft.
    pub label: String,
    pub notice: Option<Notice>,
}

impl Visit {
    fn unedited(workspace: Workspace, label: &str) -> Self {
        let workspace = Rc::new(workspace.with_a_file());
        let draft = Rc::new(Draft::unedited(&workspace));
        Self { workspace, draft, entry: Entry::Same, label: label.to_owned(), notice: None }
    }

    pub fn blank() -> Self {
        Self::unedited(Workspace::default(), BLANK)
    }

    pub fn example(index: usize, mended: bool) -> Self {
        let example = EXAMPLES.get(index).unwrap_or(&EXAMPLES[0]);
        let workspace = example.mended().filter(|_| mended).unwrap_or_else(|| example.broken());
        Self::unedited(workspace, &gallery::label(index, mended))
    }

    /// For what cannot be opened again, and so is stored at once.
    fn made(workspace: Workspace) -> Self {
        Self { draft: Rc::default(), ..Self::unedited(workspace, BLANK) }
    }

    /// As a step that Back takes back.
    pub fn onward(self, notice: Option<String>) -> Self {
        Self { entry: Entry::New, notice: self.notice.or(notice.map(Notice::Opened)), ..self }
    }

    /// `None` if there is no such draft, or it cannot be read.
    pub async fn draft(id: &str) -> Option<Self> {
        let (draft, workspace, lost) = Draft::load(id.to_owned(), Record::read(id)?.ok()?).await;
        let names = words::list(lost.iter().map(words::code), "and");
        let notice = (!lost.is_empty()).then(|| {
            Notice::Problem(format!("The browser kept only the text of {names}, so Save cannot restore its original encoding, line endings or notebook outputs."))
        });
        Some(Self { workspace, draft: Rc::new(draft), notice, ..Self::blank() })
    }

    /// What the page opens on.
    pub async fn first() -> Self {
        match migrate().await {
            Ok(Some(migrated)) if share::open(&browser::fragment()).is_none() => migrated,
            Ok(_) => Self::current().await,
            Err(problem) => Self::current().await.with_problem(problem),
        }
    }

    /// What the history's entry stands for: its link, or else its label.
    pub async fn current() -> Self {
        match share::open(&browser::fragment()) {
            Some(Ok(workspace)) => {
                let notice = Notice::Done("Opened a shared plan. Your own work is under Drafts.".to_owned());
                Self { entry: Entry::Link, notice: Some(notice), ..Self::unedited(workspace, BLANK) }
            }
            Some(Err(error)) => Self::labelled()
                .await
                .with_problem(format!("This link cannot be opened: {error}. Your draft is as you left it.")),
            None => Self::labelled().await,
        }
    }

    /// What the entry's label names, or else the latest draft, or else the first example.
    async fn labelled() -> Self {
        let label = browser::entry_label().unwrap_or_default();
        if label == BLANK {
            return Self::blank();
        }
        if let Some((index, mended)) = gallery::labelled(&label) {
            return Self::example(index, mended);
        }
        let latest = std::iter::once_with(Record::all).flatten().map(|(id, _)| id);
        for id in std::iter::once(label).chain(latest) {
            if let Some(visit) = Self::draft(&id).await {
                return visit;
            }
        }
        Self::example(0, false)
    }

    /// Gives it its entry in the history.
    ///
    /// This, `hold` and `leave` are called as the state changes. Drawing may come later than a reload or Back does.
    pub fn enter(&self) {
        let label = self.draft.id().unwrap_or_else(|| self.label.clone());
        match self.entry {
            Entry::Link => {}
            Entry::Same => browser::label_entry(&label),
            Entry::New => browser::push_entry(&label),
        }
        self.hold(&self.workspace);
    }

    /// Takes note of the workspace as it stands, and saves it unless that can wait for a pause in typing.
    pub fn hold(&self, workspace: &Rc<Workspace>) {
        let before = self.draft.latest.replace(Some(workspace.clone()));
        // The first key after a pause is saved, to learn whether another tab has written since.
        let is_typing = before.is_some_and(|before| !self.draft.has_kept(&before) || self.draft.is_just_saved());
        if !is_typing || !self.draft.can_wait(workspace) {
            self.save();
        }
    }

    pub fn save(&self) {
        let before = self.draft.id();
        self.leave();
        if let Some(id) = self.draft.id().filter(|id| before.as_ref() != Some(id)) {
            browser::label_entry(&id);
        }
    }

    /// Saves without touching the history, which may have moved on.
    pub fn leave(&self) {
        let saving = self.draft.latest.borrow().as_ref().and_then(|workspace| self.draft.save(workspace));
        self.draft.begun.borrow_mut().extend(saving);
    }

    fn with_problem(self, problem: String) -> Self {
        Self { notice: Some(Notice::Problem(problem)), ..self }
    }
}

/// Makes a draft of format 1 one of today's. The old one goes only when all of the new is stored.
async fn migrate() -> Result<Option<Visit>, String> {
    let Some(storage) = browser::storage() else { return Ok(None) };
    let Ok(Some(json)) = storage.get_item(OLD_KEY) else { return Ok(None) };
    let workspace = stored::read(&json).map_err(|error| format!("Your draft cannot be opened: {error}."))?;
    let visit = Visit::made(workspace.clone());
    let Some(saving) = visit.draft.save(&visit.workspace) else { return Ok(Some(visit)) };
    if saving.problem().await.is_none() {
        _ = storage.remove_item(OLD_KEY);
        return Ok(Some(visit));
    }
    visit.draft.id().into_iter().for_each(|id| super::delete(&id));
    Ok(Some(Visit::unedited(workspace, BLANK)))
}
