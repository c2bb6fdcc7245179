//! How deep a file may nest, and how much memory it may take. A file of a few MiB can ask for gigabytes.

use crate::config::error::{Problem, shown};

pub const MAX_DEPTH: usize = 16;
/// For the file's text, its tree and the targets' values together. With the program itself, that fits
/// in 400 MB of address space.
pub const MAX_MEMORY: usize = 96 << 20;

pub fn within_memory(bytes: usize, line: u32) -> Result<(), Problem> {
    if bytes <= MAX_MEMORY {
        return Ok(());
    }
    let message = format!(
        "too many values: up to here, with any aliases expanded, they take more than the limit of {} MiB of \
         memory; split the file between processes",
        MAX_MEMORY >> 20
    );
    Err(Problem { line, message })
}

pub fn too_deep(line: u32) -> Problem {
    Problem { line, message: format!("nested deeper than the limit of {MAX_DEPTH} levels") }
}

pub fn given_twice(key: &str, line: u32) -> Problem {
    Problem { line, message: format!("the key {} is given twice; keep one", shown(key)) }
}
