//! E2B's API, translated onto the same sandboxes, with nothing extra in the guest.
//!
//! | E2B has | Here |
//! |---|---|
//! | Its control plane | [`creation`], [`sandboxes`], [`listing`], [`snapshots`], [`templates`], [`builds`], [`uploads`] |
//! | `envd`, a daemon in each guest | [`process`], [`filesystem`] and [`watching`] by [`connect`]; [`transfer`] |
//! | A Jupyter server in some | [`interpreter`] |
//!
//! What E2B knows of a sandbox and Glac does not is kept in that sandbox's [`note`].

mod builds;
mod connect;
mod creation;
mod extract;
mod filesystem;
mod interpreter;
mod listing;
mod names;
mod network;
mod note;
mod process;
mod refusal;
mod sandboxes;
mod signatures;
mod snapshots;
mod steps;
mod templates;
mod transfer;
mod uploads;
mod watching;

use std::sync::Arc;

use axum::Router;
use axum::http::{Method, Uri};
use axum::response::{IntoResponse, Response};

use self::refusal::Refusal;
use crate::Shared;

/// Those of `envd` and of the Jupyter server. The links of these lead here, and not to a guest.
pub const E2B_PORTS: [u16; 2] = [49983, 49999];
pub const E2B_SANDBOX_HEADER: &str = "e2b-sandbox-id";

/// The SDKs use no feature that came after the version which they are told.
const ENVD_VERSION: &str = "0.6.4";

/// Below these, whatever has no route is E2B's and is refused by name.
const SUBJECTS: [&str; 12] = [
    "sandboxes",
    "snapshots",
    "templates",
    "volumes",
    "volumecontent",
    "secrets",
    "events",
    "unstable",
    "v2",
    "v3",
    "process.Process",
    "filesystem.Filesystem",
];

type Routes = Router<Arc<Edge>>;
type Answer<T> = Result<T, Refusal>;

/// What all of E2B's routes share.
#[derive(Debug)]
struct Edge {
    control: Shared,
    /// Held from reading a sandbox's note until it has been written back.
    notes: glac_control::Locks,
    signers: signatures::Signers,
    uploads: uploads::Uploads,
    cursors: watching::Cursors,
}

pub fn routes(control: Shared) -> Router<Shared> {
    let (notes, signers, uploads, cursors) = Default::default();
    creation::routes()
        .merge(sandboxes::routes())
        .merge(listing::routes())
        .merge(snapshots::routes())
        .merge(templates::routes())
        .merge(builds::routes())
        .merge(uploads::routes())
        .merge(process::routes())
        .merge(filesystem::routes())
        .merge(watching::routes())
        .merge(transfer::routes())
        .merge(interpreter::routes())
        .method_not_allowed_fallback(async |method, uri| unsupported(&method, &uri))
        .with_state(Arc::new(Edge { control, notes, signers, uploads, cursors }))
}

/// The answer to a request that has no route, if that is one of E2B's.
pub fn refuse(method: &Method, uri: &Uri) -> Option<Response> {
    SUBJECTS.contains(&uri.path().split('/').nth(1)?).then(|| unsupported(method, uri))
}

fn unsupported(method: &Method, uri: &Uri) -> Response {
    Refusal::unsupported(format!("{method} {:.200}", uri.path())).into_response()
}
