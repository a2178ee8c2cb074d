//! How long a request has waited for a wake, which its answer and a cube's log report. It is kept
//! with the request's task, so that no call in between need hand it up.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

tokio::task_local! {
    static WAKING: Arc<OnceLock<Duration>>;
}

/// Carries out a request, and says how long it waited for a sandbox to wake, if it did.
pub async fn timing_wakes<T>(request: impl Future<Output = T>) -> (T, Option<Duration>) {
    let waking = Arc::new(OnceLock::new());
    (WAKING.scope(waking.clone(), request).await, waking.get().copied())
}

/// Makes work that will run in another task count towards this task's request.
pub(crate) fn of_this_request<F: Future>(work: F) -> impl Future<Output = F::Output> {
    WAKING.scope(WAKING.try_get().unwrap_or_default(), work)
}

/// Notes that this task's request has waited for a wake.
pub fn note_wake(waking: Duration) {
    let _ = WAKING.try_with(|noted| noted.set(waking));
}

/// How long this task's request has waited for a wake, if it has.
pub(crate) fn wake_so_far() -> Option<Duration> {
    WAKING.try_with(|noted| noted.get().copied()).ok()?
}
