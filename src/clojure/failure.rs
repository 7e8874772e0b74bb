//! Renders a failure: the root cause, its wrappers, then the pruned frames.

use serde::Deserialize;

use super::{Site, Trace};

const MAX_WRAPPERS: usize = 6;
const MAX_FRAME_LINES: usize = 30;
const MAX_CYCLE_LENGTH: usize = 12;

/// One throwable. The JVM side prints `data`, and truncates both texts.
#[derive(Debug, Deserialize)]
pub struct Cause {
    class: String,
    message: Option<String>,
    data: Option<String>,
}

#[derive(Debug, Deserialize)]
pub struct Causes {
    root: Cause,
    /// From the innermost wrapper outwards.
    via: Vec<Cause>,
}

pub fn render(causes: &Causes, trace: &Trace) -> String {
    let mut text = String::new();
    causes.root.write(&mut text, "");
    for wrapper in causes.via.iter().take(MAX_WRAPPERS) {
        wrapper.write(&mut text, "\nwrapped by ");
    }
    if causes.via.len() > MAX_WRAPPERS {
        text += &format!("\n… and {} more wrappers", causes.via.len() - MAX_WRAPPERS);
    }
    let mut lines = format_frames(&trace.trace);
    if lines.len() > MAX_FRAME_LINES {
        // The bottom of a trace holds the caller's own code.
        let omitted = MAX_FRAME_LINES * 2 / 3..lines.len() - MAX_FRAME_LINES / 3;
        let notice = format!("… {} lines of frames; __r/trace has them all", omitted.len());
        lines.splice(omitted, [notice]);
    }
    if trace.dropped > 0 && !lines.is_empty() {
        lines.push(format!("… {} frames dropped", trace.dropped));
    }
    for line in lines {
        text.extend(["\n  ", &line]);
    }
    text
}

impl Cause {
    fn write(&self, text: &mut String, prefix: &str) {
        text.extend([prefix, &self.class]);
        if let Some(message) = &self.message {
            text.extend([": ", message]);
        }
        if let Some(data) = &self.data {
            text.extend(["\n  data: ", data]);
        }
    }
}

fn format_frames(mut sites: &[Site]) -> Vec<String> {
    let mut lines = Vec::new();
    let format_site = |site: &Site| format!("at {site}");
    while let Some(first) = sites.first() {
        if let Some(from) = &first.from {
            lines.push(format!("— rethrown on another thread, by {from} —"));
        }
        let is_clojure_site = |site: &Site| {
            site.sym.starts_with("clojure.core/") || site.sym.starts_with("clojure.lang.")
        };
        let clojure_count = (sites.iter().enumerate())
            .take_while(|(index, site)| {
                is_clojure_site(site) && (*index == 0 || site.from.is_none())
            })
            .count();
        let consumed = if let Some((length, times)) = find_cycle(sites) {
            lines.extend(sites[..length].iter().map(format_site));
            lines.push(format!("… the {length} above repeated {} more times", times - 1));
            length * times
        } else if clojure_count > 3 {
            lines.extend([
                format_site(first),
                format!("… {} frames of clojure.core and clojure.lang", clojure_count - 2),
                format_site(&sites[clojure_count - 1]),
            ]);
            clojure_count
        } else {
            lines.push(format_site(first));
            1
        };
        sites = &sites[consumed..];
    }
    lines
}

/// Returns the length and repeat count of the shortest block that starts `sites` three times or more.
fn find_cycle(sites: &[Site]) -> Option<(usize, usize)> {
    (1..=MAX_CYCLE_LENGTH.min(sites.len())).find_map(|length| {
        let times = sites.chunks(length).take_while(|block| *block == &sites[..length]).count();
        (times >= 3).then_some((length, times))
    })
}
