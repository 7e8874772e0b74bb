use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant, SystemTime};

use proptest::prelude::*;
use proptest::sample::Index;

use super::delivery::Notifications;
use super::session::IDLE_TIMEOUT;
use super::*;
use crate::protocol::result::SessionStart;

const LIMITS: Limits = Limits { capacity: 1, running: 6, undelivered: 8, sessions: 4 };

struct Fixture {
    registry: Registry,
    now: Instant,
    generated_count: u32,
}

impl Fixture {
    fn new(limits: Limits) -> Self {
        Self { registry: Registry::new(limits), now: Instant::now(), generated_count: 0 }
    }

    fn open_call(&mut self, identity: &Identity) -> PendingDelivery {
        self.now += Duration::from_millis(1);
        PendingDelivery::new(
            self.registry
                .open_session(identity, self.now, || {
                    self.generated_count += 1;
                    format!("generated{}", self.generated_count)
                })
                .0,
        )
    }

    fn admit_eval(
        &mut self,
        identity: &Identity,
    ) -> (Result<EvaluationId, AdmissionError>, PendingDelivery) {
        self.admit_code(identity, "")
    }

    fn admit_code(
        &mut self,
        identity: &Identity,
        code: &str,
    ) -> (Result<EvaluationId, AdmissionError>, PendingDelivery) {
        let mut delivery = self.open_call(identity);
        let peer = ([127, 0, 0, 1], 1).into();
        let admission = Admission { code: code.into(), peer, at: SystemTime::UNIX_EPOCH, nonce: 0 };
        (self.registry.admit_evaluation(&mut delivery, admission).map(|(id, _)| id), delivery)
    }

    fn settle_eval(&mut self, id: EvaluationId) {
        let outcome = Outcome { status: Status::Done, text: "".into(), at: SystemTime::UNIX_EPOCH };
        self.registry.settle_evaluation(id, outcome);
    }

    fn write_response(&mut self, mut delivery: PendingDelivery) -> Notifications {
        let notifications = self.registry.reserve_notifications(&mut delivery);
        self.registry.commit_delivery(delivery);
        notifications
    }

    fn poll_notifications(&mut self, identity: &Identity) -> Notifications {
        let delivery = self.open_call(identity);
        self.write_response(delivery)
    }

    fn start_eval(&mut self, identity: &Identity) -> EvaluationId {
        let (id, delivery) = self.admit_eval(identity);
        self.write_response(delivery);
        id.unwrap()
    }
}

fn identify_by_name(name: impl ToString) -> Identity {
    Identity::Named(name.to_string())
}

#[derive(Debug, Clone)]
enum Step {
    Eval(u8),
    Poll(u8),
    Settle(Index),
    Render(Index),
    Finish(Index, bool),
    Take(Index),
}

fn generate_step() -> impl Strategy<Value = Step> {
    prop_oneof![
        3 => (0..12u8).prop_map(Step::Eval),
        1 => (0..12u8).prop_map(Step::Poll),
        4 => any::<Index>().prop_map(Step::Settle),
        4 => any::<Index>().prop_map(Step::Render),
        4 => (any::<Index>(), prop::bool::weighted(0.8)).prop_map(|(at, sent)| Step::Finish(at, sent)),
        2 => any::<Index>().prop_map(Step::Take),
    ]
}

fn remove_item<T>(items: &mut Vec<T>, index: Index) -> Option<T> {
    (!items.is_empty()).then(|| items.swap_remove(index.index(items.len())))
}

proptest! {
    #![proptest_config(crate::create_proptest_config(300))]

    #[test]
    fn nothing_is_lost_reported_twice_or_kept_without_bound(steps in prop::collection::vec(generate_step(), 0..400)) {
        let mut fixture = Fixture::new(Limits { sessions: 100, ..LIMITS });
        let (mut running, mut untaken) = (Vec::new(), Vec::new());
        let (mut waiting, mut rendered) = (Vec::<PendingDelivery>::new(), Vec::<(PendingDelivery, Notifications)>::new());
        let (mut admitted, mut read) = (BTreeSet::new(), BTreeSet::new());
        let mut report_counts: HashMap<EvaluationId, u32> = HashMap::new();
        let mut reported_evictions = Vec::new();
        for step in steps {
            match step {
                Step::Eval(session) => {
                    let (id, delivery) = fixture.admit_eval(&identify_by_name(session));
                    waiting.push(delivery);
                    if let Ok(id) = id {
                        running.push(id);
                        admitted.insert(id);
                        let registry = &fixture.registry;
                        prop_assert!(registry.evictable.len() <= 10 * LIMITS.capacity);
                        prop_assert!(registry.list_sessions().iter().all(|found| found.evictable.len() <= LIMITS.capacity));
                    }
                }
                Step::Poll(session) => waiting.push(fixture.open_call(&identify_by_name(session))),
                Step::Settle(index) => if let Some(id) = remove_item(&mut running, index) {
                    fixture.settle_eval(id);
                    untaken.push(id);
                },
                Step::Render(index) => if let Some(mut delivery) = remove_item(&mut waiting, index) {
                    delivery.delivered_ids.extend(delivery.started_id.filter(|id| !running.contains(id)));
                    let notifications = fixture.registry.reserve_notifications(&mut delivery);
                    rendered.push((delivery, notifications));
                },
                Step::Finish(index, sent) => match remove_item(&mut rendered, index) {
                    Some((delivery, notifications)) if sent => {
                        read.extend(&delivery.delivered_ids);
                        for id in notifications.completions.iter().map(|completion| &completion.0).chain(&delivery.delivered_ids) {
                            *report_counts.entry(*id).or_default() += 1;
                        }
                        reported_evictions.extend(notifications.evictions.iter().map(|(id, _)| *id));
                        fixture.registry.commit_delivery(delivery);
                    }
                    Some((delivery, _)) => fixture.registry.roll_back_delivery(delivery),
                    None => {}
                },
                Step::Take(index) => if let Some(id) = remove_item(&mut untaken, index) {
                    fixture.registry.mark_taken(id, 0);
                    read.insert(id);
                },
            }
            prop_assert!(admitted.difference(&read).all(|id| fixture.registry.get(*id).is_ok()));
            prop_assert!(running.len() <= LIMITS.running);
            let held_counts = fixture.registry.list_sessions().into_iter().map(|found| found.undelivered.len());
            prop_assert!(held_counts.max() < Some(LIMITS.undelivered + LIMITS.running));
            prop_assert!(fixture.registry.undelivered.len() < 3 * LIMITS.undelivered + LIMITS.running);
        }

        for delivery in waiting.into_iter().chain(rendered.into_iter().map(|(delivery, _)| delivery)) {
            fixture.registry.roll_back_delivery(delivery);
        }
        running.into_iter().for_each(|id| fixture.settle_eval(id));
        for session in 0..12 {
            let notifications = fixture.poll_notifications(&identify_by_name(session));
            notifications.completions.iter().for_each(|(id, _)| *report_counts.entry(*id).or_default() += 1);
            reported_evictions.extend(notifications.evictions.iter().map(|(id, _)| *id));
        }
        prop_assert!(admitted.iter().all(|id| report_counts.get(id) == Some(&1)), "{report_counts:?}");
        reported_evictions.sort();
        admitted.retain(|id| fixture.registry.get(*id).is_err());
        prop_assert_eq!(reported_evictions, Vec::from_iter(admitted));
    }

    #[test]
    fn any_two_names_get_distinct_plain_scratches(a in "[a_2ef.é -]{1,5}", b in "[a_2ef.é -]{1,5}") {
        let mut fixture = Fixture::new(LIMITS);
        let [first, second] = [&a, &b].map(|name| {
            let key = fixture.open_call(&identify_by_name(name)).session;
            fixture.registry.get_session(key).unwrap().scratch.replace("fusee.scratch.", "")
        });
        prop_assert_eq!(first == second, a == b);
        prop_assert!(first.chars().all(|found| found.is_ascii_alphanumeric() || "_-".contains(found)));
    }
}

#[test]
fn a_later_session_is_notified_of_an_eval_whose_caller_never_got_its_handle() {
    let mut fixture = Fixture::new(LIMITS);
    fixture.poll_notifications(&identify_by_name("earlier"));
    let (id, delivery) = fixture.admit_eval(&Identity::Anonymous);
    fixture.registry.roll_back_delivery(delivery);
    assert_eq!(fixture.poll_notifications(&identify_by_name("later")).unanswered, [1]);
    fixture.settle_eval(id.unwrap());
    assert_eq!(fixture.poll_notifications(&identify_by_name("earlier")).completions, []);
    assert_eq!(
        fixture.poll_notifications(&identify_by_name("later")).completions,
        [(1, Status::Done)]
    );
    assert_eq!(fixture.poll_notifications(&Identity::Anonymous).completions, []);
}

#[test]
fn a_late_eval_does_not_move_a_session_that_has_moved_since() {
    let mut fixture = Fixture::new(LIMITS);
    let [slow, quick] = [(); 2].map(|()| fixture.start_eval(&identify_by_name("a")));
    fixture.registry.set_namespace(quick, "quick".into());
    fixture.registry.set_namespace(slow, "slow".into());
    let next = fixture.start_eval(&identify_by_name("a"));
    assert_eq!(fixture.registry.get(next).unwrap().namespace, "quick");
}

#[test]
fn an_idle_session_ends_and_its_successor_gets_its_own_scratch() {
    let mut fixture = Fixture::new(LIMITS);
    let (sender, events) = std::sync::mpsc::channel();
    fixture.registry.subscribe(move |event| sender.send(event.clone()).unwrap());
    let first = fixture.start_eval(&identify_by_name("a"));
    fixture.now += IDLE_TIMEOUT;
    assert_eq!(
        fixture.poll_notifications(&identify_by_name("a")).session_start,
        Some(SessionStart::Adopted)
    );
    assert!(events.try_recv().is_err());
    fixture.settle_eval(first);
    assert_eq!(events.try_recv(), Ok(Event::ScratchAbandoned("fusee.scratch.sa".into())));
    assert!(fixture.registry.undelivered.is_empty());
    let second = fixture.start_eval(&identify_by_name("a"));
    assert_eq!(fixture.registry.get(second).unwrap().namespace, "fusee.scratch.sa__2");
}

impl Fixture {
    /// Runs an eval whose result stays undelivered.
    fn leave_undelivered(&mut self, identity: &Identity) -> Result<EvaluationId, AdmissionError> {
        let (id, delivery) = self.admit_eval(identity);
        self.write_response(delivery);
        id.inspect(|id| self.settle_eval(*id))
    }

    /// Runs an eval and delivers its result.
    fn run_eval(&mut self, identity: &Identity) -> EvaluationId {
        let id = self.leave_undelivered(identity).unwrap();
        self.registry.mark_taken(id, id);
        id
    }

    fn list_session_names(&self) -> Vec<&str> {
        self.registry.list_sessions().into_iter().map(|session| &*session.name).collect()
    }

    fn list_ids(&self) -> Vec<EvaluationId> {
        self.registry.list_evaluations().map(|(id, _)| id).collect()
    }
}

#[test]
fn the_least_recently_active_session_with_no_pending_work_is_evicted() {
    let mut fixture = Fixture::new(Limits { sessions: 5, ..LIMITS });
    fixture.start_eval(&identify_by_name("running"));
    fixture.leave_undelivered(&identify_by_name("undelivered")).unwrap();
    let pinned_id = fixture.run_eval(&identify_by_name("pinned"));
    fixture.registry.set_outliving_count(pinned_id, 1);
    for name in ["resumed", "idle", "resumed", "new"] {
        fixture.run_eval(&identify_by_name(name));
    }
    assert_eq!(
        fixture.list_session_names(),
        ["running", "undelivered", "pinned", "resumed", "new"]
    );
}

#[test]
fn sessions_that_evaluate_nothing_evict_only_each_other() {
    let mut fixture = Fixture::new(Limits { sessions: 2, ..LIMITS });
    for name in ["first", "second"] {
        fixture.run_eval(&identify_by_name(name));
    }
    for index in 0..100 {
        fixture.poll_notifications(&Identity::Anonymous);
        fixture.poll_notifications(&identify_by_name(index));
    }
    assert_eq!(fixture.list_session_names(), ["first", "second", "generated100", "99"]);
}

#[test]
fn a_session_with_definitions_is_evicted_only_for_another_with_definitions() {
    let mut fixture = Fixture::new(Limits { sessions: 1, ..LIMITS });
    let id = fixture.run_eval(&identify_by_name("first"));
    fixture.registry.mark_holds_definitions(id);
    for index in 0..100 {
        fixture.run_eval(&identify_by_name(index));
    }
    assert_eq!(fixture.list_session_names(), ["first", "99"]);
    let id = fixture.run_eval(&identify_by_name("second"));
    fixture.registry.mark_holds_definitions(id);
    assert_eq!(fixture.list_session_names(), ["second"]);
}

#[test]
fn the_undelivered_limit_refuses_only_the_sessions_that_hold_the_most() {
    let mut fixture = Fixture::new(LIMITS);
    let mut count_admitted = |name| {
        (0..100).filter(|_| fixture.leave_undelivered(&identify_by_name(name)).is_ok()).count()
    };
    assert_eq!(["first", "second", "third"].map(&mut count_admitted), [8, 4, 3]);
    assert_eq!(count_admitted("first"), 0);
    for _ in 0..100 {
        fixture.run_eval(&identify_by_name("reader"));
    }

    let (release_id, _) = fixture.admit_code(&identify_by_name("first"), " (__r/release!)\n");
    assert_eq!(fixture.registry.discard_undelivered(release_id.unwrap()).len(), 8);
    fixture.run_eval(&identify_by_name("first"));
}

#[test]
fn a_session_for_each_eval_is_bounded_and_locks_out_no_existing_session() {
    let mut fixture = Fixture::new(Limits { sessions: 100, ..LIMITS });
    fixture.run_eval(&identify_by_name("existing"));
    let admitted = (0..100).filter(|_| fixture.leave_undelivered(&Identity::Anonymous).is_ok());
    assert_eq!(admitted.count(), 2 * LIMITS.undelivered);
    fixture.run_eval(&identify_by_name("existing"));
}

#[test]
fn outliving_work_pins_a_delivered_result() {
    let mut fixture = Fixture::new(LIMITS);
    let owner = identify_by_name("owner");
    let id = fixture.start_eval(&owner);
    fixture.registry.set_outliving_count(id, 2);
    fixture.settle_eval(id);
    let session = fixture.open_call(&owner).session;
    assert!(!fixture.registry.discard_result(id, session));
    (0..3).for_each(|_| _ = fixture.run_eval(&owner));
    fixture.registry.release_delivered_results(usize::MAX);
    assert_eq!(fixture.list_ids(), [id]);
    fixture.registry.set_outliving_count(id, 0);
    assert_eq!(fixture.registry.release_delivered_results(usize::MAX), 1);
}

#[test]
fn heap_pressure_releases_delivered_results_and_is_announced_once() {
    let mut fixture = Fixture::new(Limits { capacity: 5, ..LIMITS });
    let owner = identify_by_name("owner");
    let undelivered_id = fixture.leave_undelivered(&owner).unwrap();
    let [first_id, second_id] = [(); 2].map(|()| fixture.run_eval(&owner));
    fixture.registry.mark_taken(first_id, first_id);
    assert_eq!(fixture.registry.release_delivered_results(1), 1);
    assert_eq!(fixture.list_ids(), [undelivered_id, first_id]);
    fixture.registry.mark_live_value_dropped(undelivered_id);

    let mut unwritten = fixture.open_call(&owner);
    fixture.registry.reserve_notifications(&mut unwritten);
    fixture.registry.roll_back_delivery(unwritten);
    let notifications = fixture.poll_notifications(&owner);
    assert_eq!(notifications.evictions, [(second_id, EvictionCause::HeapPressure)]);
    assert_eq!(notifications.dropped_values, [undelivered_id]);
    assert_eq!(fixture.poll_notifications(&owner), Notifications::default());
}

#[test]
fn a_discarded_result_is_evicted_at_once_and_another_owner_is_notified() {
    let mut fixture = Fixture::new(LIMITS);
    let (sender, events) = std::sync::mpsc::channel();
    fixture.registry.subscribe(move |event| sender.send(event.clone()).unwrap());
    let [owner, other] = ["owner", "other"].map(identify_by_name);
    let [first_id, second_id] = [(); 2].map(|()| fixture.leave_undelivered(&owner).unwrap());
    let reader_id = fixture.start_eval(&owner);
    let other_session = fixture.open_call(&other).session;
    assert!(!fixture.registry.discard_result(reader_id, other_session));
    assert!(fixture.registry.discard_result(first_id, other_session));
    assert_eq!(fixture.registry.discard_undelivered(reader_id), [second_id]);
    assert_eq!(Vec::from_iter(events.try_iter()), [first_id, second_id].map(Event::Evicted));
    assert_eq!(
        fixture.poll_notifications(&owner).evictions,
        [(first_id, EvictionCause::Discarded)]
    );
}

#[test]
fn a_note_on_a_delivered_result_reaches_the_next_response_once() {
    let mut fixture = Fixture::new(LIMITS);
    let owner = identify_by_name("owner");
    let id = fixture.run_eval(&owner);
    fixture.registry.announce_note(id, "stopped".into());
    assert_eq!(fixture.poll_notifications(&owner).announcements, [(id, "stopped".into())]);
    assert_eq!(fixture.poll_notifications(&owner).announcements, []);
}
