use super::*;
use crate::clojure::Frame;
use crate::protocol::names::TASK_PROPAGATE;

const EVAL: &str = "user$eval101/invoke";
const EARLIER_EVAL: &str = "user$eval50/invoke";
const SLEEP: &str = "java.lang.Thread/sleep";
const LAZY_SEQ: &str = "clojure.lang.LazySeq/sval";
const INTERRUPT_SLEEP: Action = Action::Interrupt(Some(Wait::Sleep));

fn parse_frames(stack: &[&str]) -> Vec<Frame> {
    (stack.iter().filter_map(|frame| frame.split_once('/')))
        .map(|(class, method)| {
            let file = class.starts_with("user$").then(|| "fusee-eval-1".to_owned());
            Frame { class: class.into(), method: method.into(), file, line: 1 }
        })
        .collect()
}

fn create_snapshot(frames: &[Frame], location: u64) -> StackSnapshot<'_> {
    let is_waiting = matches!(frames[0].method.as_str(), "sleep" | "park");
    StackSnapshot { frames: frames.iter().collect(), location, is_waiting, ..Default::default() }
}

/// One thread under cancellation, on a simulated clock.
struct Simulation {
    state: CancellationState,
    form: FormCode,
    is_eval_in_shared_seq: bool,
    stops_precisely: bool,
}

impl Simulation {
    fn new(stops_precisely: bool, is_forced: bool) -> Self {
        let mut state = CancellationState::new(Instant::now());
        if is_forced {
            state.mark_forced(state.started_at);
        }
        let form =
            FormCode { file: "fusee-eval-1".into(), first_class_id: 100, ..FormCode::default() };
        Self { state, form, is_eval_in_shared_seq: false, stops_precisely }
    }

    fn decide(&mut self, stack: &StackSnapshot, millis: u64) -> Action {
        let Self { is_eval_in_shared_seq, stops_precisely, .. } = *self;
        let conditions = Conditions { form: &self.form, is_eval_in_shared_seq, stops_precisely };
        self.state.decide(stack, conditions, self.state.started_at + Duration::from_millis(millis))
    }

    /// Returns the first signal for a thread that does not move, and its time in milliseconds.
    fn find_first_signal(&mut self, stack: &StackSnapshot) -> Option<(Action, u64)> {
        (0..3000)
            .map(|millis| (self.decide(stack, millis), millis))
            .find(|(action, _)| !matches!(action, Action::Defer(_)))
    }
}

fn find_first_signal(stack: &[&str], stops_precisely: bool, force: bool) -> Option<(Action, u64)> {
    let frames = parse_frames(stack);
    Simulation::new(stops_precisely, force).find_first_signal(&create_snapshot(&frames, 0))
}

#[test]
fn a_wait_is_interrupted_at_once_unless_that_does_damage() {
    for stack in [&[SLEEP, EVAL][..], &[SLEEP, EVAL, LAZY_SEQ]] {
        assert_eq!(find_first_signal(stack, false, false), Some((INTERRUPT_SLEEP, 0)));
    }
    for hazard in ["clojure.lang.Delay/deref", "app.Config/<clinit>", LAZY_SEQ] {
        for caller in ["app$load/invoke", "clojure.core$deref/invoke", EARLIER_EVAL] {
            let stack = [SLEEP, caller, hazard, EVAL];
            assert_eq!(find_first_signal(&stack, true, false), None, "{stack:?}");
            assert_eq!(find_first_signal(&stack, true, true), Some((Action::Interrupt(None), 40)));
        }
    }
}

#[test]
fn busy_code_is_stopped_only_where_that_is_safe() {
    let arithmetic = [
        "clojure.lang.Numbers/add",
        "clojure.core$reduce/invoke",
        EVAL,
        "clojure.lang.Compiler/eval",
    ];
    for stack in [&arithmetic[..], &[EVAL, LAZY_SEQ, EVAL]] {
        assert_eq!(find_first_signal(stack, true, false), Some((Action::Stop, 100)));
        assert_eq!(find_first_signal(stack, false, false), None);
        assert_eq!(find_first_signal(stack, false, true), Some((Action::Stop, 0)));
    }
    for stack in [
        [EVAL, "app$transfer/invoke", EVAL],
        [EVAL, "clojure.lang.LockingTransaction/run", EVAL],
        [EVAL, "clojure.lang.Atom/swap", EVAL],
        [EARLIER_EVAL, LAZY_SEQ, EVAL],
    ] {
        assert_eq!(find_first_signal(&stack, true, false), None, "{stack:?}");
        assert_eq!(find_first_signal(&stack, true, true), Some((Action::Stop, 40)));
    }
}

#[test]
fn an_earlier_future_is_not_interrupted_while_a_shared_seq_may_need_it() {
    for (body, is_pmap_future, is_eval_in_shared_seq, is_interrupted) in [
        (EARLIER_EVAL, false, false, true),
        (EARLIER_EVAL, false, true, false),
        (EARLIER_EVAL, true, false, false),
        (EVAL, true, true, true),
    ] {
        let frames = parse_frames(&[SLEEP, body]);
        let stack =
            StackSnapshot { is_adopted: true, is_pmap_future, ..create_snapshot(&frames, 0) };
        let mut simulation = Simulation { is_eval_in_shared_seq, ..Simulation::new(true, false) };
        let expected = is_interrupted.then_some((INTERRUPT_SLEEP, 100));
        assert_eq!(simulation.find_first_signal(&stack), expected);
    }
}

#[test]
fn a_wait_that_can_outrun_its_interrupt_is_interrupted_once_it_has_lasted() {
    let future_wait = "java.util.concurrent.FutureTask/awaitDone";
    let frames = parse_frames(&["jdk.internal.misc.Unsafe/park", future_wait, EVAL]);
    let find_interrupt_millis = |accepts_exception, wait_millis: u64| {
        let mut simulation = Simulation::new(true, false);
        (0..3000).find(|&millis| {
            let blocker_hash = (millis / wait_millis) as i32;
            let stack =
                StackSnapshot { blocker_hash, accepts_exception, ..create_snapshot(&frames, 1) };
            !matches!(simulation.decide(&stack, millis), Action::Defer(_))
        })
    };
    assert_eq!(find_interrupt_millis(true, 5), Some(0));
    assert_eq!(find_interrupt_millis(false, 500), Some(20));
    assert_eq!(find_interrupt_millis(false, 5), Some(1000));
}

#[test]
fn the_conditions_of_both_synchronizers_are_recognized() {
    for class in hazards::CONDITION_CLASSES {
        let frames = parse_frames(&["jdk.internal.misc.Unsafe/park", &format!("{class}/await")]);
        assert_eq!(hazards::classify_wait(&Vec::from_iter(&frames), true), Some(Wait::Condition));
    }
}

#[test]
fn cleanup_that_waits_is_not_stopped_as_it_wakes() {
    let (sleeping, busy) = (parse_frames(&[SLEEP, EVAL]), parse_frames(&[EVAL]));
    let mut simulation = Simulation::new(true, false);
    let stop_millis = (0..3000).find(|&millis| {
        let stack = match millis {
            0 => create_snapshot(&sleeping, 1),
            1..200 => create_snapshot(&sleeping, 2),
            _ => create_snapshot(&busy, 3),
        };
        simulation.decide(&stack, millis) == Action::Stop
    });
    assert_eq!(stop_millis, Some(1000));
}

#[test]
fn the_grace_period_starts_when_an_interrupted_thread_resumes() {
    let (sleeping, busy) = (parse_frames(&[SLEEP, EVAL]), parse_frames(&[EVAL]));
    let mut simulation = Simulation::new(true, false);
    simulation.decide(&create_snapshot(&sleeping, 0), 0);
    let busy = create_snapshot(&busy, 1);
    let stop_millis = (500..3000).find(|&millis| simulation.decide(&busy, millis) == Action::Stop);
    assert_eq!(stop_millis, Some(600));
}

#[test]
fn not_even_force_stops_a_task_as_it_settles() {
    let propagate = format!("{}/{}", TASK_PROPAGATE.class, TASK_PROPAGATE.name);
    let stack = ["java.util.HashSet/remove", "app$callback/invoke", &propagate, EVAL];
    assert_eq!(find_first_signal(&stack, true, true), None);
}
