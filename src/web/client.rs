//! Puts questions to the workers. Each worker takes one at a time, and none that nobody waits for.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::rc::{Rc, Weak};

use gloo::timers::callback::Timeout;
use serde::de::DeserializeOwned;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use yew::prelude::*;

use super::answers::Question;
use super::loader;
use super::workspace::Workspace;

/// Milliseconds for which a worker may go on with a question that was withdrawn, before it is replaced.
const GRACE: u32 = 500;

/// Milliseconds until a part that could not be loaded is tried again. The wait doubles, up to the second figure.
const RETRY: (u32, u32) = (2000, 30_000);

#[wasm_bindgen]
extern "C" {
    /// The `Engine` of `static/script/engine.js`.
    pub type Worker;

    #[wasm_bindgen(method)]
    fn ask(this: &Worker, request: Vec<u8>, progress: &Closure<dyn Fn(usize, usize)>) -> js_sys::Promise;

    /// Fails the question in hand. The next one starts a fresh worker.
    #[wasm_bindgen(method)]
    fn stop(this: &Worker);
}

/// Why there is no answer.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Failure {
    /// The input cannot be read, or is past a limit.
    Refused(String),
    /// A fault of ours.
    Crashed(String),
    /// A part of the page did not arrive.
    Unloaded(String),
}

impl Failure {
    pub fn message(&self) -> String {
        match self {
            Self::Refused(reason) | Self::Unloaded(reason) => reason.clone(),
            Self::Crashed(reason) => format!("This is a bug in shardlens. Your text is safe. ({reason})"),
        }
    }
}

pub(super) type Reply<T> = Result<Rc<T>, Failure>;

struct Job {
    workspace: Rc<Workspace>,
    question: Question,
    reply: Callback<Result<Vec<u8>, Failure>>,
    progress: Callback<(usize, usize)>,
    withdrawn: Cell<bool>,
}

impl Job {
    fn finish(&self, answer: Result<Vec<u8>, Failure>) {
        if !self.withdrawn.get() {
            self.reply.emit(answer);
        }
    }
}

/// A worker and its queue.
struct Lane {
    worker: Worker,
    /// The workspace that the worker has, and so need not be sent again.
    loaded: RefCell<Weak<Workspace>>,
    /// The first is the one in hand.
    queue: RefCell<VecDeque<Rc<Job>>>,
}

thread_local! {
    static LANES: OnceCell<[Rc<Lane>; 3]> = const { OnceCell::new() };
}

pub(super) fn connect(workers: [Worker; 3]) {
    let lane = |worker| Rc::new(Lane { worker, loaded: RefCell::default(), queue: RefCell::default() });
    LANES.with(|lanes| _ = lanes.set(workers.map(lane)));
}

impl Lane {
    fn submit(self: &Rc<Self>, job: Rc<Job>) {
        self.queue.borrow_mut().push_back(job);
        if self.queue.borrow().len() == 1 {
            self.clone().advance();
        }
    }

    /// Other questions go ahead while the part is on its way.
    fn submit_with(self: Rc<Self>, job: Rc<Job>, part: String) {
        wasm_bindgen_futures::spawn_local(async move {
            match loader::load(&part).await {
                Ok(()) => self.submit(job),
                Err(reason) => job.finish(Err(Failure::Unloaded(reason))),
            }
        });
    }

    fn in_hand(&self) -> Option<Rc<Job>> {
        self.queue.borrow().front().cloned()
    }

    /// Sends the first question that is still wanted. It goes at once, so that the worker runs while the page draws.
    fn advance(self: Rc<Self>) {
        self.queue.borrow_mut().retain(|job| !job.withdrawn.get());
        let Some(job) = self.in_hand() else { return };
        let workspace = Rc::downgrade(&job.workspace);
        let is_new = !self.loaded.replace(workspace.clone()).ptr_eq(&workspace);
        let request = postcard::to_extend(&(is_new.then_some(&*job.workspace), &job.question), Vec::new());
        let running = job.clone();
        let progress = Closure::new(move |done: usize, all: usize| {
            if !running.withdrawn.get() {
                running.progress.emit((done, all));
            }
        });
        let answer = JsFuture::from(self.worker.ask(request.unwrap_or_default(), &progress));
        wasm_bindgen_futures::spawn_local(async move {
            self.take(job, answer.await);
            drop(progress);
            self.queue.borrow_mut().pop_front();
            self.advance();
        });
    }

    fn take(self: &Rc<Self>, job: Rc<Job>, answer: Result<JsValue, JsValue>) {
        let error = match answer {
            Ok(answer) => return job.finish(Ok(js_sys::Uint8Array::new(&answer).to_vec())),
            Err(error) => error,
        };
        self.loaded.take();
        let field = |name: &str| js_sys::Reflect::get(&error, &name.into()).ok().filter(JsValue::is_truthy);
        match (field("part").and_then(|part| part.as_string()), field("unloaded")) {
            (Some(part), _) => self.clone().submit_with(job, part),
            (_, Some(cause)) => job.finish(Err(Failure::Unloaded(loader::complaint(&cause)))),
            _ => job.finish(Err(Failure::Crashed(error.as_string().unwrap_or_default()))),
        }
    }

    fn withdraw(self: Rc<Self>, job: Rc<Job>) {
        job.withdrawn.set(true);
        if self.queue.borrow().iter().any(|queued| Rc::ptr_eq(queued, &job)) {
            let replace_worker = move || {
                if self.in_hand().is_some_and(|running| Rc::ptr_eq(&running, &job)) {
                    self.worker.stop();
                }
            };
            Timeout::new(GRACE, replace_worker).forget();
        }
    }
}

/// Queues a question after its delay, and gives what withdraws it.
fn submit(job: Job) -> Box<dyn FnOnce()> {
    let job = Rc::new(job);
    let delay = job.question.delay();
    let Some(lane) = LANES.with(|lanes| Some(lanes.get()?[job.question.lane()].clone())) else {
        job.reply.emit(Err(Failure::Crashed("no worker was started".to_owned())));
        return Box::new(|| ());
    };
    let send = {
        let (lane, job) = (lane.clone(), job.clone());
        move || match job.question.part() {
            Some(part) => lane.submit_with(job, part.to_owned()),
            None => lane.submit(job),
        }
    };
    match delay {
        0 => send(),
        _ => drop(Timeout::new(delay, send).forget()),
    }
    Box::new(move || lane.withdraw(job))
}

/// Asks once, and gives what withdraws the question. `T` is the answer that the question's comment names.
pub(super) fn ask<T: DeserializeOwned + 'static>(
    workspace: Rc<Workspace>,
    question: Question,
    reply: impl Fn(Reply<T>) + 'static,
) -> Box<dyn FnOnce()> {
    follow(workspace, question, Callback::noop(), reply)
}

/// The same, where `progress` is told how many steps are done, and how many there are.
pub(super) fn follow<T: DeserializeOwned + 'static>(
    workspace: Rc<Workspace>,
    question: Question,
    progress: Callback<(usize, usize)>,
    reply: impl Fn(Reply<T>) + 'static,
) -> Box<dyn FnOnce()> {
    let decode = |bytes: Vec<u8>| match postcard::from_bytes::<Result<T, String>>(&bytes) {
        Ok(answer) => answer.map(Rc::new).map_err(Failure::Refused),
        Err(_) => Err(Failure::Crashed("the worker's answer could not be read".to_owned())),
    };
    let reply = Callback::from(move |answer: Result<_, _>| reply(answer.and_then(decode)));
    submit(Job { workspace, question, reply, progress, withdrawn: Cell::new(false) })
}

/// A reply, with the workspace that it is about.
#[derive(Debug, PartialEq)]
pub(super) struct Answered<T> {
    pub workspace: Rc<Workspace>,
    pub reply: Reply<T>,
}

impl<T> Answered<T> {
    pub fn value(&self) -> Option<&Rc<T>> {
        self.reply.as_ref().ok()
    }
}

/// The latest answer, which lags while a newer one is being worked out. It is asked for again if a part did not arrive.
#[hook]
pub(super) fn use_answer<T>(workspace: &Rc<Workspace>, question: Question) -> Option<Rc<Answered<T>>>
where
    T: DeserializeOwned + 'static,
{
    let (latest, attempt) = (use_state(|| None), use_state(|| 0u32));
    let (setter, again) = (latest.setter(), attempt.setter());
    // An effect would ask only after the page is drawn.
    use_memo((workspace.clone(), question, *attempt), move |(workspace, question, attempt)| {
        let (about, attempt, timer) = (workspace.clone(), *attempt, Rc::new(Cell::new(None)));
        let retry = timer.clone();
        let keep = move |reply: Reply<T>| {
            if matches!(reply, Err(Failure::Unloaded(_))) {
                retry.set(Some(retry_later(again.clone(), attempt)));
            }
            setter.set(Some(Rc::new(Answered { workspace: about.clone(), reply })));
        };
        let withdraw = ask(workspace.clone(), question.clone(), keep);
        Asking(Some(Box::new(move || {
            timer.take();
            withdraw();
        })))
    });
    (*latest).clone()
}

/// Withdraws a question when it is dropped.
struct Asking(Option<Box<dyn FnOnce()>>);

impl Drop for Asking {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|withdraw| withdraw());
    }
}

fn retry_later(again: UseStateSetter<u32>, attempt: u32) -> Timeout {
    Timeout::new((RETRY.0 << attempt.min(8)).min(RETRY.1), move || again.set(attempt + 1))
}
