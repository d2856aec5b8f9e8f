//! Lossless readers and editors. Nothing here does I/O.

pub mod args;
pub mod yaml;
