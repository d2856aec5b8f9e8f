//! Lossless readers and editors. Nothing here does I/O.

pub mod args;
pub mod hidden;
pub mod hunks;
mod place;
pub mod pod;
pub mod unit;
pub mod yaml;

pub use place::Place;
