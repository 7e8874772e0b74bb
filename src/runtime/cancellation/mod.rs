//! Stops the threads of cancelled work. The Java `Canceller` calls `step` until they have all exited.

mod execution;
mod hazards;
mod interrupt;
mod lazy_seqs;
mod policy;
mod snapshot;
mod suspender;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use execution::Execution;
use hazards::Wait;
use jni::Env;
use jni::errors::Result;
use jni::objects::JObjectArray;
use lazy_seqs::FormCode;
use policy::{Action, CancellationState, Conditions};
use snapshot::StackSnapshot;
use suspender::ThreadSuspender;

use super::jni::members;
use crate::protocol::names;

const IDLE_INTERVAL: Duration = Duration::from_millis(250);
const MIN_STEP_INTERVAL: Duration = Duration::from_micros(200);
/// Interrupted virtual threads occupy the carriers until their batch resumes, so a batch is small.
const BATCH_SIZE: usize = 128;

#[derive(Default)]
struct Canceller {
    suspender: Option<ThreadSuspender>,
    progress_by_serial: HashMap<i64, Progress>,
}

/// What is kept about one execution between steps.
struct Progress {
    owner_id: i64,
    form: FormCode,
    state: CancellationState,
}

struct Target<'local> {
    execution: Execution<'local>,
    progress: Progress,
    is_eval_in_shared_seq: bool,
}

thread_local! {
    static CANCELLER: RefCell<Canceller> = RefCell::default();
}

/// Inspects each `TaskExecution` that is due, and returns the time until the next one is.
pub(super) fn advance_cancellations(env: &mut Env, executions: &JObjectArray) -> Result<Duration> {
    CANCELLER.with_borrow_mut(|Canceller { suspender, progress_by_serial }| {
        let mut previous = std::mem::take(progress_by_serial);
        let evals_in_shared_seq: HashSet<i64> = (previous.values())
            .filter(|progress| progress.state.was_recently_in_shared_seq())
            .map(|progress| progress.owner_id)
            .collect();
        for indexes in Vec::from_iter(0..executions.len(env)?).chunks(BATCH_SIZE) {
            let suspender = match suspender {
                Some(suspender) => suspender,
                None => suspender.insert(ThreadSuspender::new(env)?),
            };
            env.with_local_frame(8 * BATCH_SIZE, |env| {
                let mut targets = Vec::new();
                for &index in indexes {
                    let object = executions.get_element(env, index)?;
                    let execution = Execution::read(env, object)?;
                    let known_progress = previous.remove(&execution.serial);
                    let progress = update_progress(env, &execution, known_progress)?;
                    let is_eval_in_shared_seq = evals_in_shared_seq.contains(&execution.owner_id);
                    targets.push(Target { execution, progress, is_eval_in_shared_seq });
                }
                inspect_virtual_threads(env, suspender, &mut targets)?;
                for mut target in targets {
                    if target.is_due() && target.execution.is_in_body(env)? {
                        env.with_local_frame(16, |env| target.inspect(env, suspender))?;
                    }
                    progress_by_serial.insert(target.execution.serial, target.progress);
                }
                Result::Ok(())
            })?;
        }
        let next = progress_by_serial.values().map(|progress| progress.state.next_inspection).min();
        let delay = next.map_or(IDLE_INTERVAL, |due| due.saturating_duration_since(Instant::now()));
        Ok(delay.max(MIN_STEP_INTERVAL))
    })
}

fn update_progress(
    env: &mut Env,
    execution: &Execution,
    known: Option<Progress>,
) -> Result<Progress> {
    let mut progress = match known {
        Some(progress) => progress,
        None => Progress {
            owner_id: execution.owner_id,
            // Analyzing the form allocates, and the heap guard forces a stop when the heap is full.
            form: if execution.is_forced {
                FormCode::default()
            } else {
                execution.read_form(env)?
            },
            state: CancellationState::new(Instant::now()),
        },
    };
    if execution.is_forced {
        progress.state.mark_forced(Instant::now());
    }
    Ok(progress)
}

/// Suspending or resuming a virtual thread waits for all others to finish mounting, as those just
/// interrupted are doing. So a fan-out is interrupted in batches; other cases stay due.
fn inspect_virtual_threads(
    env: &mut Env,
    suspender: &mut ThreadSuspender,
    targets: &mut [Target],
) -> Result<()> {
    let mut batch = Vec::new();
    for target in targets {
        let execution = &target.execution;
        if execution.is_virtual && target.is_due() && execution.get_deferred_count(env)? == 0 {
            batch.push((&target.execution, &mut target.progress, target.is_eval_in_shared_seq));
        }
    }
    if batch.len() < 2 || !suspender.can_suspend {
        return Ok(());
    }
    let stops_precisely = suspender.stops_precisely;
    let threads = batch.iter().map(|&(execution, ..)| &execution.thread).collect();
    let mut suspended = suspender.suspend(threads);
    let (mut parked_threads, mut delay_reasons) = (Vec::new(), Vec::new());
    for (execution, progress, is_eval_in_shared_seq) in batch {
        if execution.is_in_body(env)?
            && let Some(stack) = suspended.take_snapshot(env, execution)
        {
            let conditions =
                Conditions { form: &progress.form, is_eval_in_shared_seq, stops_precisely };
            let (action, state) = decide(env, execution, progress.state, &stack, conditions)?;
            match action {
                Action::Interrupt(Some(Wait::Park | Wait::Racy)) => {
                    parked_threads.push(&execution.thread);
                }
                Action::Defer(reason) => {
                    delay_reasons.extend(reason.map(|reason| (execution, reason)));
                }
                Action::Interrupt(_) | Action::Stop => continue,
            }
            progress.state = state;
        }
    }
    // A busy thread may hold a lock that an interrupt needs.
    suspended.resume_all_except(&parked_threads);
    parked_threads.into_iter().try_for_each(|thread| interrupt::interrupt(env, thread))?;
    drop(suspended);
    delay_reasons.iter().try_for_each(|(execution, reason)| execution.set_delay_reason(env, reason))
}

/// Returns the action for a suspended thread, and the state that holds once it has been taken.
fn decide(
    env: &mut Env,
    execution: &Execution,
    mut state: CancellationState,
    stack: &StackSnapshot,
    conditions: Conditions,
) -> Result<(Action, CancellationState)> {
    if execution.is_unwinding(env)? {
        state.mark_unwinding(Instant::now());
    }
    Ok((state.decide(stack, conditions, Instant::now()), state))
}

impl Target<'_> {
    fn is_due(&self) -> bool {
        self.progress.state.next_inspection <= Instant::now()
    }

    fn inspect(&mut self, env: &mut Env, suspender: &mut ThreadSuspender) -> Result<()> {
        let Self { execution, progress, is_eval_in_shared_seq } = self;
        let conditions = Conditions {
            form: &progress.form,
            is_eval_in_shared_seq: *is_eval_in_shared_seq,
            stops_precisely: suspender.stops_precisely,
        };
        let stop_error = members::construct(env, names::STOP_ERROR_CONSTRUCTOR, &[])?;
        let interrupted_error = interrupt::create_exception(env)?;

        let mut suspended = suspender.suspend(vec![&execution.thread]);
        if !execution.is_in_body(env)? {
            return Ok(());
        }
        // Children that are deferred after the snapshot may belong to a seq that it does not show.
        let deferred_count = execution.get_deferred_count(env)?;
        let Some(stack) = suspended.take_snapshot(env, execution) else { return Ok(()) };
        let is_busy = stack.classify_wait().is_none();
        let (action, state) = decide(env, execution, progress.state, &stack, conditions)?;
        if !matches!(action, Action::Defer(_)) {
            tracing::debug!(id = execution.owner_id, serial = execution.serial, ?action);
        }
        let mut is_action_taken = true;
        let delay_reason = match action {
            Action::Interrupt(wait) => {
                is_action_taken = interrupt::deliver(
                    env,
                    &execution.thread,
                    suspended,
                    wait,
                    &interrupted_error,
                )?;
                None
            }
            Action::Stop => {
                let is_stopped = suspended.throw_into(&execution.thread, &stop_error);
                // The JVM also interrupts the thread. Only a wait needs that, and it would hit cleanup.
                if is_stopped && is_busy {
                    interrupt::clear_status(env, &execution.thread)?;
                }
                drop(suspended);
                Some(String::from(match is_stopped {
                    true => "it was stopped but has not exited; does it catch Throwable?",
                    false => "it ignores interrupts, and a parked virtual thread cannot be stopped",
                }))
            }
            Action::Defer(reason) => {
                drop(suspended);
                reason
            }
        };
        if is_action_taken {
            progress.state = state;
        }
        if deferred_count > 0 && state.can_cancel_children() {
            execution.cancel_deferred_children(env, deferred_count)?;
        }
        delay_reason.map_or(Ok(()), |reason| execution.set_delay_reason(env, &reason))
    }
}
