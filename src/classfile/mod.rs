//! Reads the parts of a class file that JVMTI returns.

pub mod bytecode;
pub mod pool;
