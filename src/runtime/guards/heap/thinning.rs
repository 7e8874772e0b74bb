//! Selects the allocation samples that are tracked.
//!
//! A thread can be paused or stopped only at a sample, so each of a thousand threads would take
//! another sampling interval of the heap before that. The JVM therefore reports many more samples
//! than the estimates need, and the others are only opportunities to pause or stop.

/// How many samples the JVM reports for each one that is tracked, while evals have work.
pub const OVERSAMPLING_FACTOR: u64 = 32;

/// Returns the probability that an object of `size` bytes is sampled, at a mean `interval` in bytes.
pub fn get_sampling_probability(size: u64, interval: u64) -> f64 {
    -(-(size as f64) / interval as f64).exp_m1()
}

#[derive(Debug, Default)]
pub struct Thinning {
    /// The sum of the probabilities of the samples since the last selected one.
    credit: f64,
}

impl Thinning {
    /// Selects objects as often as the JVM would report them at `interval`, without oversampling.
    pub fn select_sample(&mut self, size: u64, interval: u64) -> bool {
        self.credit += get_sampling_probability(size, interval)
            / get_sampling_probability(size, interval.div_ceil(OVERSAMPLING_FACTOR));
        let is_selected = self.credit >= 1.0;
        self.credit = self.credit.fract();
        is_selected
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_objects_are_thinned_and_large_ones_are_all_selected() {
        let count_selected = |size| {
            let mut thinning = Thinning::default();
            (0..3200).filter(|_| thinning.select_sample(size, 1 << 20)).count()
        };
        assert_eq!(count_selected(16), 100);
        assert_eq!(count_selected(1 << 20), 2022);
        assert_eq!(count_selected(64 << 20), 3200);
    }
}
