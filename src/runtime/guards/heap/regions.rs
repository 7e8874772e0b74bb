//! Heap space that a region-based collector cannot use, and does not report as used.
//!
//! Shenandoah throws `OutOfMemoryError` at 51% reported usage if the heap holds 140 KB arrays, and
//! G1 at 77% with 270 KB arrays: no further array fits into the rest of each region.

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
/// Both collectors aim for this many regions.
const TARGET_REGION_COUNT: u64 = 2048;
const MAX_REGION_BYTES: u64 = 32 * MIB;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RegionLayout {
    G1 {
        region_bytes: u64,
    },
    Shenandoah {
        region_bytes: u64,
    },
    /// The collector compacts the whole heap, or reports whole pages as used.
    Exact,
}

impl RegionLayout {
    /// `arguments` has one JVM argument per line. G1 is the default collector.
    pub fn from_jvm_arguments(arguments: &str, capacity: u64) -> Self {
        let target_bytes = capacity / TARGET_REGION_COUNT;
        let selected = arguments.lines().rev().find_map(|argument| match argument {
            "-XX:+UseSerialGC" | "-XX:+UseParallelGC" | "-XX:+UseZGC" => Some(Self::Exact),
            "-XX:+UseShenandoahGC" => Some(Self::Shenandoah {
                region_bytes: 1 << target_bytes.clamp(256 * KIB, MAX_REGION_BYTES).ilog2(),
            }),
            _ => None,
        });
        let region_bytes = target_bytes.clamp(MIB, MAX_REGION_BYTES).next_power_of_two();
        selected.unwrap_or(Self::G1 { region_bytes })
    }

    /// Returns the unreported bytes per object in a heap that holds only objects of `size` bytes.
    pub fn get_padding(self, size: u64) -> u64 {
        match self {
            // G1 reports the padding of a humongous object as used.
            Self::G1 { region_bytes } if size > region_bytes / 2 => 0,
            Self::Shenandoah { region_bytes } if size > region_bytes => {
                size.next_multiple_of(region_bytes) - size
            }
            Self::G1 { region_bytes } | Self::Shenandoah { region_bytes } => {
                region_bytes / (region_bytes / size) - size
            }
            Self::Exact => 0,
        }
    }
}

/// Returns how much of `max_memory` can hold live objects.
///
/// Parallel enlarges its survivor spaces at run time. With a `max_memory` of 245 MiB it then throws
/// `OutOfMemoryError` at 199 to 220 MiB, too close to thresholds that are shares of 245.
pub fn get_usable_capacity(arguments: &str, max_memory: u64) -> u64 {
    let is_parallel = arguments.lines().any(|argument| argument == "-XX:+UseParallelGC");
    if is_parallel { max_memory / 6 * 5 } else { max_memory }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn padding_predicts_how_many_arrays_fit_into_a_heap() {
        // The payloads in MiB were measured on JDK 17 and 25, with -Xmx256m.
        for (argument, size, payload) in [
            ("-XX:+UseShenandoahGC", 140_000, 129),
            ("-XX:+UseShenandoahGC", 270_000, 124),
            ("-XX:+UseShenandoahGC", 1_100_000, 202),
            ("-Xmx256m", 270_000, 196),
            ("-XX:+UseParallelGC", 270_000, 253),
        ] {
            let layout = RegionLayout::from_jvm_arguments(argument, 256 * MIB);
            let predicted = 256 * size / (size + layout.get_padding(size));
            assert!((payload..payload * 11 / 10).contains(&predicted), "{argument}: {predicted}");
        }
    }
}
