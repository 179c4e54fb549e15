//! Holds back the signals that end a process until its drafts are removed.
//!
//! The signal crates install their handlers for good, and also over a signal that `nohup` has told us to ignore.
#![allow(unsafe_code, reason = "the C library is the only way to a signal's disposition")]

use std::ffi::c_int;
use std::io::{self, Write};
use std::sync::atomic::{AtomicI32, Ordering};

#[cfg(unix)]
const SIGNALS: &[c_int] = &[libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGXCPU, libc::SIGXFSZ];
#[cfg(not(unix))]
const SIGNALS: &[c_int] = &[libc::SIGINT, libc::SIGTERM];

/// The signal that arrived, or 0.
static CAUGHT: AtomicI32 = AtomicI32::new(0);

extern "C" fn note(signal: c_int) {
    CAUGHT.store(signal, Ordering::Relaxed);
}

/// While it lives, a signal only makes writing fail. Dropping it delivers the signal.
pub(super) struct Deferred {
    before: Vec<(c_int, libc::sighandler_t)>,
}

impl Deferred {
    pub fn start() -> Self {
        let defer = |&signal: &c_int| {
            // SAFETY: the handler only stores to an atomic, which is allowed in one.
            let before = unsafe {
                let before = libc::signal(signal, libc::SIG_IGN);
                if before != libc::SIG_IGN {
                    libc::signal(signal, note as extern "C" fn(c_int) as libc::sighandler_t);
                }
                before
            };
            (signal, before)
        };
        Self { before: SIGNALS.iter().map(defer).collect() }
    }

    pub fn check(&self) -> io::Result<()> {
        if CAUGHT.load(Ordering::Relaxed) == 0 { Ok(()) } else { Err(io::Error::other("interrupted")) }
    }

    /// A writer that fails once a signal has arrived.
    pub fn watch(&self, writer: impl Write) -> impl Write {
        Watched { signals: self, writer }
    }
}

impl Drop for Deferred {
    fn drop(&mut self) {
        for &(signal, before) in &self.before {
            // SAFETY: this is the disposition that `signal` itself gave us.
            unsafe { libc::signal(signal, before) };
        }
        if let signal @ 1.. = CAUGHT.swap(0, Ordering::Relaxed) {
            // SAFETY: it takes no pointer, and does what the signal would have done.
            unsafe { libc::raise(signal) };
        }
    }
}

struct Watched<'a, W> {
    signals: &'a Deferred,
    writer: W,
}

impl<W: Write> Write for Watched<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.signals.check()?;
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}
