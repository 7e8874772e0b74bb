//! Runs evaluations in the JVM: the Rust side of `fusee.jvm.evaluation.EvaluationPool`.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use jni::errors::Result;
use jni::objects::JObject;
use jni::{Env, JValue};
use parking_lot::{Condvar, Mutex};
use tracing::{debug, warn};

use super::jni::{members, run_attached};
use super::{add_note, complete, lock_registry, thread_location};
use crate::protocol::names;
use crate::registry::{EvaluationId, Event, Executor, Job, Status};

static QUEUE: Mutex<VecDeque<Request>> = Mutex::new(VecDeque::new());
static QUEUE_NOT_EMPTY: Condvar = Condvar::new();
/// Held from dequeuing a request until it has been applied, so an eval starts after the releases
/// that were queued before it.
static CONSUMER: Mutex<()> = Mutex::new(());
static IS_JVM_EXITING: AtomicBool = AtomicBool::new(false);

enum Request {
    Run(Job),
    Release(EvaluationId),
    RemoveScratch(String),
    WarmUp,
}

pub struct JvmExecutor;

impl Executor for JvmExecutor {
    fn prepare(&self) {
        enqueue_request(Request::WarmUp);
    }

    fn submit(&self, job: Job) {
        enqueue_request(Request::Run(job));
    }

    fn cancel(&self, ids: Vec<EvaluationId>, force: bool) -> BoxFuture<'static, ()> {
        let cancelling = visit_evaluations(ids, move |env, id, evaluation| {
            debug!(id, force, "cancelling");
            members::call(env, evaluation, names::EVALUATION_CANCEL, &[force.into()]).inspect_err(
                |error| add_note(id, format!("note — the cancel did not reach the JVM: {error}")),
            )?;
            Ok(())
        });
        cancelling.map(drop).boxed()
    }

    fn describe(&self, ids: Vec<EvaluationId>) -> BoxFuture<'static, Vec<(EvaluationId, String)>> {
        visit_evaluations(ids, thread_location::describe)
    }
}

/// Starts at once, on a thread that may enter the JVM. The result omits the ids that failed.
fn visit_evaluations<T: Send + 'static>(
    ids: Vec<EvaluationId>,
    visit: impl Fn(&mut Env, EvaluationId, &JObject) -> Result<T> + Send + 'static,
) -> BoxFuture<'static, Vec<(EvaluationId, T)>> {
    let visit_by_id = move |env: &mut Env, id: EvaluationId| {
        let result = env.with_local_frame(8, |env| {
            let arguments = [id.cast_signed().into()];
            let evaluation = members::call_static(env, names::EVALUATION_GET_BY_ID, &arguments)?;
            visit(env, id, &evaluation.l()?)
        });
        log_failure(env, result, "cannot reach an evaluation").map(|value| (id, value))
    };
    let visiting = tokio::task::spawn_blocking(move || {
        run_attached(|env| Ok(ids.into_iter().filter_map(|id| visit_by_id(env, id)).collect()))
            .inspect_err(|error| warn!(%error, "cannot attach a thread to the JVM"))
            .unwrap_or_default()
    });
    // The task fails only when the runtime shuts down, and then no caller is left.
    visiting.map(|result| result.unwrap_or_default()).boxed()
}

pub(super) fn on_registry_event(event: &Event) {
    if let Event::Evicted(id) = event {
        enqueue_request(Request::Release(*id));
    } else if let Event::ScratchAbandoned(namespace) = event {
        enqueue_request(Request::RemoveScratch(namespace.clone()));
    }
}

/// One worker serves consecutive requests, such as an eviction and the eval that caused it.
fn enqueue_request(request: Request) {
    let mut queue = QUEUE.lock();
    queue.push_back(request);
    if queue.len() == 1 {
        drop(queue);
        QUEUE_NOT_EMPTY.notify_one();
    }
}

fn dequeue_request() -> Option<Request> {
    let mut queue = QUEUE.lock();
    let request = queue.pop_front();
    if matches!(request, Some(Request::Run(_))) && !queue.is_empty() {
        QUEUE_NOT_EMPTY.notify_one();
    }
    request
}

/// Returns whether the queue has a request.
fn wait_for_request(timeout: Duration) -> bool {
    let mut queue = QUEUE.lock();
    let must_wait =
        |queue: &mut VecDeque<_>| queue.is_empty() && !IS_JVM_EXITING.load(Ordering::SeqCst);
    QUEUE_NOT_EMPTY.wait_while_for(&mut queue, must_wait, timeout);
    !queue.is_empty()
}

pub(super) fn end_job_waits() {
    let _queue = QUEUE.lock();
    IS_JVM_EXITING.store(true, Ordering::SeqCst);
    QUEUE_NOT_EMPTY.notify_all();
}

/// Serves the queue until it has a `fusee.jvm.natives.Job`. Returns null if it stays empty for `timeout`.
pub(super) fn take_job<'local>(env: &mut Env<'local>, timeout: Duration) -> JObject<'local> {
    while wait_for_request(timeout) {
        let _consumer = CONSUMER.lock();
        while let Some(request) = dequeue_request() {
            let result = apply_request(env, request);
            if let Some(job) = log_failure(env, result, "a queued request failed").flatten() {
                return job;
            }
        }
    }
    JObject::null()
}

/// Returns the job, if `request` is one.
fn apply_request<'local>(
    env: &mut Env<'local>,
    request: Request,
) -> Result<Option<JObject<'local>>> {
    match request {
        Request::Run(job) => {
            return create_job(env, &job).map(Some).inspect_err(|_| {
                complete(job.id, Status::Failed, "Nothing ran: the JVM's heap is full.");
            });
        }
        Request::Release(id) => {
            members::call_static(env, names::EVALUATION_RELEASE, &[id.cast_signed().into()])?;
        }
        Request::RemoveScratch(namespace) => remove_scratch(env, &namespace)?,
        Request::WarmUp => _ = members::call_static(env, names::STARTUP_START_WARM_UP, &[])?,
    }
    Ok(None)
}

fn create_job<'local>(env: &mut Env<'local>, job: &Job) -> Result<JObject<'local>> {
    debug!(id = job.id, namespace = job.namespace, "starting");
    env.with_local_frame_returning_local::<_, JObject, _>(8, |env| {
        let session = env.new_string(&job.session)?;
        let (scratch, namespace) = (env.new_string(&job.scratch)?, env.new_string(&job.namespace)?);
        let syntax_error = job.syntax_error.as_ref().map(|error| env.new_string(error));
        let syntax_error = syntax_error.transpose()?.unwrap_or_default();
        let file_name = job.file_name.as_ref().map(|name| env.new_string(name));
        let file_name = file_name.transpose()?.unwrap_or_default();
        let arguments = [
            job.id.cast_signed().into(),
            JValue::Int(job.code.len().try_into().unwrap_or(i32::MAX)),
            (&session).into(),
            (&scratch).into(),
            (&namespace).into(),
            job.is_namespace_explicit.into(),
            (&syntax_error).into(),
            (&file_name).into(),
        ];
        members::construct(env, names::JOB_CONSTRUCTOR, &arguments)
    })
}

fn remove_scratch(env: &mut Env, namespace: &str) -> Result<()> {
    env.with_local_frame(4, |env| {
        let name = env.new_string(namespace)?;
        members::call_static(env, names::EVALUATION_REMOVE_SCRATCH, &[(&name).into()]).map(drop)
    })?;
    lock_registry().release_scratch_name(namespace);
    Ok(())
}

/// Also clears the Java exception, because no JNI call can be made while one is pending.
fn log_failure<T>(env: &mut Env, result: Result<T>, message: &str) -> Option<T> {
    let log = |error: &jni::errors::Error| warn!(%error, "{message}");
    result.inspect_err(|error| log(env.exception_catch().as_ref().err().unwrap_or(error))).ok()
}
