//! Describing, listing, making, moving and removing files.

use axum::http::StatusCode;
use glac_control::Files;
use glac_types::{Entry, EntryKind, Scope};
use serde::Deserialize;
use serde_json::{Value, json};

use super::connect::unary;
use super::extract::Guest;
use super::refusal::if_found;
use super::{Answer, Refusal, Routes};

const MOST_ENTRIES: usize = 100_000;

pub fn routes() -> Routes {
    Routes::new()
        .route("/filesystem.Filesystem/Stat", unary(Scope::Files, stat))
        .route("/filesystem.Filesystem/ListDir", unary(Scope::Files, list))
        .route("/filesystem.Filesystem/MakeDir", unary(Scope::Files, make_dir))
        .route("/filesystem.Filesystem/Move", unary(Scope::Files, rename))
        .route("/filesystem.Filesystem/Remove", unary(Scope::Files, remove))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct At {
    path: String,
    depth: u32,
}

#[derive(Deserialize)]
struct Move {
    source: String,
    destination: String,
}

/// A symlink has the type of what it leads to.
pub async fn describe(files: &Files, entry: &Entry) -> Value {
    let (kind, letter) = match entry.kind {
        EntryKind::Directory => ("FILE_TYPE_DIRECTORY", 'd'),
        EntryKind::Symlink => (follow(files, entry.clone()).await.1, 'L'),
        EntryKind::File | EntryKind::Other => ("FILE_TYPE_FILE", '-'),
    };
    let mode = entry.mode.bits() & 0o777;
    let rights = "rwxrwxrwx"
        .chars()
        .zip((0..9).rev())
        .map(|(it, bit)| if mode >> bit & 1 == 1 { it } else { '-' });
    json!({
        "name": entry.name, "path": entry.path, "type": kind, "size": entry.size_bytes, "mode": mode,
        "permissions": String::from_iter([letter].into_iter().chain(rights)),
        "owner": entry.owner, "group": entry.group, "modifiedTime": entry.modified_at,
        "isSymlink": entry.target.is_some(), "symlinkTarget": entry.target,
    })
}

/// The path at which symlinks end, and E2B's name for the type of what is there.
async fn follow(files: &Files, mut entry: Entry) -> (String, &'static str) {
    for _ in 0..8 {
        let next = match (&entry.target, entry.kind) {
            (None, EntryKind::Directory) => return (entry.path, "FILE_TYPE_DIRECTORY"),
            (None, _) => return (entry.path, "FILE_TYPE_FILE"),
            (Some(target), _) if target.starts_with('/') => target.clone(),
            (Some(target), _) => format!("{}/{target}", parent(&entry.path)),
        };
        let Ok(next) = files.stat(&next).await else { break };
        entry = next;
    }
    (entry.path, "FILE_TYPE_SYMLINK")
}

fn parent(path: &str) -> &str {
    path.trim_end_matches('/').rsplit_once('/').map_or("", |(parent, _)| parent)
}

async fn stat(guest: Guest, at: At) -> Answer<Value> {
    let files = guest.files().await?;
    Ok(json!({"entry": describe(&files, &files.stat(&guest.path(&at.path)).await?).await}))
}

/// Each folder is followed by what it holds.
async fn list(guest: Guest, at: At) -> Answer<Value> {
    let (files, mut entries) = (guest.files().await?, Vec::new());
    let root = files.stat(&guest.path(&at.path)).await?;
    let (real, _) = follow(&files, root.clone()).await;
    let mut open = vec![files.list(&real).await?.into_iter()];
    while let Some(rest) = open.last_mut() {
        let Some(mut entry) = rest.next() else {
            open.pop();
            continue;
        };
        if entry.kind == EntryKind::Directory && open.len() < at.depth as usize {
            open.extend(if_found(files.list(&entry.path).await)?.map(Vec::into_iter));
        }
        if root.target.is_some() {
            entry.path = entry.path.replacen(real.trim_end_matches('/'), &root.path, 1);
        }
        entries.push(describe(&files, &entry).await);
        if entries.len() > MOST_ENTRIES {
            return Err(Refusal::invalid(format!(
                "a listing may have {MOST_ENTRIES} entries; run `find`"
            )));
        }
    }
    Ok(json!({"entries": entries}))
}

async fn make_dir(guest: Guest, at: At) -> Answer<Value> {
    let (files, path) = (guest.files().await?, guest.path(&at.path));
    if let Some(there) = if_found(files.stat(&path).await)? {
        return Err(match follow(&files, there).await {
            (_, "FILE_TYPE_DIRECTORY") => {
                Refusal::new(StatusCode::CONFLICT, format!("{path} exists already"))
            }
            _ => Refusal::invalid(format!("{path} exists, and is not a folder")),
        });
    }
    Ok(json!({"entry": describe(&files, &files.make_dir(&path, None).await?).await}))
}

async fn rename(guest: Guest, Move { source, destination }: Move) -> Answer<Value> {
    let (files, from, to) = (guest.files().await?, guest.path(&source), guest.path(&destination));
    // First, so that no folder is made for nothing.
    files.stat(&from).await?;
    files.make_dir(&format!("{}/", parent(&to)), None).await?;
    Ok(json!({"entry": describe(&files, &files.rename(&from, to).await?).await}))
}

async fn remove(guest: Guest, at: At) -> Answer<Value> {
    if at.path.is_empty() {
        return Err(Refusal::invalid("the path is empty; name what is to be removed"));
    }
    if_found(guest.files().await?.remove(&guest.path(&at.path), true).await).map(|_| json!({}))
}
