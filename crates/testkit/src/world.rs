//! A machine of its own for a server, with an outside beside it.

use std::sync::OnceLock;

use crate::outside::{MACHINE, Outside, RESOLVER, greet, listen};
use crate::{Namespace, Sandbox, Server, Value, json};

/// Making or getting one moves the test onto its machine, where ports 80 and 81 greet too.
#[derive(Debug)]
pub struct World {
    pub server: Server,
    pub machine: Namespace,
    pub outside: Outside,
}

impl World {
    /// The one for all tests that do it no harm. Its sandboxes come from a pool.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<World> = OnceLock::new();
        extern "C" fn clean_up() {
            SHARED.get().inspect(|world| world.server.clean_up());
        }
        let world = SHARED.get_or_init(|| {
            // SAFETY: the function lives as long as the program, and takes no arguments.
            unsafe { libc::atexit(clean_up) };
            let world = Self::unstarted();
            let opened = format!("192.168.7.1,192.168.8.0/24:81,{MACHINE}:81");
            world.server.start(&["--resolver", RESOLVER, "--allow-private", &opened]);
            world
        });
        world.machine.enter();
        world
    }

    /// Its server is [stocked](Server::stocked).
    pub fn unstarted() -> Self {
        let machine = Namespace::empty();
        machine.enter();
        listen(80, greet);
        listen(81, greet);
        // Only now, since its client's thread stays where it is made.
        let server = Server::unstarted("data").stocked();
        Self { outside: Outside::beside(&machine, &server.root), server, machine }
    }

    /// Starts a server that has no pool.
    pub fn serve(&self, args: &[&str]) {
        let usual = ["--resolver", RESOLVER, "--base-size", "1,128M", "--pool-size", "0"];
        self.server.start(&[&usual, args].concat());
    }

    /// A busybox, which boots sooner than the default image does.
    pub fn small(&self, mut fields: Value) -> Sandbox<'_> {
        fields["image"] = json!("small");
        self.server.sandbox(fields)
    }
}
