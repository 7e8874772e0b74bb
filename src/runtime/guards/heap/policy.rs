//! Decides when to force a collection, and which evals to stop after it.
//!
//! An eval is stopped if the live heap exceeds [`STOP_THRESHOLD`], its retained memory has grown
//! between two forced collections, and the growing evals retain more than the heap has free.

use std::collections::BTreeMap;

use super::arrays::NextArray;
use crate::registry::EvaluationId;

/// The share of the heap above which a growing eval is measured for the first time.
pub const BASELINE_THRESHOLD: f64 = 0.70;
pub const STOP_THRESHOLD: f64 = 0.80;
/// Above this, every byte that an eval has allocated since the last collection is assumed live.
const WORST_CASE_THRESHOLD: f64 = 0.875;
/// Above this, running evals that hold a quarter of the heap are stopped even if they do not grow.
pub const CRITICAL_THRESHOLD: f64 = 0.90;
/// Sampling estimates a tenth of the heap to within 14%, at any heap size.
const SAMPLES_PER_HEAP: u64 = 512;
/// The smallest growth, in sampling intervals, that is not the noise of short-lived objects.
const MIN_GROWTH_SAMPLES: u64 = 2;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Occupancy {
    pub used: u64,
    pub capacity: u64,
}

impl Occupancy {
    pub fn get_free_bytes(self) -> u64 {
        self.capacity.saturating_sub(self.used)
    }

    pub fn exceeds(self, share: f64) -> bool {
        self.used as f64 > self.capacity as f64 * share
    }

    pub fn grow_by(self, bytes: u64) -> Self {
        Self { used: self.used + bytes, ..self }
    }

    pub fn shrink_by(self, bytes: u64) -> Self {
        Self { used: self.used.saturating_sub(bytes), ..self }
    }
}

/// The estimated memory of one eval, in bytes.
#[derive(Debug, Default, Clone)]
pub struct Usage {
    /// Allocated before the last collection, and not freed by it.
    pub survived: u64,
    /// Allocated since the last collection.
    pub fresh: u64,
    /// The share of its recent allocation that survived a collection.
    pub survival_rate: f64,
    /// `survived` at the last forced collection.
    pub measured: u64,
    /// Allocated since the last forced collection. It replaces `survived` as the evidence against
    /// a stopped eval, whose sampled allocations throw and so never survive.
    pub allocated: u64,
    /// The maximum of `measured`; `None` before the first forced collection.
    pub peak: Option<u64>,
    /// A predicted allocation that the last forced collection was made for.
    pub next_array: Option<NextArray>,
    pub is_running: bool,
    /// It has no known work, although a periodic task may allocate again.
    pub is_inactive: bool,
    /// How often it has been selected. It increases while a stopped eval continues to grow.
    pub stop_level: u32,
}

impl Usage {
    pub fn get_expected_fresh_bytes(&self) -> u64 {
        (self.fresh as f64 * self.survival_rate) as u64
    }
}

pub type Usages = BTreeMap<EvaluationId, Usage>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cause {
    Growth,
    NextArray(NextArray),
    Retention,
}

pub fn get_sampling_interval(capacity: u64) -> u64 {
    (capacity / SAMPLES_PER_HEAP).clamp(1, i32::MAX as u64)
}

/// `current` includes garbage, `expected` excludes what the survival rates predict to be garbage,
/// and `measured` is the live heap at the last forced collection.
pub fn needs_collection(
    usages: &Usages,
    current: Occupancy,
    expected: Occupancy,
    measured: Occupancy,
) -> bool {
    let min_growth = 2 * MIN_GROWTH_SAMPLES * get_sampling_interval(current.capacity);
    let has_crossed = expected.exceeds(STOP_THRESHOLD) && !measured.exceeds(STOP_THRESHOLD);
    // A collection is due when growth times its weight exceeds the free space.
    let is_due = |heap: Occupancy, weigh: &dyn Fn(&Usage) -> (u64, f64)| {
        let (mut total, mut weighted) = (0, 0.0);
        for usage in usages.values() {
            let (fresh, weight) = weigh(usage);
            let growth = match usage.stop_level {
                0 => (usage.survived + fresh).saturating_sub(usage.measured),
                _ => usage.allocated,
            };
            total += growth;
            weighted += growth as f64 * weight;
        }
        total >= min_growth && weighted > heap.get_free_bytes() as f64
    };
    let weigh_expected = |usage: &Usage| {
        let weight = match usage.peak {
            None => 4.0,
            Some(_) if has_crossed || usage.stop_level > 0 => 8.0,
            Some(_) => 1.5,
        };
        (usage.get_expected_fresh_bytes(), weight)
    };
    let weigh_worst_case =
        |usage: &Usage| (usage.fresh, if usage.peak.is_none() { 2.0 } else { 0.5 });
    (expected.exceeds(BASELINE_THRESHOLD) && is_due(expected, &weigh_expected))
        || (current.exceeds(WORST_CASE_THRESHOLD) && is_due(current, &weigh_worst_case))
}

/// Whether stopping running evals would free enough to save a heap that something else is filling.
pub fn is_worth_stopping<'usage>(
    usages: impl Iterator<Item = &'usage Usage>,
    capacity: u64,
) -> bool {
    let running = usages.filter(|usage| usage.is_running && usage.stop_level == 0);
    running.map(|usage| usage.survived).sum::<u64>() > capacity / 4
}

/// Returns the evals to stop. `live` and each `survived` come from the same forced collection,
/// and `previous` from the one before it.
pub fn select_offenders(
    usages: &Usages,
    live: Occupancy,
    previous: Occupancy,
) -> Vec<(EvaluationId, Cause)> {
    let min_growth = MIN_GROWTH_SAMPLES * get_sampling_interval(live.capacity);
    let mut offenders = Vec::new();
    let mut heap = live;
    let mut candidates = Vec::new();
    for (&id, usage) in usages {
        if let Some(array) = usage.next_array.filter(|array| array.is_unsafe(live, usage.survived))
        {
            offenders.push((id, Cause::NextArray(array)));
            heap = heap.shrink_by(usage.survived);
        } else if usage.stop_level == 0 {
            candidates.push((id, usage));
        } else {
            if usage.allocated >= min_growth && live.used >= previous.used + min_growth {
                offenders.push((id, Cause::Growth));
            }
            // Its threads may not have unwound yet, and no other eval should be stopped for that.
            if !usage.is_inactive && !live.exceeds(CRITICAL_THRESHOLD) {
                heap = heap.shrink_by(usage.survived);
            }
        }
    }
    candidates.sort_by_key(|(_, usage)| std::cmp::Reverse(usage.survived));

    let get_growth =
        |usage: &Usage| usage.peak.map_or(0, |peak| usage.survived.saturating_sub(peak));
    let mut growing = candidates.clone();
    growing.retain(|(_, usage)| get_growth(usage) >= min_growth.min(usage.survived / 8).max(1));
    let total_growth: u64 = growing.iter().map(|(_, usage)| get_growth(usage)).sum();
    let mean_growth = total_growth / growing.len().max(1) as u64;
    growing.retain(|(_, usage)| get_growth(usage) >= mean_growth / 4);

    let mut retained: u64 = growing.iter().map(|(_, usage)| usage.survived).sum();
    for (id, usage) in growing {
        if !heap.exceeds(STOP_THRESHOLD) || retained <= heap.get_free_bytes() {
            break;
        }
        offenders.push((id, Cause::Growth));
        heap = heap.shrink_by(usage.survived);
        retained -= usage.survived;
    }

    candidates
        .retain(|(id, usage)| usage.is_running && offenders.iter().all(|(other, _)| other != id));
    for (index, &(id, usage)) in candidates.iter().enumerate() {
        let remaining = candidates[index..].iter().map(|(_, usage)| *usage);
        if !heap.exceeds(CRITICAL_THRESHOLD) || !is_worth_stopping(remaining, live.capacity) {
            break;
        }
        offenders.push((id, Cause::Retention));
        heap = heap.shrink_by(usage.survived);
    }
    offenders
}
