//! Every Python and TypeScript example of the manual, each as a program of its own.

use std::fs;

use glac_testkit::json;
use glac_testkit::manual::{blocks, examples};
use glac_testkit::user::User;

use crate::support::{client, installed, repo, server_with_code, succeeds};

/// Their examples are run in `large.rs`, or in a guest.
const ELSEWHERE: [&str; 3] = ["docs/agents.md", "docs/desktop.md", "docs/sleep.md"];

/// Runs it in a folder of its own, with these further variables, and gives its output.
#[track_caller]
pub fn run_example(language: &str, code: &str, env: &[(&str, &str)]) -> String {
    let (program, file) = match language {
        "python" => ("python/bin/python", "example.py"),
        _ => ("node/node_modules/.bin/tsx", "example.ts"),
    };
    // Where Node finds the package.
    let folder = tempfile::tempdir_in(installed("node")).unwrap();
    fs::write(folder.path().join(file), code.replace("python:3.13-slim", "glac/base")).unwrap();
    succeeds(client(installed(program)).arg(file).current_dir(&folder).envs(env.iter().copied()))
}

fn all_work(language: &str) {
    server_with_code();
    let docs = fs::read_dir(repo().join("docs")).unwrap().map(|it| it.unwrap().file_name());
    let docs = docs.map(|name| format!("docs/{}", name.display())).filter(|it| it.ends_with(".md"));
    let readmes = ["", "sdk/python/", "sdk/typescript/"].map(|it| format!("{it}README.md"));
    let pages = docs.chain(readmes).filter(|page| !ELSEWHERE.contains(&page.as_str()));
    let programs = Vec::from_iter(pages.flat_map(|page| blocks(&page, language)));
    assert!(programs.len() >= 4);
    for program in programs {
        let said = run_example(language, &program, &[]);
        let computes = program.contains("6 * 7") || program.contains("[12, 30]");
        assert!(!said.is_empty() && (!computes || said.contains("42")), "{program}\n{said}");
    }
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn the_python_examples_work() {
    all_work("python");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn the_typescript_examples_work() {
    all_work("ts");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn the_examples_of_code_and_of_a_hold_work() {
    let user = User::of(server_with_code());
    let shown = user.ok(&examples("docs/code.md").concat());
    assert!(shown.contains("\nplots/1.png\n") && shown.ends_with("default  idle   2"), "{shown}");
    assert!(fs::read(user.home.path().join("plots/1.png")).unwrap().starts_with(b"\x89PNG"));

    user.write("hold.py", blocks("docs/sleep.md", "python").concat());
    let held = user.json("glac sandboxes code lab --json <hold.py");
    assert_eq!(held["stdout"], json!("b'held 1 1\\n'\n"));
    user.ok("glac sandboxes contexts lab --delete default; glac sandboxes delete lab");
}
