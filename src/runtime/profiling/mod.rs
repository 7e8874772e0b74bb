//! Aggregates the samples that `fusee.jvm.profiling` records with JFR, and draws them.

mod aggregate;
pub(super) mod compilation;
mod flame_graph;
mod vm_flags;

pub(super) use aggregate::Samples;
pub(super) use flame_graph::FlameGraph;
