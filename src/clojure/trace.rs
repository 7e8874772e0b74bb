//! Prunes the stacks of a cause chain to one trace.

use serde::{Deserialize, Serialize};

use super::{Frame, Site};

#[derive(Debug, Deserialize)]
pub struct Stacks {
    /// The stack of the root cause, then that of each rethrow and wrapper.
    stacks: Vec<Stack>,
    /// The frames on the stack when a form starts.
    base: Vec<Frame>,
}

#[derive(Debug, Deserialize)]
struct Stack {
    /// The class of the wrapper, or `deref`.
    by: String,
    frames: Vec<Frame>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Trace {
    pub trace: Vec<Site>,
    pub dropped: usize,
}

impl Stacks {
    pub fn prune(&self) -> Trace {
        let mut pruned = Trace::default();
        let mut previous: Option<&[Frame]> = None;
        for stack in &self.stacks {
            let user_frames = self.strip_base(&stack.frames);
            let shared = previous.and_then(|previous| count_shared_frames(previous, &stack.frames));
            let unshared =
                &user_frames[..user_frames.len().min(stack.frames.len() - shared.unwrap_or(0))];
            let mut sites = to_sites(unshared);
            if shared.is_none() {
                pruned.dropped += stack.frames.len() - sites.len();
                if let Some(first) = sites.first_mut().filter(|_| previous.is_some()) {
                    first.from = Some(stack.by.clone());
                }
                pruned.trace.append(&mut sites);
            } else {
                // A wrapper adds the site that caught its cause, beneath the frames of that cause.
                let catcher =
                    sites.pop().filter(|_| unshared.last().is_some_and(Frame::is_user_code));
                if let Some(site) = catcher.filter(|site| !pruned.trace.contains(site)) {
                    let below = pruned.trace.iter().position(|found| found.sym == site.sym);
                    pruned.trace.insert(below.map_or(pruned.trace.len(), |index| index + 1), site);
                }
            }
            if !stack.frames.is_empty() {
                previous = Some(&stack.frames);
            }
        }
        pruned
    }

    /// Removes the frames that were on the stack before the user's code started.
    fn strip_base<'frames>(&self, frames: &'frames [Frame]) -> &'frames [Frame] {
        let Some(boundary) = frames.iter().position(Frame::is_boundary) else { return frames };
        let is_base = |frame: &Frame| {
            frame.is_fusee()
                || is_trampoline(frame)
                || self.base.iter().any(|base| base.is_same_method(frame))
        };
        let last_user_index = frames[..boundary].iter().rposition(|frame| !is_base(frame));
        &frames[..last_user_index.map_or(0, |index| index + 1)]
    }
}

/// Counts the frames that two stacks share, if they are from one thread. Any two threads can start
/// with the same frames, so the stacks must also agree on the first frame of user code.
fn count_shared_frames(earlier: &[Frame], later: &[Frame]) -> Option<usize> {
    let pairs = || earlier.iter().rev().zip(later.iter().rev());
    let identical_count = pairs().take_while(|(a, b)| a == b).count();
    let same_method_count = pairs().take_while(|(a, b)| a.is_same_method(b)).count();
    match later.iter().rev().position(Frame::is_user_code) {
        Some(entry) => (same_method_count > entry).then_some(identical_count),
        None => Some(later.len()),
    }
}

/// Returns one site for each call, without Fusee's frames, the trampolines of `apply`, or the `invoke` that only
/// forwards to `invokeStatic`.
fn to_sites(frames: &[Frame]) -> Vec<Site> {
    let is_site = |&(index, frame): &(usize, &Frame)| {
        let forwards = index.checked_sub(1).map(|above| &frames[above]).is_some_and(|above| {
            above.class == frame.class
                && above.method == "invokeStatic"
                && frame.method != above.method
        });
        !(forwards || is_trampoline(frame) || frame.is_fusee())
    };
    frames.iter().enumerate().filter(is_site).map(|(_, frame)| frame.to_site()).collect()
}

fn is_trampoline(frame: &Frame) -> bool {
    let class = frame.class.strip_prefix("clojure.lang.");
    matches!(
        (class, &*frame.method),
        (Some("RestFn" | "AFn"), _) | (Some("Var"), "call" | "invoke" | "applyTo")
    )
}
