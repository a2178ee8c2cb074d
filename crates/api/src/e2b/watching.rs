//! Watching folders, by a stream or by asking again and again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use futures_util::{StreamExt, TryStreamExt, stream};
use glac_control::Watch;
use glac_types::{Error, FileEvent, FileEventKind, SandboxId, Scope, WatchQuery};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::connect::{Call, Messages, kept_alive, streaming, unary};
use super::extract::Guest;
use super::refusal::if_found;
use super::{Answer, Refusal, Routes, filesystem};

const MOST_CURSORS: usize = 100_000;

/// Ends the id of a watcher whose events have entries.
const WITH_ENTRIES: char = '+';

/// How far each watcher has been read, and when. One that is forgotten tells its events again.
#[derive(Debug, Default)]
pub struct Cursors(Mutex<HashMap<(SandboxId, String), (u64, Instant)>>);

pub fn routes() -> Routes {
    Routes::new()
        .route("/filesystem.Filesystem/WatchDir", streaming(Scope::Files, watch))
        .route("/filesystem.Filesystem/CreateWatcher", unary(Scope::Files, create))
        .route("/filesystem.Filesystem/GetWatcherEvents", unary(Scope::Files, poll))
        .route("/filesystem.Filesystem/RemoveWatcher", unary(Scope::Files, remove))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Folder {
    path: String,
    recursive: bool,
    include_entry: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Watcher {
    watcher_id: String,
}

async fn watch(mut call: Call<Folder>) -> Answer<Messages> {
    let folder = call.first().await?;
    let (watch, guest) = (begin(&call.guest, &folder).await?, Arc::new(call.guest));
    let root = watch.root.clone();
    let events = watch.events(0, true).then(move |event| {
        let (guest, root) = (guest.clone(), root.clone());
        async move { Ok(json!({"filesystem": describe(&guest, &root, event?.0, folder.include_entry).await?})) }
    });
    Ok(kept_alive(stream::iter([Ok(json!({"start": {}}))]).chain(events), json!({"keepalive": {}})))
}

async fn create(guest: Guest, folder: Folder) -> Answer<Value> {
    let mut id = begin(&guest, &folder).await?.leave().to_string();
    id.extend(folder.include_entry.then_some(WITH_ENTRIES));
    Ok(json!({"watcherId": id}))
}

async fn poll(guest: Guest, Watcher { watcher_id }: Watcher) -> Answer<Value> {
    let (watch, has_entries) =
        (find(&guest, &watcher_id).await?, watcher_id.ends_with(WITH_ENTRIES));
    let (cursors, key, root) =
        (&guest.edge.cursors, (guest.sandbox.id.clone(), watcher_id), watch.root.clone());
    let from = cursors.0.lock().get(&key).map_or(0, |(position, _)| *position);
    let (news, mut events) = (watch.events(from, false).try_collect::<Vec<_>>().await?, Vec::new());
    // Even if telling them fails, or an overflow would be told for ever.
    cursors.set(key, news.last().map_or(from, |(_, position)| *position));
    for (event, _) in news {
        events.push(describe(&guest, &root, event, has_entries).await?);
    }
    Ok(json!({"events": events}))
}

async fn remove(guest: Guest, Watcher { watcher_id }: Watcher) -> Answer<Value> {
    find(&guest, &watcher_id).await?.end().await?;
    guest.edge.cursors.0.lock().remove(&(guest.sandbox.id.clone(), watcher_id));
    Ok(json!({}))
}

async fn begin(guest: &Guest, folder: &Folder) -> Answer<Watch> {
    let path = guest.files().await?.stat(&guest.path(&folder.path)).await?.path;
    let query = WatchQuery { path, user: None, recursive: folder.recursive };
    Ok(guest.edge.control.watch_files(&guest.caller, guest.id(), query).await?)
}

async fn find(guest: &Guest, id: &str) -> Result<Watch, Error> {
    guest.edge.control.watch(&guest.caller, guest.id(), id.trim_end_matches(WITH_ENTRIES)).await
}

async fn describe(guest: &Guest, root: &str, event: FileEvent, with_entry: bool) -> Answer<Value> {
    let (kind, is_there) = match event.kind {
        FileEventKind::Created => ("EVENT_TYPE_CREATE", true),
        FileEventKind::Written => ("EVENT_TYPE_WRITE", true),
        FileEventKind::Attributes => ("EVENT_TYPE_CHMOD", true),
        FileEventKind::Deleted => ("EVENT_TYPE_REMOVE", false),
        FileEventKind::MovedAway => ("EVENT_TYPE_RENAME", false),
        FileEventKind::Overflow => {
            let message = "there were more changes than could be told, and some are missing";
            return Err(Refusal::new(axum::http::StatusCode::INTERNAL_SERVER_ERROR, message));
        }
    };
    let name = event.path.strip_prefix(root).unwrap_or_default().trim_start_matches('/');
    let mut described = json!({"name": if name.is_empty() { "." } else { name }, "type": kind});
    if with_entry && is_there {
        let files = guest.files().await?;
        if let Some(entry) = if_found(files.stat(&event.path).await)? {
            described["entry"] = filesystem::describe(&files, &entry).await;
        }
    }
    Ok(described)
}

impl Cursors {
    fn set(&self, key: (SandboxId, String), position: u64) {
        let mut all = self.0.lock();
        all.insert(key, (position, Instant::now()));
        if all.len() > MOST_CURSORS {
            let mut times = Vec::from_iter(all.values().map(|(_, at)| *at));
            let median = *times.select_nth_unstable(MOST_CURSORS / 2).1;
            all.retain(|_, (_, at)| *at >= median);
        }
    }
}
