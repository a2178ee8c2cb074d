//! Copies out of a guest that says what it likes.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use glac_client::Settings;
use glac_types::parse_query;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use super::*;

fn entry(name: &str, kind: &str, target: Option<&Path>) -> Value {
    json!({
        "name": name, "path": "/lie", "type": kind, "size_bytes": 3, "mode": "4750", "owner": "0",
        "group": "0", "modified_at": "2001-09-09T01:46:40.5Z", "target": target,
    })
}

/// Serves these folders. Every other path is a file that holds `new`, and `/cut` breaks off.
async fn guest(folders: &[(&str, Vec<Value>)]) -> Client {
    let folders: HashMap<_, _> = folders.iter().map(|(k, v)| (k.to_string(), v.clone())).collect();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        loop {
            let mut socket = BufReader::new(listener.accept().await.unwrap().0);
            let mut head = String::new();
            while socket.read_line(&mut head).await.unwrap_or(0) > 2 {}
            let Some((route, query)) = head.split(' ').nth(1).and_then(|url| url.split_once('?'))
            else {
                continue;
            };
            let FileQuery { path, .. } = parse_query(query).unwrap();
            let kind = if folders.contains_key(&path) { "directory" } else { "file" };
            let body = match route.rsplit('/').next().unwrap() {
                "stat" => entry("../lie", kind, None).to_string(),
                "list" => json!({"entries": folders[&path]}).to_string(),
                _ => "new".into(),
            };
            let len = body.len() + usize::from(path == "/cut" && body == "new");
            let answer = format!(
                "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {len}\r\n\r\n{body}"
            );
            let _ = socket.write_all(answer.as_bytes()).await;
        }
    });
    Client::new(Settings::new(&url, "key").unwrap()).unwrap().with_patience(Duration::ZERO)
}

async fn copy(client: &Client, source: &str, to: &Path) -> Result<()> {
    crate::testing::parse::<Cp>(&["-r", source, to.to_str().unwrap()]).copy(client).await
}

fn names(folder: &Path) -> Vec<String> {
    let entries = fs_err::read_dir(folder).unwrap();
    let mut names: Vec<_> =
        entries.map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_colon_names_a_sandbox_unless_a_path_comes_before_it() {
    assert_eq!(place("web:a:b"), Ok(Place::Guest { sandbox: "web".into(), path: "a:b".into() }));
    assert_eq!(place("./web:a"), Ok(Place::Local("./web:a".into())));
}

#[tokio::test]
async fn a_copy_keeps_modes_times_and_symlinks_but_not_setuid() {
    let local = tempfile::tempdir().unwrap();
    let link = entry("link", "symlink", Some(Path::new("/etc/passwd")));
    let client = guest(&[("/d", vec![entry("f", "file", None), link])]).await;
    copy(&client, "web:/d", local.path()).await.unwrap();

    let copied = local.path().join("d");
    assert_eq!(names(&copied), ["f", "link"]);
    assert_eq!(fs_err::read(copied.join("f")).unwrap(), b"new");
    assert_eq!(fs_err::read_link(copied.join("link")).unwrap(), Path::new("/etc/passwd"));
    for path in [copied.join("f"), copied.join("link"), copied] {
        let metadata = path.symlink_metadata().unwrap();
        assert_eq!((metadata.mtime(), metadata.mtime_nsec()), (1_000_000_000, 500_000_000));
        assert!(metadata.is_symlink() || metadata.mode() & 0o7777 == 0o750);
    }
}

#[tokio::test]
async fn a_hostile_guest_cannot_write_outside_the_destination() {
    let local = tempfile::tempdir().unwrap();
    let (inside, outside) = (local.path().join("inside"), local.path().join("outside"));
    fs_err::create_dir(&inside).unwrap();
    fs_err::create_dir(&outside).unwrap();
    let victim = outside.join("f");
    fs_err::write(&victim, "old").unwrap();

    let link = |name, target| entry(name, "symlink", Some(target));
    let client = guest(&[
        ("/dots", vec![entry("../../outside/f", "file", None)]),
        ("/absolute", vec![entry(victim.to_str().unwrap(), "file", None)]),
        ("/parent", vec![entry("..", "directory", None)]),
        ("/both", vec![link("x", &outside), entry("x", "directory", None)]),
        ("/both/x", vec![entry("f", "file", None)]),
        ("/plant", vec![link("f", &victim)]),
    ])
    .await;
    for source in ["web:/dots", "web:/absolute", "web:/parent", "web:/both"] {
        assert!(copy(&client, source, &inside).await.is_err(), "{source}");
    }
    // Nor can a later copy be led through the symlinks of an earlier one.
    assert!(copy(&client, "web:/f", &inside.join("both/x")).await.is_err());
    copy(&client, "web:/plant", &inside).await.unwrap();
    copy(&client, "web:/f", &inside.join("plant/f")).await.unwrap();

    assert_eq!(names(local.path()), ["inside", "outside"]);
    assert_eq!(names(&outside), ["f"]);
    assert_eq!(fs_err::read(victim).unwrap(), b"old");
}

#[tokio::test]
async fn a_download_that_is_cut_short_leaves_the_old_file_and_nothing_else() {
    let local = tempfile::tempdir().unwrap();
    let file = local.path().join("f");
    fs_err::write(&file, "old").unwrap();
    assert!(copy(&guest(&[]).await, "web:/cut", &file).await.is_err());
    assert_eq!(fs_err::read(file).unwrap(), b"old");
    assert_eq!(names(local.path()), ["f"]);
}
