//! Draws a profile, or the difference between two, as a self-contained SVG.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use inferno::flamegraph::{self, Options};
use serde::Deserialize;

/// Frames that are narrower than this percentage of the graph are left out.
const MIN_FRAME_WIDTH: f64 = 0.05;

#[derive(Debug, Deserialize)]
pub struct FlameGraph {
    path: PathBuf,
    title: String,
    unit: String,
    stacks: Vec<Stack>,
    /// The earlier profile of a difference.
    baseline: Option<Vec<Stack>>,
}

#[derive(Debug, Deserialize)]
struct Stack {
    /// Root first.
    frames: Vec<String>,
    weight: u64,
}

impl FlameGraph {
    pub fn write(&self) -> Result<(), String> {
        (self.render().and_then(|svg| std::fs::write(&self.path, svg)))
            .map_err(|error| format!("Cannot write {}: {error}.", self.path.display()))
    }

    fn render(&self) -> io::Result<Vec<u8>> {
        let mut options = Options::default();
        options.title.clone_from(&self.title);
        options.count_name.clone_from(&self.unit);
        options.min_width = MIN_FRAME_WIDTH;
        options.deterministic = true;
        options.subtitle = (self.baseline.is_some())
            .then(|| "Widths are the later profile's. Red grew, blue shrank.".to_owned());
        let lines = self.format_folded_lines();
        let mut svg = Vec::new();
        flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)?;
        Ok(svg)
    }

    /// Returns `a;b weight` lines, or `a;b baseline weight` lines with the baseline scaled to the same total.
    fn format_folded_lines(&self) -> Vec<String> {
        let weights = fold_stacks(&self.stacks);
        let Some(baseline) = self.baseline.as_deref().map(fold_stacks) else {
            return weights.iter().map(|(stack, weight)| format!("{stack} {weight}")).collect();
        };
        let scale = weights.values().sum::<u64>() as f64 / baseline.values().sum::<u64>() as f64;
        let format_line = |(stack, weight): (&String, &u64)| {
            let scaled = baseline.get(stack).map_or(0.0, |weight| *weight as f64 * scale);
            format!("{stack} {} {weight}", scaled.round() as u64)
        };
        weights.iter().map(format_line).collect()
    }
}

fn fold_stacks(stacks: &[Stack]) -> BTreeMap<String, u64> {
    let mut weights = BTreeMap::new();
    for stack in stacks {
        let names: Vec<_> = stack.frames.iter().map(|name| escape_name(name)).collect();
        *weights.entry(names.join(";")).or_default() += stack.weight;
    }
    weights
}

/// inferno escapes markup. These are the separators of its input, and characters that XML forbids.
fn escape_name(name: &str) -> String {
    let escape = |character: char| match character {
        ';' => '；',
        ' ' => '\u{a0}',
        '\u{fffe}' | '\u{ffff}' => char::REPLACEMENT_CHARACTER,
        _ if character.is_control() => char::REPLACEMENT_CHARACTER,
        _ => character,
    };
    name.chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_stacks(stacks: &[(&[&str], u64)]) -> Vec<Stack> {
        let create_stack = |(frames, weight): &(&[&str], u64)| Stack {
            frames: frames.iter().map(ToString::to_string).collect(),
            weight: *weight,
        };
        stacks.iter().map(create_stack).collect()
    }

    fn render(stacks: Vec<Stack>, baseline: Option<Vec<Stack>>) -> String {
        let (title, unit) = ("CPU".to_owned(), "samples".to_owned());
        let graph = FlameGraph { path: PathBuf::new(), title, unit, stacks, baseline };
        String::from_utf8(graph.render().unwrap()).unwrap()
    }

    #[test]
    fn names_stay_text_and_stay_one_frame() {
        let names = ["# a;b\n\0", "</text><script>alert(1)</script>]]> 7"];
        let svg = render(create_stacks(&[(&names, 3)]), None);
        assert!(svg.contains("<title>#\u{a0}a；b\u{fffd}\u{fffd} (3 samples, 100.00%)</title>"));
        assert!(svg.contains("&lt;/script&gt;]]&gt;\u{a0}7 (3 samples, 100.00%)</title>"));
        assert_eq!(svg.matches("<script").count(), 1);
    }

    #[test]
    fn a_difference_compares_shares_and_not_durations() {
        let baseline = create_stacks(&[(&["main", "parse"], 800), (&["main", "print"], 200)]);
        let stacks = create_stacks(&[(&["main", "parse"], 50), (&["main", "print"], 50)]);
        let svg = render(stacks, Some(baseline));
        assert!(svg.contains("parse (50 samples, 50.00%; -30.00%)"), "{svg}");
        assert!(svg.contains("print (50 samples, 50.00%; +30.00%)"), "{svg}");
    }
}
