//! Turns sampled stacks into a ranking of functions, and into stacks of function names.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use crate::clojure::Frame;
use crate::protocol::names::PROFILING_NAMESPACE;

const MAX_ROW_COUNT: usize = 15;

#[derive(Debug, Deserialize)]
pub struct Samples {
    frames: Vec<Frame>,
    stacks: Vec<WeightedStack>,
}

#[derive(Debug, Serialize, Deserialize)]
struct WeightedStack {
    /// In `Samples`, indexes of `frames`, top first. In `Profile`, indexes of `symbols`, root first.
    frames: Vec<usize>,
    /// The allocated or the locked class.
    detail: Option<String>,
    weight: u64,
}

#[derive(Debug, Serialize)]
pub struct Profile {
    weight: u64,
    top: Vec<Row>,
    symbols: Vec<String>,
    /// Heaviest first.
    stacks: Vec<WeightedStack>,
}

#[derive(Debug, Serialize)]
struct Row {
    sym: String,
    file: Option<String>,
    line: Option<i64>,
    #[serde(rename = "self")]
    self_percent: f64,
    #[serde(rename = "total")]
    total_percent: f64,
    library: bool,
    detail: Option<String>,
}

/// In the order in which rows of equal weight are listed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    Clojure,
    /// The application in a Java host, and usually a dependency in a Clojure host.
    Java,
    /// The JDK, Clojure itself or Fusee.
    Platform,
}

struct Function {
    sym: String,
    file: Option<String>,
    origin: Origin,
    self_weight: u64,
    total_weight: u64,
    /// Each line's self weight, then its total weight.
    line_weights: BTreeMap<i64, (u64, u64)>,
    detail_weights: BTreeMap<String, u64>,
}

impl Samples {
    pub fn aggregate(self) -> Profile {
        let (mut functions, function_indexes) = index_functions(&self.frames);
        let mut stack_weights = BTreeMap::<_, u64>::new();
        for stack in &self.stacks {
            let frame_indexes = self.strip_evaluator(&stack.frames);
            let mut calls: Vec<_> = (frame_indexes.iter())
                .map(|&index| (function_indexes[index], self.frames[index].line))
                .collect();
            // A closure or an `invokeStatic` directly above its own function is one call.
            calls.dedup_by_key(|(function, _)| *function);
            let detail = stack.detail.as_deref().map(format_class_name);
            credit_stack(&mut functions, &calls, detail.as_deref(), stack.weight);
            let root_first: Vec<_> = calls.iter().rev().map(|(function, _)| *function).collect();
            *stack_weights.entry((root_first, detail)).or_default() += stack.weight;
        }
        let weight = self.stacks.iter().map(|stack| stack.weight).sum();
        let mut stacks: Vec<_> = (stack_weights.into_iter())
            .map(|((frames, detail), weight)| WeightedStack { frames, detail, weight })
            .collect();
        stacks.sort_by_key(|stack| Reverse(stack.weight));
        let top = rank_functions(&functions, weight);
        let symbols = functions.into_iter().map(|function| function.sym).collect();
        Profile { weight, top, symbols, stacks }
    }

    /// On an evaluation's thread, removes the frames beneath the evaluated code.
    fn strip_evaluator<'stack>(&self, stack: &'stack [usize]) -> &'stack [usize] {
        let frames = || stack.iter().map(|&index| &self.frames[index]);
        // JDK 17's sampler may end a stack early, so the caller of a profiled function counts too.
        let is_boundary =
            |frame: &Frame| frame.is_boundary() || frame.is_in_class(PROFILING_NAMESPACE);
        let Some(boundary) = frames().position(is_boundary) else { return stack };
        let above_boundary = || frames().take(boundary);
        let outermost = above_boundary().rposition(Frame::is_user_code);
        &stack[..outermost.map_or(boundary + 1, |index| index + 1)]
    }
}

/// Returns the functions, and each frame's index among them.
fn index_functions(frames: &[Frame]) -> (Vec<Function>, Vec<usize>) {
    let mut indexes_by_key = HashMap::new();
    let mut functions = Vec::new();
    let find_index = |frame: &Frame| {
        let site = frame.to_site();
        // Every `defmethod` of a namespace is `ns/fn`, so those are distinguished by their class.
        let form =
            site.sym.ends_with("/fn").then(|| frame.class.split('$').nth(1).map(str::to_owned));
        *indexes_by_key.entry((site.sym.clone(), form)).or_insert_with(|| {
            functions.push(Function {
                sym: site.sym,
                file: site.file,
                origin: classify_frame(frame),
                self_weight: 0,
                total_weight: 0,
                line_weights: BTreeMap::new(),
                detail_weights: BTreeMap::new(),
            });
            functions.len() - 1
        })
    };
    let indexes = frames.iter().map(find_index).collect();
    (functions, indexes)
}

fn classify_frame(frame: &Frame) -> Origin {
    if !frame.is_user_code() || (frame.class.starts_with("clojure.") && !frame.is_eval_code()) {
        Origin::Platform
    } else if frame.is_clojure_source() {
        Origin::Clojure
    } else {
        Origin::Java
    }
}

/// `calls` are pairs of a function's index and a line, top first.
fn credit_stack(
    functions: &mut [Function],
    calls: &[(usize, i64)],
    detail: Option<&str>,
    weight: u64,
) {
    let find_nearest = |origin: Origin| {
        calls.iter().position(|&(function, _)| functions[function].origin <= origin)
    };
    let (clojure, application) = (find_nearest(Origin::Clojure), find_nearest(Origin::Java));
    // The top frame of an allocation or a wait is less informative than `detail`.
    let top = (detail.is_none() || application.is_none()).then_some(0);
    let mut credited = Vec::with_capacity(calls.len());
    for (depth, &(index, line)) in calls.iter().enumerate() {
        if credited.contains(&index) {
            continue;
        }
        credited.push(index);
        let self_weight =
            if [top, application, clojure].contains(&Some(depth)) { weight } else { 0 };
        let function = &mut functions[index];
        function.self_weight += self_weight;
        function.total_weight += weight;
        let line_weights = function.line_weights.entry(line).or_default();
        *line_weights = (line_weights.0 + self_weight, line_weights.1 + weight);
        if let Some(detail) = detail.filter(|_| self_weight > 0) {
            *function.detail_weights.entry(detail.to_owned()).or_default() += weight;
        }
    }
}

fn rank_functions(functions: &[Function], profile_weight: u64) -> Vec<Row> {
    let to_percent = |weight| (weight as f64 * 1000.0 / profile_weight as f64).round() / 10.0;
    let mut ranked: Vec<_> = (functions.iter())
        .filter(|function| match function.origin {
            Origin::Platform => function.self_weight > 0,
            _ => function.total_weight > 0,
        })
        .collect();
    ranked.sort_by_key(|function| {
        (Reverse(function.self_weight), function.origin, Reverse(function.total_weight))
    });
    let create_row = |function: &Function| Row {
        sym: function.sym.clone(),
        file: function.file.clone(),
        line: find_heaviest_key(&function.line_weights).copied().filter(|line| *line > 0),
        self_percent: to_percent(function.self_weight),
        total_percent: to_percent(function.total_weight),
        library: function.origin == Origin::Platform,
        detail: find_heaviest_key(&function.detail_weights).cloned(),
    };
    ranked.into_iter().take(MAX_ROW_COUNT).map(create_row).collect()
}

fn find_heaviest_key<Key, Weight: Ord>(weights: &BTreeMap<Key, Weight>) -> Option<&Key> {
    weights.iter().max_by_key(|(_, weight)| *weight).map(|(key, _)| key)
}

/// JFR names an array class by its descriptor: `[[B` is `byte[][]`.
fn format_class_name(name: &str) -> String {
    let Some(element) = name.strip_prefix('[') else { return name.to_owned() };
    let element = match element {
        "Z" => "boolean",
        "B" => "byte",
        "C" => "char",
        "S" => "short",
        "I" => "int",
        "J" => "long",
        "F" => "float",
        "D" => "double",
        _ => element.strip_prefix('L').and_then(|class| class.strip_suffix(';')).unwrap_or(element),
    };
    format_class_name(element) + "[]"
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn create_samples(stacks: Vec<(Vec<usize>, Option<&str>, u64)>) -> Samples {
        let frames = [
            ("java.util.HashMap", "get", "HashMap.java", 5),
            ("org.json.Parser", "parse", "Parser.java", 6),
            ("app$load_rows$fn__12", "invoke", "app.clj", 11),
            ("clojure.core$map$fn__1", "invoke", "core.clj", 2770),
            ("app$load_rows", "invokeStatic", "app.clj", 10),
            ("app$_main", "invokeStatic", "app.clj", 20),
        ]
        .map(|(class, method, file, line)| Frame {
            class: class.into(),
            method: method.into(),
            file: Some(file.into()),
            line,
        });
        let stacks = stacks.into_iter().map(|(frames, detail, weight)| WeightedStack {
            frames,
            detail: detail.map(str::to_owned),
            weight,
        });
        Samples { frames: frames.into(), stacks: stacks.collect() }
    }

    fn list_rows(profile: &Profile) -> Vec<(&str, Option<i64>, f64, f64)> {
        let rows = profile.top.iter();
        rows.map(|row| (&*row.sym, row.line, row.self_percent, row.total_percent)).collect()
    }

    #[test]
    fn library_time_is_also_credited_to_the_nearest_application_frames() {
        let stacks = vec![(vec![0, 1, 2, 3, 4, 5], None, 3), (vec![4, 5], None, 1)];
        let expected = [
            ("app/load-rows", Some(11), 100.0, 100.0),
            ("org.json.Parser/parse", Some(6), 75.0, 75.0),
            ("java.util.HashMap/get", Some(5), 75.0, 75.0),
            ("app/-main", Some(20), 0.0, 100.0),
        ];
        assert_eq!(list_rows(&create_samples(stacks).aggregate()), expected);
    }

    #[test]
    fn an_allocation_row_has_its_heaviest_class_and_no_platform_frame() {
        let stacks = vec![(vec![0, 4], Some("[[B"), 9), (vec![4], Some("[Lapp.Row;"), 1)];
        let profile = create_samples(stacks).aggregate();
        assert_eq!(list_rows(&profile), [("app/load-rows", Some(10), 100.0, 100.0)]);
        let details: Vec<_> = profile.stacks.iter().map(|stack| stack.detail.as_deref()).collect();
        assert_eq!(details, [Some("byte[][]"), Some("app.Row[]")]);
        assert_eq!(profile.top[0].detail.as_deref(), Some("byte[][]"));
    }

    proptest! {
        #[test]
        fn recursion_counts_once_and_no_weight_is_lost(
            stacks in prop::collection::vec((prop::collection::vec(0..6_usize, 1..12), 1..100_u64), 1..20),
        ) {
            let stacks = stacks.into_iter().map(|(frames, weight)| (frames, None, weight));
            let profile = create_samples(stacks.collect()).aggregate();
            prop_assert_eq!(profile.stacks.iter().map(|stack| stack.weight).sum::<u64>(), profile.weight);
            for row in profile.top {
                prop_assert!(row.self_percent <= row.total_percent && row.total_percent <= 100.0);
            }
        }
    }
}
