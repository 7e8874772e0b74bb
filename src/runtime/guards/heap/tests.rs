//! Runs the tracker and the policy against a simulated heap.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::policy::Occupancy;
use super::regions::RegionLayout;
use super::tracker::RetentionTracker;
use crate::registry::EvaluationId;

const MIB: u64 = 1 << 20;
const CAPACITY: u64 = 256 * MIB;
const SMALL_OBJECT_BYTES: u64 = 128 * 1024;
const MAX_EVALUATION_COUNT: u64 = 200;
const HOST: EvaluationId = 0;

/// A heap that is collected when the young generation or the whole heap is full.
struct Simulation {
    /// An object is its index into `objects`.
    tracker: RetentionTracker<usize>,
    /// The owner and the size of each object, while it is reachable.
    objects: Vec<Option<(EvaluationId, u64)>>,
    live: u64,
    used: u64,
    young_capacity: u64,
    young_used: u64,
    epoch: u64,
    forced_collection_count: u32,
    stopped: BTreeSet<EvaluationId>,
    random: StdRng,
}

impl Simulation {
    fn new(host_mib: u64, young_mib: u64, seed: u64) -> Self {
        let heap = Occupancy { used: host_mib * MIB, capacity: CAPACITY };
        Self {
            tracker: RetentionTracker::new(heap, RegionLayout::Exact),
            objects: Vec::new(),
            live: heap.used,
            used: heap.used,
            young_capacity: young_mib * MIB,
            young_used: 0,
            epoch: 0,
            forced_collection_count: 0,
            stopped: BTreeSet::new(),
            random: StdRng::seed_from_u64(seed),
        }
    }

    /// Panics where the JVM would throw `OutOfMemoryError`. A stopped eval allocates nothing.
    fn allocate(&mut self, id: EvaluationId, size: u64, is_retained: bool) -> usize {
        let index = self.objects.len();
        self.objects.push(None);
        if self.stopped.contains(&id) {
            return index;
        }
        if self.young_used + size > self.young_capacity || self.used + size > CAPACITY {
            self.collect();
        }
        assert!(self.live + size <= CAPACITY * 98 / 100, "out of memory");
        self.used += size;
        self.young_used += size;
        if is_retained {
            self.objects[index] = Some((id, size));
            self.live += size;
        }
        if self.random.random_bool((size as f64 / self.tracker.get_weight(size) as f64).min(1.0)) {
            self.tracker.observe(size, self.used);
            if id != HOST {
                self.tracker.add_sample(id, size, self.epoch, index);
            }
            if self.tracker.needs_collection() {
                self.measure();
            }
        }
        index
    }

    fn allocate_small(&mut self, id: EvaluationId, mib: u64, is_retained: bool) {
        for _ in 0..mib * MIB / SMALL_OBJECT_BYTES {
            self.allocate(id, SMALL_OBJECT_BYTES, is_retained);
        }
    }

    fn free(&mut self, index: usize) {
        self.live -= self.objects[index].take().map_or(0, |(_, size)| size);
    }

    fn collect(&mut self) {
        (self.used, self.young_used, self.epoch) = (self.live, 0, self.epoch + 1);
        self.tracker.set_running(&Vec::from_iter(1..=MAX_EVALUATION_COUNT));
        let mut samples = self.tracker.take_samples();
        samples.retain(|sample| self.objects[sample.object].is_some());
        self.tracker.restore_samples(samples, self.epoch, self.used);
    }

    fn measure(&mut self) {
        self.forced_collection_count += 1;
        self.tracker.begin_measurement();
        self.collect();
        for offender in self.tracker.end_measurement() {
            self.stopped.insert(offender.id);
            for index in 0..self.objects.len() {
                if self.objects[index].is_some_and(|(id, _)| id == offender.id) {
                    self.free(index);
                }
            }
        }
    }

    fn list_stopped(&self) -> Vec<EvaluationId> {
        self.stopped.iter().copied().collect()
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 20,
        rng_seed: RngSeed::Fixed(10),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn only_the_eval_that_retains_its_allocations_is_stopped(
        host_mib in 10..210_u64, young_mib in 8..150_u64, garbage_mib in 0..4_u64, seed: u64,
    ) {
        let mut heap = Simulation::new(host_mib, young_mib, seed);
        for _ in 0..256 {
            heap.allocate_small(1, 1, true);
            heap.allocate_small(2, garbage_mib, false);
        }
        prop_assert_eq!(heap.list_stopped(), [1]);
    }

    #[test]
    fn an_eval_that_makes_garbage_first_is_stopped_when_it_retains(
        host_mib in 10..200_u64, young_mib in 8..150_u64, seed: u64,
    ) {
        let mut heap = Simulation::new(host_mib, young_mib, seed);
        heap.allocate_small(1, 400, false);
        heap.allocate_small(1, 256, true);
        prop_assert_eq!(heap.list_stopped(), [1]);
    }

    #[test]
    fn a_periodic_task_is_stopped_for_what_all_of_its_runs_retain(young_mib in 8..150_u64, seed: u64) {
        let mut simulation = Simulation::new(20, young_mib, seed);
        while simulation.stopped.is_empty() {
            simulation.allocate_small(1, 2, true);
            simulation.tracker.deactivate_evaluation(1);
            simulation.tracker.reset_heap(Occupancy { used: simulation.used, capacity: CAPACITY });
        }
        prop_assert!(simulation.used < CAPACITY * 92 / 100);
    }

    #[test]
    fn garbage_is_innocent_while_the_host_fills_the_heap(young_mib in 8..150_u64, seed: u64) {
        let mut heap = Simulation::new(10, young_mib, seed);
        heap.allocate_small(1, 5, true);
        for _ in 0..225 {
            heap.allocate_small(HOST, 1, true);
            heap.allocate_small(1, 3, false);
        }
        prop_assert_eq!(heap.list_stopped(), [0; 0]);
    }

    #[test]
    fn garbage_on_a_healthy_heap_forces_no_collection(
        host_mib in 10..100_u64, young_mib in 8..120_u64, seed: u64,
    ) {
        let mut heap = Simulation::new(host_mib, young_mib, seed);
        heap.allocate_small(1, 1000, false);
        prop_assert_eq!(heap.forced_collection_count, 0);
    }

    #[test]
    fn a_larger_eval_that_has_stopped_growing_is_innocent(
        held_mib in 20..150_u64, young_mib in 8..150_u64, seed: u64,
    ) {
        let mut heap = Simulation::new(15, young_mib, seed);
        heap.allocate_small(1, held_mib, true);
        for _ in 0..256 {
            heap.allocate_small(2, 1, true);
            heap.allocate_small(1, 1, false);
        }
        prop_assert_eq!(heap.list_stopped(), [2]);
    }

    #[test]
    fn many_small_offenders_are_all_stopped(count in 2..MAX_EVALUATION_COUNT, young_mib in 8..150_u64, seed: u64) {
        let mut heap = Simulation::new(15, young_mib, seed);
        for step in 0..4 * CAPACITY / SMALL_OBJECT_BYTES {
            heap.allocate(1 + step % count, SMALL_OBJECT_BYTES, true);
        }
        prop_assert!(!heap.stopped.is_empty());
    }

    #[test]
    fn a_doubling_buffer_is_stopped_before_it_fails(
        host_mib in 10..200_u64, first_size in 16..32_u64, other_mib in 1..40_u64, seed: u64,
    ) {
        let mut heap = Simulation::new(host_mib, 64, seed);
        heap.allocate(1, other_mib * MIB, false);
        let mut buffer = heap.allocate(1, first_size, true);
        for shift in 1..25 {
            let previous = std::mem::replace(&mut buffer, heap.allocate(1, first_size << shift, true));
            heap.free(previous);
        }
        prop_assert_eq!(heap.list_stopped(), [1]);
    }

    #[test]
    fn repeated_large_arrays_are_stopped_before_one_fails(size_mib in 1..110_u64, seed: u64) {
        let mut heap = Simulation::new(15, 64, seed);
        for _ in 0..256 {
            heap.allocate(1, size_mib * MIB, true);
        }
        prop_assert_eq!(heap.list_stopped(), [1]);
    }

    #[test]
    fn a_large_holder_is_stopped_only_when_the_host_needs_its_memory(
        held_mib in 90..150_u64, young_mib in 8..150_u64, seed: u64,
    ) {
        let mut heap = Simulation::new(15, young_mib, seed);
        heap.allocate_small(1, held_mib, true);
        heap.allocate_small(HOST, 205 - held_mib, true);
        prop_assert_eq!(heap.list_stopped(), [0; 0]);
        heap.allocate_small(HOST, 60, true);
        prop_assert_eq!(heap.list_stopped(), [1]);
    }
}
