//! Predicts an eval's next large allocation from its earlier ones.
//!
//! An allocation is sampled only after it has succeeded. A buffer that doubles goes from a third of
//! the heap to `OutOfMemoryError` in one step, so it has to be stopped one step earlier.

use std::ops::Range;

use super::policy::{Occupancy, STOP_THRESHOLD, get_sampling_interval};

/// Fewer consecutive enlargements may be unrelated arrays.
const MIN_ENLARGEMENT_COUNT: u32 = 3;
/// `ArrayList` grows by 1.5, and `StringBuilder` by 2.
const GROWTH_FACTORS: Range<f64> = 1.4..2.2;
const SIMILAR_FACTORS: Range<f64> = 0.9..GROWTH_FACTORS.start;
const MAX_BUFFER_COUNT: usize = 16;
/// Smaller arrays fill the heap gradually enough for the general thresholds.
const LARGE_ARRAY_SHARE: f64 = 1.0 / 32.0;
/// With the default sizes of Serial and Parallel, a larger array fits only into the old generation.
const EDEN_SHARE: f64 = 0.25;
const OLD_GENERATION_SHARE: f64 = 0.64;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum NextArray {
    /// A buffer has been enlarged repeatedly, and will next need this many bytes.
    Enlarged(u64),
    /// Another array of this many bytes, if the eval retains several.
    Repeated(u64),
}

#[derive(Debug)]
struct Buffer {
    size: u64,
    enlargement_count: u32,
}

/// The sizes of an eval's recent arrays, oldest first, each of which may be a growing buffer.
#[derive(Debug, Default)]
pub struct ArrayHistory(Vec<Buffer>);

impl ArrayHistory {
    pub fn predict_after(&mut self, size: u64, capacity: u64) -> Option<NextArray> {
        if size < get_sampling_interval(capacity) {
            return None;
        }
        let get_factor = |buffer: &Buffer| size as f64 / buffer.size as f64;
        let predecessor = (self.0.iter_mut())
            .filter(|buffer| GROWTH_FACTORS.contains(&get_factor(buffer)))
            .max_by_key(|buffer| buffer.enlargement_count);
        if let Some(buffer) = predecessor {
            *buffer = Buffer { size, enlargement_count: buffer.enlargement_count + 1 };
            if buffer.enlargement_count >= MIN_ENLARGEMENT_COUNT {
                return Some(NextArray::Enlarged(2 * size));
            }
        } else if !self.0.iter().any(|buffer| SIMILAR_FACTORS.contains(&get_factor(buffer))) {
            self.0.drain(..self.0.len().saturating_sub(MAX_BUFFER_COUNT - 1));
            self.0.push(Buffer { size, enlargement_count: 0 });
        }
        (size as f64 >= capacity as f64 * LARGE_ARRAY_SHARE).then_some(NextArray::Repeated(size))
    }
}

impl NextArray {
    /// Whether allocating it may fail, for an eval that retains `retained_bytes`.
    pub fn is_unsafe(self, heap: Occupancy, retained_bytes: u64) -> bool {
        match self {
            Self::Enlarged(size) => {
                // The current buffer may split the free space in two, and large objects do not move.
                size > heap.get_free_bytes() / 2
                    || (size as f64 > heap.capacity as f64 * EDEN_SHARE
                        && heap.grow_by(size).exceeds(OLD_GENERATION_SHARE))
            }
            Self::Repeated(size) => {
                let heap = heap.grow_by(size);
                retained_bytes > size * 3 / 2
                    && heap.exceeds(STOP_THRESHOLD)
                    && retained_bytes + size > heap.get_free_bytes()
            }
        }
    }
}
