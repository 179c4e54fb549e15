//! `shardlens lsp`: a language server on standard input and output.
//!
//! One thread does all the work, and another only reads messages. Between any two analyses the server looks at what has
//! arrived, so nothing is published about a text that has changed since.
//!
//! `documents` holds what the editor has open. `workspace` knows which analyses, each a `Unit`, a document takes part in.
//! `diagnostics`, `actions` and `hover` say what a unit has to show.

mod actions;
mod diagnostics;
mod documents;
mod hover;
mod relevance;
mod server;
mod setup;
mod text;
mod transport;
mod unit;
mod workspace;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use lsp_server::{ErrorCode, Message, Request, Response, ResponseError};
use serde_json::Value;

use self::server::Server;
use self::transport::{Event, Inbox, log, send};
use super::Status;
use crate::error::Result;

/// How long typing must pause before the findings are renewed.
const PAUSE: Duration = Duration::from_millis(60);
/// How often the files on disk are looked at. Not every editor can watch them for us.
const POLL: Duration = Duration::from_secs(1);

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    /// Some editors pass this, and it is the only way that the server speaks
    #[arg(long, hide = true)]
    stdio: bool,
}

pub(super) fn run(_: &Arguments) -> Result<Status> {
    let (mut inbox, mut server, mut is_shut_down) = (Inbox::open(), None::<Server>, false);
    let (mut next_poll, mut due) = (Instant::now() + POLL, None::<Instant>);
    loop {
        match inbox.next(due.unwrap_or(next_poll)) {
            Event::Closed => break,
            Event::Message(Message::Notification(note)) if note.method == "exit" => break,
            Event::Message(Message::Notification(note)) => {
                if let Some(server) = &mut server {
                    let outcome = guarded(|| server.notice(&note.method, note.params));
                    outcome.unwrap_or_else(|error| log(&format!("{} was dropped: {}", note.method, error.message)));
                    due = server.is_due().then(|| Instant::now() + PAUSE);
                }
            }
            Event::Message(Message::Request(request)) => {
                let id = request.id.clone();
                let response_result = guarded(|| answer(request, &mut server, &mut is_shut_down, &mut inbox));
                send(Response { id, response_result });
            }
            Event::Message(Message::Response(_)) => {}
            Event::Quiet => {
                if next_poll <= Instant::now() {
                    server.iter_mut().for_each(Server::look_at_disk);
                    next_poll = Instant::now() + POLL;
                }
                server.iter_mut().for_each(Server::advance);
                due = server.as_ref().is_some_and(Server::is_due).then(Instant::now);
            }
        }
    }
    // The protocol asks for status 1 if the editor leaves without a word.
    Ok(Status::failed_if(!is_shut_down))
}

type Answer<T = Value> = std::result::Result<T, ResponseError>;

fn refusal(code: ErrorCode, message: impl ToString) -> ResponseError {
    ResponseError { code: code as i32, message: message.to_string(), data: None }
}

fn answer(request: Request, server: &mut Option<Server>, is_shut_down: &mut bool, inbox: &mut Inbox) -> Answer {
    match (request.method.as_str(), server.as_mut()) {
        _ if *is_shut_down => Err(refusal(ErrorCode::InvalidRequest, "the server was shut down")),
        ("initialize", None) => Ok(server.insert(Server::new(&request.params)).capabilities()),
        ("initialize", Some(_)) => Err(refusal(ErrorCode::InvalidRequest, "the server is initialized already")),
        (_, None) => Err(refusal(ErrorCode::ServerNotInitialized, "the first request must be `initialize`")),
        ("shutdown", Some(_)) => {
            (*server, *is_shut_down) = (None, true);
            Ok(Value::Null)
        }
        (method, Some(server)) => match inbox.overtaken(&request) {
            Some(code) => Err(refusal(code, "a later message has overtaken this request")),
            None => server.answer(method, request.params),
        },
    }
}

/// A bug of ours must not take the editor's other findings with it. The panic's own message goes to standard error.
fn guarded<T>(work: impl FnOnce() -> Answer<T>) -> Answer<T> {
    let crash = || refusal(ErrorCode::InternalError, "shardlens failed on this text, which is a bug in shardlens");
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(crash()))
}
