//! The interface through which tools run and cancel evaluations.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::future::BoxFuture;
use tokio::sync::{Notify, SetOnce};

use super::{EvaluationId, Outcome};

/// Runs evaluations, and reports their output, progress and completion to the registry.
pub trait Executor: Send + Sync {
    /// Signals that a client has connected, so an evaluation is likely. It must not block.
    fn prepare(&self);

    /// Starts an admitted evaluation without blocking.
    fn submit(&self, job: Job);

    /// Requests cancellation, whether or not the future is polled. The future completes when the
    /// request has been delivered; each evaluation completes when its threads have stopped.
    fn cancel(&self, ids: Vec<EvaluationId>, force: bool) -> BoxFuture<'static, ()>;

    /// Returns the thread locations of each running evaluation that the JVM can describe.
    fn describe(&self, ids: Vec<EvaluationId>) -> BoxFuture<'static, Vec<(EvaluationId, String)>>;
}

#[derive(Debug)]
pub struct Job {
    pub id: EvaluationId,
    pub code: Arc<str>,
    pub session: Arc<str>,
    pub scratch: String,
    pub namespace: String,
    /// `namespace` is the call's `ns` argument, not the session's current namespace.
    pub is_namespace_explicit: bool,
    /// Why `code` must not run. The evaluation fails in the JVM, so that `res` has a throwable.
    pub syntax_error: Option<String>,
    /// The file that the client read `code` from.
    pub file_name: Option<String>,
}

/// Waits for an evaluation without the registry's lock. It stays valid after eviction.
#[derive(Debug, Clone, Default)]
pub struct EvaluationHandle(Arc<SharedState>);

#[derive(Debug, Default)]
struct SharedState {
    outcome: SetOnce<Outcome>,
    outliving_count: AtomicUsize,
    outliving_count_changed: Notify,
}

impl EvaluationHandle {
    pub fn get_outcome(&self) -> Option<&Outcome> {
        self.0.outcome.get()
    }

    /// Returns how many futures, threads and tasks of the settled evaluation are still running.
    pub fn get_outliving_count(&self) -> usize {
        self.0.outliving_count.load(Ordering::SeqCst)
    }

    pub async fn wait_until_settled(&self) {
        self.0.outcome.wait().await;
    }

    /// Waits until the evaluation has settled and has no outliving work.
    pub async fn wait_until_stopped(&self) {
        self.wait_until_settled().await;
        // The future is created before the check, so no change can fall between the two.
        while let changed = self.0.outliving_count_changed.notified()
            && self.get_outliving_count() > 0
        {
            changed.await;
        }
    }

    /// Wakes the waiters. The registry settles an evaluation once, so this is called once.
    pub fn publish(&self, outcome: Outcome) {
        self.0.outcome.set(outcome).expect("the registry accepts only the first outcome");
    }

    /// Returns the previous count.
    pub(super) fn replace_outliving_count(&self, count: usize) -> usize {
        let previous_count = self.0.outliving_count.swap(count, Ordering::SeqCst);
        self.0.outliving_count_changed.notify_waiters();
        previous_count
    }
}
