//! The manual's pages, and the examples in them.

use std::fs;
use std::path::Path;

/// One of the repository's.
pub fn page(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(name)).unwrap()
}

/// The shell examples of a page that call `glac`, with the default image for one from outside.
pub fn examples(name: &str) -> Vec<String> {
    let local = |it: &String| {
        it.replace("python:3.13-slim", "glac/base").replace("python:3.13", "glac/base")
    };
    blocks(name, "sh").iter().filter(|block| !block.contains("scripts/")).map(local).collect()
}

/// A page's blocks of code in that language.
pub fn blocks(name: &str, language: &str) -> Vec<String> {
    let (text, fence) = (page(name), format!("```{language}\n"));
    text.split(&fence).skip(1).map(|rest| rest.split("```").next().unwrap().into()).collect()
}
