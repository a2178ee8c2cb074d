//! A fixed set of threads for calls that may wait for a disk.
//!
//! Tokio's own pool starts threads on demand, which fails when memory is short, and retires them
//! on a timer, which an idle guest must not have.

use std::io;
use std::sync::{Arc, mpsc};

use glac_protocol::message::{Fault, FaultKind};
use parking_lot::Mutex;
use tokio::sync::oneshot;

const THREADS: usize = 4;

type Job = Box<dyn FnOnce() + Send>;

#[derive(Clone)]
pub struct Pool(mpsc::Sender<Job>);

impl Pool {
    pub fn new() -> io::Result<Self> {
        let (sender, jobs) = mpsc::channel::<Job>();
        let jobs = Arc::new(Mutex::new(jobs));
        for _ in 0..THREADS {
            let jobs = jobs.clone();
            let next = move || jobs.lock().recv().ok();
            let work = move || std::iter::from_fn(next).for_each(|job| job());
            std::thread::Builder::new().name("files".to_owned()).spawn(work)?;
        }
        Ok(Self(sender))
    }

    pub fn submit(&self, job: impl FnOnce() + Send + 'static) {
        // The threads outlive the sender.
        let _ = self.0.send(Box::new(job));
    }

    pub async fn run_infallible(&self, work: impl FnOnce() + Send + 'static) -> Result<(), Fault> {
        self.run(move || {
            work();
            Ok(())
        })
        .await
    }

    /// Dropping the future leaves the work to finish unobserved.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let (sender, result) = oneshot::channel();
        self.submit(move || drop(sender.send(work())));
        result.await.unwrap_or_else(|_| Err(Fault::new(FaultKind::Other, "the file call was lost")))
    }
}
