//! The test host that plays the internet and the machine's private network.
//!
//! At every one of its addresses, ports 80 and 81 greet a client with that client's address, and
//! port 7 echoes.

use std::io::{self, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;

use crate::{Namespace, eventually};

/// The machine's own, on the link between the two.
pub const MACHINE: &str = "198.51.100.1";
pub const MACHINE_V6: &str = "2001:db8:ff::1";

pub const RESOLVER: &str = "203.0.113.53";

const ADDRESSES: &str = "203.0.113.1 203.0.113.2 203.0.113.3 203.0.113.53 2001:db8::1 2001:db8::2 \
    2001:db8::3 10.9.9.9 192.168.7.1 192.168.7.2 192.168.8.1 169.254.7.7 fd77::1";

const NAMES: &str = "--host-record=one.test,203.0.113.1,2001:db8::1 \
    --host-record=two.test,203.0.113.2,2001:db8::2 \
    --host-record=www.three.test,203.0.113.3,2001:db8::3 \
    --host-record=private.test,10.9.9.9 --cname=alias.test,two.test";

#[derive(Debug)]
pub struct Outside {
    pub namespace: Namespace,
    questions: PathBuf,
    _resolver: Daemon,
}

impl Outside {
    /// Makes one, and gives the machine its only way out.
    pub fn beside(machine: &Namespace, dir: &Path) -> Self {
        let namespace = Namespace::empty();
        machine.sh(&format!(
            "ip link add wan type veth peer name lan netns {}
            ip address add {MACHINE}/24 dev wan; ip address add {MACHINE_V6}/64 dev wan nodad
            ip link set wan up
            ip route add default via 198.51.100.2; ip route add default via 2001:db8:ff::2",
            namespace.path()
        ));
        namespace.sh(&format!(
            "ip address add 198.51.100.2/24 dev lan; ip address add 2001:db8:ff::2/64 dev lan nodad
            ip link set lan up
            for address in {ADDRESSES}; do ip address add $address dev lo; done"
        ));
        let questions = dir.join("questions");
        let resolver = format!(
            "dnsmasq --keep-in-foreground --conf-file=/dev/null --pid-file= --user=root --no-resolv \
             --no-hosts --local=/#/ --log-queries --log-facility={} {NAMES}",
            questions.display()
        );
        let _resolver = namespace.run(|| {
            listen(80, greet);
            listen(81, greet);
            listen(7, |stream| io::copy(&mut &stream, &mut &stream).map(drop));
            Daemon::start(&resolver)
        });
        let outside = Self { namespace, questions, _resolver };
        eventually("the resolver starts", || outside.questions().contains("started"));
        // Until its link-local address is ready, a router cannot ask for its neighbours.
        eventually("IPv6 is ready", || {
            machine.sh("ip address show dev wan scope link -tentative").contains("fe80")
        });
        outside
    }

    /// The log of its resolver.
    pub fn questions(&self) -> String {
        std::fs::read_to_string(&self.questions).unwrap_or_default()
    }
}

pub fn greet(mut stream: std::net::TcpStream) -> io::Result<()> {
    writeln!(stream, "{}", stream.peer_addr()?.ip().to_canonical())
}

/// Serves a port at every address of this thread's namespace, until the program ends.
pub fn listen(
    port: u16,
    serve: impl Fn(std::net::TcpStream) -> io::Result<()> + Clone + Send + 'static,
) {
    let listener = TcpListener::bind(("::", port)).unwrap();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let serve = serve.clone();
            thread::spawn(move || serve(stream));
        }
    });
}

/// A program that ends when this is dropped, or when the tests are killed.
#[derive(Debug)]
pub struct Daemon(Child);

impl Daemon {
    pub fn start(line: &str) -> Self {
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(format!("{line} & read -r _; kill $!; wait"));
        Self(shell.stdin(Stdio::piped()).spawn().unwrap())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Waiting closes its input.
        let _ = self.0.wait();
    }
}
