//! Puts questions to the workers. Each worker takes one at a time, and none that nobody waits for.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::rc::{Rc, Weak};

use gloo::timers::callback::Timeout;
use serde::de::DeserializeOwned;
use wasm_bindgen::prelude::*;
use yew::prelude::*;

use super::answers::Question;
use super::workspace::Workspace;

/// Milliseconds for which a worker may go on with a question that was withdrawn, before it is replaced.
const GRACE: u32 = 500;

#[wasm_bindgen]
extern "C" {
    /// The `Engine` of `shard-lens.js`.
    pub type Worker;

    #[wasm_bindgen(method, catch)]
    async fn ask(this: &Worker, request: Vec<u8>) -> Result<JsValue, JsValue>;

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
}

impl Failure {
    pub fn message(&self) -> String {
        match self {
            Self::Refused(reason) => reason.clone(),
            Self::Crashed(reason) => format!("shardlens failed, and your text is kept as it is. ({reason})"),
        }
    }
}

pub(super) type Reply<T> = Result<Rc<T>, Failure>;

struct Job {
    workspace: Rc<Workspace>,
    question: Question,
    reply: Callback<Result<Vec<u8>, Failure>>,
    withdrawn: Cell<bool>,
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
    static LANES: OnceCell<[Rc<Lane>; 2]> = const { OnceCell::new() };
}

pub(super) fn connect(quick: Worker, slow: Worker) {
    let lane = |worker| Rc::new(Lane { worker, loaded: RefCell::default(), queue: RefCell::default() });
    LANES.with(|lanes| _ = lanes.set([lane(quick), lane(slow)]));
}

impl Lane {
    fn submit(self: &Rc<Self>, job: Rc<Job>) {
        let mut queue = self.queue.borrow_mut();
        queue.push_back(job);
        if queue.len() == 1 {
            wasm_bindgen_futures::spawn_local(self.clone().drain());
        }
    }

    fn in_hand(&self) -> Option<Rc<Job>> {
        self.queue.borrow().front().cloned()
    }

    async fn drain(self: Rc<Self>) {
        while let Some(job) = self.in_hand() {
            if !job.withdrawn.get() {
                let answer = self.run(&job).await;
                if !job.withdrawn.get() {
                    job.reply.emit(answer);
                }
            }
            self.queue.borrow_mut().pop_front();
        }
    }

    async fn run(&self, job: &Job) -> Result<Vec<u8>, Failure> {
        let workspace = Rc::downgrade(&job.workspace);
        let is_new = !self.loaded.replace(workspace.clone()).ptr_eq(&workspace);
        let request = postcard::to_extend(&(is_new.then_some(&*job.workspace), &job.question), Vec::new());
        match self.worker.ask(request.unwrap_or_default()).await {
            Ok(answer) => Ok(js_sys::Uint8Array::new(&answer).to_vec()),
            Err(error) => {
                self.loaded.take();
                Err(Failure::Crashed(error.as_string().unwrap_or_default()))
            }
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
    let Some(lane) = LANES.with(|lanes| Some(lanes.get()?[usize::from(job.question.is_slow())].clone())) else {
        job.reply.emit(Err(Failure::Crashed("no worker was started".to_owned())));
        return Box::new(|| ());
    };
    let send = {
        let (lane, job) = (lane.clone(), job.clone());
        move || lane.submit(job)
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
    let decode = |bytes: Vec<u8>| match postcard::from_bytes::<Result<T, String>>(&bytes) {
        Ok(answer) => answer.map(Rc::new).map_err(Failure::Refused),
        Err(_) => Err(Failure::Crashed("the worker's answer could not be read".to_owned())),
    };
    let reply = Callback::from(move |answer: Result<_, _>| reply(answer.and_then(decode)));
    submit(Job { workspace, question, reply, withdrawn: Cell::new(false) })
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

/// The latest answer, which lags while a newer one is being worked out.
#[hook]
pub(super) fn use_answer<T>(workspace: &Rc<Workspace>, question: Question) -> Option<Rc<Answered<T>>>
where
    T: DeserializeOwned + 'static,
{
    let latest = use_state(|| None);
    let setter = latest.setter();
    use_effect_with((workspace.clone(), question), move |(workspace, question)| {
        let about = workspace.clone();
        let keep = move |reply| setter.set(Some(Rc::new(Answered { workspace: about.clone(), reply })));
        ask(workspace.clone(), question.clone(), keep)
    });
    (*latest).clone()
}
