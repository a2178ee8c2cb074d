//! A bad network in front of a registry.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use glac_testkit::Registry;

/// More than any manifest or config, and a fraction of busybox.
const GOOD_BYTES: u64 = 150_000;

/// What happens to a connection once it has carried [`GOOD_BYTES`] from the registry.
#[derive(Clone, Copy)]
pub enum Fault {
    Drop,
    /// Just enough comes through that no timeout ends it.
    Trickle,
}

#[derive(Default)]
struct Counts {
    begun: AtomicUsize,
    ended: AtomicUsize,
}

pub struct Proxy {
    pub address: String,
    faults: Arc<Counts>,
}

impl Proxy {
    pub fn to(registry: &Registry, fault: Fault) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (upstream, faults) = (registry.address.clone(), Arc::<Counts>::default());
        let counts = faults.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(registry) = TcpStream::connect(&upstream) else { continue };
                let counts = counts.clone();
                thread::spawn(move || relay(&client, &registry, fault, &counts));
            }
        });
        Self { address, faults }
    }

    pub fn faults(&self) -> usize {
        self.faults.begun.load(Ordering::SeqCst)
    }

    /// Whether a client is still waiting on a connection that trickles.
    pub fn is_waited_on(&self) -> bool {
        self.faults.ended.load(Ordering::SeqCst) < self.faults()
    }
}

fn relay(mut client: &TcpStream, mut registry: &TcpStream, fault: Fault, counts: &Counts) {
    thread::scope(|scope| {
        scope.spawn(move || io::copy(&mut client, &mut registry));
        if io::copy(&mut registry.take(GOOD_BYTES), &mut client).ok() == Some(GOOD_BYTES) {
            counts.begun.fetch_add(1, Ordering::SeqCst);
            let mut byte = [0];
            while matches!(fault, Fault::Trickle)
                && registry.read_exact(&mut byte).and_then(|()| client.write_all(&byte)).is_ok()
            {
                thread::sleep(Duration::from_millis(100));
            }
            counts.ended.fetch_add(1, Ordering::SeqCst);
        }
        let _ = client.shutdown(Shutdown::Both);
    });
}
