//! All the words of a diagnosis: a verdict in, and its summary, advice and command out.

pub mod command;
pub mod terminal;
pub mod words;
