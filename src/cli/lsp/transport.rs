//! Messages in and out. The frames are read here, since `lsp_server`'s own reader stops at the first bad one.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Instant;

use lsp_server::{ErrorCode, Message, Notification, Request};
use serde_json::json;

use crate::limits;

pub(super) enum Event {
    Message(Message),
    /// Nothing came before the deadline.
    Quiet,
    Closed,
}

pub(super) struct Inbox {
    arriving: Receiver<Message>,
    /// Those that were looked at ahead of their turn.
    waiting: VecDeque<Message>,
}

impl Inbox {
    pub fn open() -> Self {
        let (sender, arriving) = mpsc::channel();
        std::thread::spawn(move || {
            let mut input = io::stdin().lock();
            while let Some(body) = frame(&mut input) {
                match serde_json::from_str(&String::from_utf8_lossy(&body)) {
                    Ok(message) => drop(sender.send(message)),
                    Err(error) => log(&format!("A message was dropped, since it is not JSON-RPC: {error}")),
                }
            }
        });
        Self { arriving, waiting: VecDeque::new() }
    }

    pub fn next(&mut self, deadline: Instant) -> Event {
        let wait = || self.arriving.recv_timeout(deadline.saturating_duration_since(Instant::now()));
        match self.waiting.pop_front().map_or_else(wait, Ok) {
            Ok(message) => Event::Message(message),
            Err(RecvTimeoutError::Timeout) => Event::Quiet,
            Err(RecvTimeoutError::Disconnected) => Event::Closed,
        }
    }

    /// Why a request needs no answer any more: it was cancelled, or its document has changed.
    pub fn overtaken(&mut self, request: &Request) -> Option<ErrorCode> {
        self.waiting.extend(self.arriving.try_iter());
        let document = &request.params["textDocument"]["uri"];
        self.waiting.iter().find_map(|later| {
            let Message::Notification(Notification { method, params }) = later else { return None };
            match method.as_str() {
                "$/cancelRequest" if params["id"] == json!(request.id) => Some(ErrorCode::RequestCanceled),
                "textDocument/didChange" if params["textDocument"]["uri"] == *document => {
                    Some(ErrorCode::ContentModified)
                }
                _ => None,
            }
        })
    }
}

/// The body of the next message. Whatever stands before its `Content-Length` is passed over.
fn frame(input: &mut impl BufRead) -> Option<Vec<u8>> {
    let mut length = None;
    loop {
        let mut bytes = Vec::new();
        input.take(limits::FILE_SIZE.most).read_until(b'\n', &mut bytes).ok().filter(|read| *read > 0)?;
        let line = String::from_utf8_lossy(&bytes).to_ascii_lowercase();
        if let Some((_, number)) = line.rsplit_once("content-length:") {
            length = number.trim().parse().ok().filter(|length| *length <= limits::FILE_SIZE.most);
        } else if let Some(length) = length.filter(|_| line.trim().is_empty()) {
            bytes.clear();
            return input.take(length).read_to_end(&mut bytes).ok().map(|_| bytes);
        }
    }
}

pub(super) fn send(message: impl Into<Message>) {
    // An editor that has gone closes our input too, which ends the server.
    let _ = message.into().write(&mut io::stdout().lock());
}

/// Writes to the editor's log of this server.
pub(super) fn log(message: &str) {
    send(Notification::new("window/logMessage".to_owned(), json!({"type": 4, "message": message})));
}
