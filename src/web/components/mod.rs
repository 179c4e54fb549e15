//! What is on the page. Each file's styles are in `static/styles`, under the same name.

pub(super) mod app;
mod compare;
mod dialog;
mod drafts;
mod editor;
mod embed;
mod files;
mod findings;
mod gallery;
mod keeper;
mod lag;
mod line;
mod manual;
mod memory;
mod models;
mod next;
mod notice;
mod page;
mod paste_model;
mod picture;
mod planner;
mod setup;
mod share;
mod shortcuts;
mod table;
mod verdict;
mod widgets;
