//! Decides, from the stack of a suspended thread, whether to interrupt it, stop it or wait.

use std::time::{Duration, Instant};

use super::hazards::{self, Wait};
use super::lazy_seqs::FormCode;
use super::snapshot::StackSnapshot;

/// How long interrupted code has to exit by itself.
const GRACE_PERIOD: Duration = Duration::from_millis(100);
/// How long `force` looks for a safe location before it accepts any.
const FORCED_GRACE_PERIOD: Duration = Duration::from_millis(40);
/// How long cleanup that waits is left alone after an interrupt.
const CLEANUP_PERIOD: Duration = Duration::from_secs(1);
/// On JDK 17 a stop can be lost inside a regex, so it is sent again.
const RESEND_INTERVAL: Duration = Duration::from_millis(30);
/// A future that failed first would send its waiter into cleanup, which the interrupt would then hit.
const ADOPTED_THREAD_DELAY: Duration = Duration::from_millis(100);
/// A wait that has lasted this long is unlikely to complete just as its interrupt arrives.
const MIN_RACY_WAIT_AGE: Duration = Duration::from_millis(20);
const MIN_INSPECTION_INTERVAL: Duration = Duration::from_micros(500);

const FORCE_HINT: &str =
    "`force: true` stops it anywhere, at the risk of leaving shared state half changed";
const SHARED_SEQ: &str = "a lazy seq that may be older than this form, by cutting it short";

#[derive(Debug, PartialEq)]
pub enum Action {
    /// With the wait to end, if the interrupt status must not outlast it.
    Interrupt(Option<Wait>),
    Stop,
    /// Inspect again later. The reason is absent if the delay is brief.
    Defer(Option<String>),
}

/// The inputs of a decision, other than the thread's stack.
#[derive(Debug, Clone, Copy)]
pub struct Conditions<'form> {
    pub form: &'form FormCode,
    /// A thread of the same eval has recently been realizing a shared lazy seq.
    pub is_eval_in_shared_seq: bool,
    /// This JVM delivers a stop exactly where the thread was suspended.
    pub stops_precisely: bool,
}

/// When a thread was interrupted or stopped, and its `StackSnapshot::location` at that time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Signal {
    time: Instant,
    location: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct CancellationState {
    started_at: Instant,
    forced_at: Option<Instant>,
    last_interrupt: Option<Signal>,
    last_stop: Option<Signal>,
    /// When it was first seen past the interrupted wait. On a loaded machine that takes time.
    resumed_at: Option<Instant>,
    /// The time of the signal after which it was first seen in another wait.
    cleanup_started_at: Option<Instant>,
    /// The location and the blocker at the last inspection, and when they were first seen.
    current_wait: ((u64, i32), Instant),
    /// One bit for each recent inspection, so that the gap between two elements does not count as leaving.
    shared_seq_history: u8,
    pub next_inspection: Instant,
}

impl CancellationState {
    pub fn new(now: Instant) -> Self {
        Self {
            started_at: now,
            forced_at: None,
            last_interrupt: None,
            last_stop: None,
            resumed_at: None,
            cleanup_started_at: None,
            current_wait: ((0, 0), now),
            shared_seq_history: 0,
            next_inspection: now,
        }
    }

    pub fn mark_forced(&mut self, now: Instant) {
        if self.forced_at.is_none() {
            (self.forced_at, self.next_inspection) = (Some(now), now);
        }
    }

    /// Records that a wait on a cancelled task has thrown, which counts as an interrupt.
    pub fn mark_unwinding(&mut self, now: Instant) {
        self.last_interrupt.get_or_insert(Signal { time: now, location: 0 });
    }

    pub fn was_recently_in_shared_seq(&self) -> bool {
        self.shared_seq_history != 0
    }

    /// Whether, at the last inspection, no shared seq could be waiting on the thread's child tasks.
    pub fn can_cancel_children(&self) -> bool {
        self.forced_at.is_some() || self.shared_seq_history & 1 == 0
    }

    pub fn decide(
        &mut self,
        stack: &StackSnapshot,
        conditions: Conditions,
        now: Instant,
    ) -> Action {
        let is_in_shared_seq = stack.is_realizing_shared_seq(conditions.form);
        self.shared_seq_history = self.shared_seq_history << 1 | u8::from(is_in_shared_seq);
        if self.current_wait.0 != (stack.location, stack.blocker_hash) {
            self.current_wait = ((stack.location, stack.blocker_hash), now);
        }
        if stack.is_adopted
            && self.forced_at.is_none()
            && now < self.started_at + ADOPTED_THREAD_DELAY
        {
            self.next_inspection = self.started_at + ADOPTED_THREAD_DELAY;
            return Action::Defer(None);
        }
        if self.last_interrupt.is_some_and(|signal| signal.location != stack.location) {
            self.resumed_at.get_or_insert(now);
        }
        if self.is_in_later_wait(stack) {
            let signalled_at = self.get_last_signal().map(|signal| signal.time);
            self.cleanup_started_at = self.cleanup_started_at.or(signalled_at);
        }
        let action = self.choose_action(stack, conditions, is_in_shared_seq, now);
        let signal = Some(Signal { time: now, location: stack.location });
        match action {
            Action::Interrupt(_) => self.last_interrupt = signal,
            Action::Stop => self.last_stop = signal,
            Action::Defer(_) => {}
        }
        let backoff = (now - self.forced_at.unwrap_or(self.started_at)) / 100;
        let is_deferred = matches!(action, Action::Defer(_));
        let min_interval = if is_deferred { MIN_INSPECTION_INTERVAL } else { RESEND_INTERVAL };
        self.next_inspection = now + backoff.max(min_interval);
        action
    }

    fn get_last_signal(&self) -> Option<Signal> {
        self.last_interrupt.max(self.last_stop)
    }

    fn is_in_later_wait(&self, stack: &StackSnapshot) -> bool {
        self.get_last_signal().is_some_and(|signal| signal.location != stack.location)
            && stack.classify_wait().is_some()
    }

    fn choose_action(
        &self,
        stack: &StackSnapshot,
        conditions: Conditions,
        is_in_shared_seq: bool,
        now: Instant,
    ) -> Action {
        let has_elapsed = |start: Option<Instant>, period: Duration| {
            start.is_none_or(|start| now - start >= period)
        };
        let refuse = |cause: &str| Action::Defer(Some(format!("{cause}. {FORCE_HINT}")));
        let is_forced = self.forced_at.is_some();
        let ignores_hazards = is_forced && has_elapsed(self.forced_at, FORCED_GRACE_PERIOD);
        let signalled_at = self.get_last_signal().map(|signal| signal.time);

        if !ignores_hazards
            && (stack.is_pmap_future || conditions.is_eval_in_shared_seq)
            && stack.may_feed_shared_seq(conditions.form)
        {
            return refuse("failing this future could damage a lazy seq or a delay that needs it");
        }

        // An interrupt that is not consumed at once stays set and harms the next wait. So only
        // code that is waiting, or that polls for it, gets one.
        let wait = stack.classify_wait();
        let is_interruptible = |wait| !matches!(wait, Wait::Uninterruptible | Wait::Native);
        if wait.map_or(stack.polls_interrupt, is_interruptible) {
            let hazard = hazards::find_interrupt_hazard(&stack.frames)
                .or(is_in_shared_seq.then_some(SHARED_SEQ));
            if let Some(hazard) = hazard.filter(|_| !ignores_hazards) {
                return refuse(&format!("an interrupt would damage {hazard}"));
            }
            // `force` sends a stop every RESEND_INTERVAL, which must not postpone its interrupts.
            let is_due = match is_forced {
                true => has_elapsed(self.last_interrupt.map(|signal| signal.time), GRACE_PERIOD),
                false => has_elapsed(signalled_at, CLEANUP_PERIOD),
            };
            // A loop that has no other kind of wait is interrupted in the end.
            let may_complete_first = wait == Some(Wait::Racy)
                && !is_forced
                && !has_elapsed(Some(self.current_wait.1), MIN_RACY_WAIT_AGE)
                && !has_elapsed(Some(self.started_at), CLEANUP_PERIOD);
            if is_due && may_complete_first {
                return Action::Defer(None);
            } else if is_due {
                let checked_wait = wait.filter(|wait| !ignores_hazards || *wait == Wait::Socket);
                return Action::Interrupt(checked_wait);
            }
        }
        if stack.is_blocked || wait == Some(Wait::Native) {
            let cause =
                if stack.is_blocked { "waiting for a monitor" } else { "blocked in native code" };
            return Action::Defer(Some(format!(
                "it is {cause}, which not even `force` ends. Release or close what it waits on; \
                 a q/finally can do that on cancel"
            )));
        }
        let is_grace_over =
            is_forced || has_elapsed(self.resumed_at.or(Some(self.started_at)), GRACE_PERIOD);
        let resend_interval = if is_forced { RESEND_INTERVAL } else { GRACE_PERIOD };
        if !is_grace_over
            || !has_elapsed(signalled_at, resend_interval)
            || hazards::is_bookkeeping(&stack.frames, wait.is_some())
        {
            return Action::Defer(None);
        }
        if ignores_hazards {
            return Action::Stop;
        }
        // Cleanup is busy for a moment after each of its waits.
        if self.is_in_later_wait(stack) || !has_elapsed(self.cleanup_started_at, CLEANUP_PERIOD) {
            return refuse("it was interrupted and is waiting again, perhaps to clean up");
        }
        match hazards::find_stop_hazard(&stack.frames, conditions.form) {
            Some(frame) => {
                refuse(&format!("stopping it inside {} is not safe", frame.to_site().sym))
            }
            None if stack.holds_monitor => refuse("it holds a lock"),
            None if conditions.stops_precisely || is_forced => Action::Stop,
            None => refuse("it is busy, and a safe stop needs JDK 21 or later and no debugger"),
        }
    }
}

#[cfg(test)]
mod tests;
