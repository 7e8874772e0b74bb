//! Estimates the memory that each eval retains, from the allocation samples that survive collections.

use std::collections::BTreeMap;
use std::time::Duration;

use super::arrays::{ArrayHistory, NextArray};
use super::policy::{
    self, BASELINE_THRESHOLD, CRITICAL_THRESHOLD, Cause, Occupancy, STOP_THRESHOLD, Usages,
};
use super::regions::RegionLayout;
use super::thinning::get_sampling_probability;
use crate::registry::EvaluationId;

/// A survival rate from fewer samples is noise.
const MIN_SAMPLES_PER_RATE: u64 = 4;
/// Above this share of the heap, there is no space to wait for a safe stack frame.
const IMMEDIATE_STOP_THRESHOLD: f64 = 0.86;
/// A stopped eval is forgotten once it retains less than the capacity divided by this.
const STOPPED_SHARE_DIVISOR: u64 = 16;
const FIRST_THROTTLE_DELAY: Duration = Duration::from_millis(100);

/// `Object` is a weak reference to the sampled object.
#[derive(Debug)]
pub struct Sample<Object> {
    pub object: Object,
    id: EvaluationId,
    /// The allocated bytes that this sample stands for, including `padding`.
    bytes: u64,
    padding: u64,
    /// The number of collections before the allocation.
    epoch: u64,
    is_fresh: bool,
}

/// What a thread of a stopped eval does when it allocates.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum StopMode {
    /// It throws unless it is inside the host's code.
    AtSafeFrame,
    /// It waits for `delay`, which bounds the growth of code that catches the error, and throws.
    Anywhere { delay: Duration },
}

#[derive(Debug, PartialEq)]
pub struct Offender {
    pub id: EvaluationId,
    pub cause: Cause,
    pub retained_bytes: u64,
    pub heap: Occupancy,
}

#[derive(Debug)]
pub struct RetentionTracker<Object> {
    layout: RegionLayout,
    samples: Vec<Sample<Object>>,
    usages: Usages,
    histories: BTreeMap<EvaluationId, ArrayHistory>,
    /// Predicted allocations that need a forced collection to decide.
    pending_arrays: BTreeMap<EvaluationId, NextArray>,
    /// As the JVM last reported it: with garbage, without `padding`.
    reported: Occupancy,
    padding: u64,
    used_after_collection: u64,
    measured: Occupancy,
    /// By all threads, the host's too.
    allocated_since_measurement: u64,
}

impl<Object> RetentionTracker<Object> {
    pub fn new(heap: Occupancy, layout: RegionLayout) -> Self {
        Self {
            layout,
            samples: Vec::new(),
            usages: Usages::new(),
            histories: BTreeMap::new(),
            pending_arrays: BTreeMap::new(),
            reported: heap,
            padding: 0,
            used_after_collection: heap.used,
            measured: Occupancy { used: 0, ..heap },
            allocated_since_measurement: 0,
        }
    }

    /// Replaces the figures of the whole heap, which are stale after a time without samples.
    pub fn reset_heap(&mut self, heap: Occupancy) {
        (self.reported, self.used_after_collection) = (heap, heap.used);
        (self.measured.used, self.allocated_since_measurement) = (0, 0);
    }

    pub fn get_sampling_interval(&self) -> u64 {
        policy::get_sampling_interval(self.reported.capacity)
    }

    /// Returns the allocated bytes that a sample of `size` bytes stands for.
    pub fn get_weight(&self, size: u64) -> u64 {
        (size as f64 / get_sampling_probability(size, self.get_sampling_interval())) as u64
    }

    /// Accounts for a sample of any thread. `used` is the heap usage that the JVM reports.
    pub fn observe(&mut self, size: u64, used: u64) {
        self.reported.used = used;
        self.allocated_since_measurement += self.get_weight(size);
    }

    /// Attributes an observed sample to eval `id`.
    pub fn add_sample(&mut self, id: EvaluationId, size: u64, epoch: u64, object: Object) {
        let weight = self.get_weight(size);
        let padding = (weight as f64 * self.layout.get_padding(size) as f64 / size as f64) as u64;
        let bytes = weight + padding;
        self.samples.push(Sample { object, id, bytes, padding, epoch, is_fresh: true });
        self.padding += padding;
        let heap = self.reported.grow_by(self.padding);
        let usage = self.usages.entry(id).or_default();
        usage.is_inactive = false;
        usage.fresh += bytes;
        usage.allocated += bytes;
        if let Some(array) =
            self.histories.entry(id).or_default().predict_after(size, heap.capacity)
            && array.is_unsafe(heap, usage.survived + usage.fresh)
        {
            self.pending_arrays.insert(id, array);
        }
    }

    pub fn needs_collection(&self) -> bool {
        let current = self.reported.grow_by(self.padding);
        let growth: u64 = self.usages.values().map(policy::Usage::get_expected_fresh_bytes).sum();
        let expected =
            Occupancy { used: current.used.min(self.used_after_collection + growth), ..current };
        let may_need_holder = current.exceeds(CRITICAL_THRESHOLD)
            && self.allocated_since_measurement > current.get_free_bytes() / 2
            && policy::is_worth_stopping(self.usages.values(), current.capacity);
        may_need_holder
            || !self.pending_arrays.is_empty()
            || policy::needs_collection(&self.usages, current, expected, self.measured)
    }

    /// Whether outdated estimates could delay a collection that is needed.
    pub fn may_need_collection(&self) -> bool {
        self.reported.grow_by(self.padding).exceeds(BASELINE_THRESHOLD)
    }

    /// Selects the predictions that the next forced collection decides.
    pub fn begin_measurement(&mut self) {
        for (id, usage) in &mut self.usages {
            usage.next_array = self.pending_arrays.remove(id);
        }
    }

    /// The caller removes the collected samples, and passes the rest to [`Self::restore_samples`].
    pub fn take_samples(&mut self) -> Vec<Sample<Object>> {
        std::mem::take(&mut self.samples)
    }

    /// `epoch` is the number of collections so far, and `used` the heap usage that the JVM reports.
    pub fn restore_samples(&mut self, survivors: Vec<Sample<Object>>, epoch: u64, used: u64) {
        #[derive(Default)]
        struct Totals {
            survived: u64,
            newly_survived: u64,
            fresh: u64,
        }
        self.samples.extend(survivors);
        let mut totals = BTreeMap::<EvaluationId, Totals>::new();
        for sample in &mut self.samples {
            let total = totals.entry(sample.id).or_default();
            if sample.epoch >= epoch {
                total.fresh += sample.bytes;
                continue;
            }
            total.survived += sample.bytes;
            if std::mem::take(&mut sample.is_fresh) {
                total.newly_survived += sample.bytes;
            }
        }
        let min_batch_bytes = MIN_SAMPLES_PER_RATE * self.get_sampling_interval();
        for (id, usage) in &mut self.usages {
            let total = totals.remove(id).unwrap_or_default();
            let batch_bytes = usage.fresh.saturating_sub(total.fresh);
            if batch_bytes >= min_batch_bytes {
                usage.survival_rate = total.newly_survived as f64 / batch_bytes as f64;
            }
            (usage.survived, usage.fresh) = (total.survived, total.fresh);
        }
        self.padding = self.samples.iter().map(|sample| sample.padding).sum();
        self.reported.used = used;
        let fresh_bytes = self.usages.values().map(|usage| usage.fresh).sum();
        self.used_after_collection = (used + self.padding).saturating_sub(fresh_bytes);
    }

    /// Whether memory that only Fusee holds should be freed. It is valid after a forced collection.
    pub fn is_under_pressure(&self) -> bool {
        let live = self.get_live_heap();
        live.exceeds(STOP_THRESHOLD)
            || !policy::select_offenders(&self.usages, live, self.measured).is_empty()
    }

    /// Returns the evals that are stopped for the first time. It is valid after a forced collection.
    pub fn end_measurement(&mut self) -> Vec<Offender> {
        let heap = self.get_live_heap();
        let mut offenders = Vec::new();
        for (id, cause) in policy::select_offenders(&self.usages, heap, self.measured) {
            let usage = self.usages.get_mut(&id).expect("the policy selects among these usages");
            if usage.stop_level == 0 {
                offenders.push(Offender { id, cause, retained_bytes: usage.survived, heap });
            }
            let is_urgent =
                matches!(cause, Cause::NextArray(_)) || heap.exceeds(IMMEDIATE_STOP_THRESHOLD);
            usage.stop_level = (usage.stop_level + 1).max(if is_urgent { 2 } else { 1 });
        }
        for usage in self.usages.values_mut() {
            usage.measured = usage.survived;
            usage.peak = usage.peak.max(Some(usage.survived));
            usage.allocated = 0;
            usage.next_array = None;
        }
        self.measured = heap;
        self.allocated_since_measurement = 0;
        offenders
    }

    /// Whether a stopped eval may still have threads.
    pub fn is_stopping(&self) -> bool {
        self.usages.values().any(|usage| usage.stop_level > 0 && !usage.is_inactive)
    }

    pub fn get_stop_mode(&self, id: EvaluationId) -> Option<StopMode> {
        match self.usages.get(&id)?.stop_level {
            0 => None,
            1 => Some(StopMode::AtSafeFrame),
            2 => Some(StopMode::Anywhere { delay: Duration::ZERO }),
            level => {
                let delay = FIRST_THROTTLE_DELAY * 8_u32.saturating_pow(level - 3);
                Some(StopMode::Anywhere { delay })
            }
        }
    }

    pub fn set_running(&mut self, running_ids: &[EvaluationId]) {
        for (id, usage) in &mut self.usages {
            usage.is_running = running_ids.contains(id);
        }
    }

    /// Eval `id` has no known work. It is remembered while it retains memory, because a periodic task
    /// may add to that. Otherwise it is removed, and its samples are returned.
    pub fn deactivate_evaluation(&mut self, id: EvaluationId) -> Option<Vec<Sample<Object>>> {
        if let Some(usage) = self.usages.get_mut(&id) {
            usage.is_inactive = true;
            // A stopped eval cannot allocate for as long as it is remembered.
            let min_bytes = if usage.stop_level == 0 {
                0
            } else {
                self.reported.capacity / STOPPED_SHARE_DIVISOR
            };
            if usage.survived + usage.fresh > min_bytes {
                return None;
            }
        }
        self.usages.remove(&id);
        self.histories.remove(&id);
        self.pending_arrays.remove(&id);
        Some(self.samples.extract_if(.., |sample| sample.id == id).collect())
    }

    fn get_live_heap(&self) -> Occupancy {
        Occupancy { used: self.used_after_collection, ..self.reported }
    }
}
