//! Machines on one switch, and guests that are a network stack and nothing else.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::process::Command;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use glac_protocol::network::GATEWAY;
use glac_types::ProjectId;
use rustix::event::{PollFd, PollFlags, poll};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::namespace::Namespace;
use crate::{MEMBERS, Member, Neighbour, Network, Place, Policy, Settings, grant_passage, tap};

pub const PORT: u16 = 4790;
pub const PATIENCE: Duration = Duration::from_secs(30);
pub const LONG: Duration = Duration::from_secs(3600);

/// The switch is also the outside, and has this address.
pub const OUTSIDE: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 254);

/// It lasts as long as the value does.
fn namespace() -> Namespace {
    let dir = tempfile::tempdir().unwrap();
    let namespace = Namespace::open_or_create(dir.path()).expect("these tests need root");
    Namespace::remove(dir.path()).unwrap();
    namespace
}

pub fn sh(namespace: &Namespace, script: &str) -> String {
    let output = namespace.enter(|| Command::new("sh").args(["-ec", script]).output()).unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn until(what: &str, mut is_so: impl FnMut() -> bool) {
    let since = Instant::now();
    while !is_so() {
        assert!(since.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Hosts that have passage, on links with WireGuard's MTU, and their switch.
pub fn cluster<const N: usize>() -> ([Host; N], Namespace) {
    let switch = namespace();
    sh(&switch, &format!("ip link add hub up type bridge; ip address add {OUTSIDE}/24 dev hub"));
    let hosts = std::array::from_fn(|number| Host::new(&switch, number as u8 + 1));
    hosts.iter().for_each(|host| host.grant(LONG));
    (hosts, switch)
}

pub struct Host {
    pub machine: Arc<Namespace>,
    pub overlay: SocketAddr,
    pub dir: TempDir,
    server: Option<(Arc<Network>, Runtime)>,
}

impl Host {
    pub fn new(switch: &Namespace, number: u8) -> Self {
        let (machine, address) = (Arc::new(namespace()), Ipv4Addr::new(192, 0, 2, number));
        let path = format!("/proc/{}/fd/{}", std::process::id(), machine.as_fd().as_raw_fd());
        let pair = format!("type veth peer name wan mtu 1420 netns {path}");
        sh(switch, &format!("ip link add to{number} up mtu 1420 master hub {pair}"));
        sh(&machine, &format!("ip link set wan up; ip address add {address}/24 dev wan"));
        let (overlay, dir) = ((address, PORT).into(), tempfile::tempdir().unwrap());
        let mut host = Self { machine, overlay, dir, server: None };
        host.start(Some(PORT));
        host
    }

    /// In place of any server that it has.
    pub fn start(&mut self, overlay_port: Option<u16>) {
        self.stop();
        // Another test's child process may hold the last server's sockets, until it runs its program.
        let is_taken = |it: &io::Error| it.kind() == io::ErrorKind::AddrInUse;
        until("the server's ports are free", || {
            let runtime = self.runtime();
            let settings = Settings { overlay_port, ..Settings::default() };
            let open = || Ok(runtime.block_on(Network::open(self.dir.path(), settings)));
            match self.machine.enter(open).unwrap() {
                Err(error) if error.downcast_ref().is_some_and(is_taken) => {}
                opened => self.server = Some((opened.unwrap(), runtime)),
            }
            self.server.is_some()
        });
    }

    pub fn stop(&mut self) {
        self.server = None;
    }

    pub fn close(&mut self) {
        self.stop();
        let close = || Ok(self.runtime().block_on(Network::close(self.dir.path())));
        self.machine.enter(close).unwrap().unwrap();
    }

    pub fn network(&self) -> &Arc<Network> {
        &self.server.as_ref().unwrap().0
    }

    pub fn run<T>(&self, work: impl Future<Output = T>) -> T {
        let runtime = &self.server.as_ref().unwrap().1;
        self.machine.enter(|| Ok(runtime.block_on(work))).unwrap()
    }

    /// As the warden does, with nothing of the server's.
    pub fn grant(&self, time: Duration) {
        self.runtime().block_on(grant_passage(self.dir.path(), time)).unwrap();
    }

    /// Gives a guest its place here, and plugs it in.
    pub fn admit(&self, guest: &mut Guest) -> Arc<Place> {
        let place = self.run(self.network().place_at(&guest.id, guest.address)).unwrap();
        place.want(0, Policy { member: Some(guest.member.clone()), ..Policy::default() });
        guest.cable = Some(Cable::new(&guest.device, self.run(place.plug()).unwrap()));
        place
    }

    pub fn release(&self, guest: &mut Guest) {
        guest.cable = None;
        self.run(self.network().release(&guest.id)).unwrap();
    }

    pub fn hear(&self, of: &[(&Guest, &Self)]) {
        let put = of.iter().map(|(guest, host)| guest.on(host)).collect();
        self.run(self.network().change_neighbours(put, Vec::new())).unwrap();
    }

    /// All of its threads are on the machine.
    fn runtime(&self) -> Runtime {
        let machine = self.machine.clone();
        let enter = move || {
            rustix::thread::move_into_link_name_space(machine.as_fd(), None).unwrap();
        };
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder.worker_threads(1).on_thread_start(enter).enable_all().build().unwrap()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.close();
    }
}

pub struct Guest {
    pub id: String,
    pub address: Ipv4Addr,
    pub member: Member,
    pub stack: Namespace,
    device: OwnedFd,
    cable: Option<Cable>,
}

impl Guest {
    pub fn new(name: &str, project: &ProjectId, number: u32) -> Self {
        let (stack, address) = (namespace(), member_address(number));
        let flags = libc::IFF_TAP | libc::IFF_NO_PI | libc::IFF_VNET_HDR;
        let device = stack.enter(|| tap::open("eth0", flags)).unwrap();
        let mac = glac_protocol::network::MAC.map(|it| format!("{it:02x}")).join(":");
        let script = format!(
            "ip link set eth0 address {mac} arp off up; ip address add {address} dev eth0
            ip route add default via {GATEWAY} dev eth0 onlink"
        );
        sh(&stack, &script);
        let member = Member { project: project.clone(), name: Some(name.into()), cube: None };
        Self { id: format!("id-{number}"), address, member, stack, device, cable: None }
    }

    pub fn on(&self, host: &Host) -> Neighbour {
        let (id, member) = (self.id.clone(), self.member.clone());
        Neighbour { id, address: self.address, member, host: host.overlay }
    }

    pub fn listen(&self) -> TcpListener {
        self.stack.enter(|| TcpListener::bind((self.address, 0))).unwrap()
    }

    pub fn dial(&self, to: SocketAddr) -> io::Result<TcpStream> {
        self.stack.enter(|| TcpStream::connect_timeout(&to, PATIENCE))
    }

    /// This guest's end, and the other's.
    pub fn connect(&self, other: &Self) -> [TcpStream; 2] {
        let listener = other.listen();
        [self.dial(listener.local_addr().unwrap()).unwrap(), listener.accept().unwrap().0]
    }

    pub fn socket(&self) -> UdpSocket {
        udp(&self.stack, (self.address, 0))
    }
}

pub fn member_address(number: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(MEMBERS.network().to_bits() + number)
}

pub fn udp(namespace: &Namespace, at: impl Into<SocketAddr>) -> UdpSocket {
    let socket = namespace.enter(|| UdpSocket::bind(at.into())).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket
}

pub fn post(from: &UdpSocket, to: &UdpSocket, bytes: &[u8]) {
    from.send_to(bytes, to.local_addr().unwrap()).unwrap();
}

pub fn next(socket: &UdpSocket) -> Vec<u8> {
    let mut buffer = vec![0; 1 << 16];
    let len = socket.recv(&mut buffer).unwrap();
    buffer[..len].into()
}

pub fn expect(mut stream: &TcpStream, bytes: &[u8]) {
    let mut got = vec![0; bytes.len()];
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.read_exact(&mut got).unwrap();
    assert!(got == bytes, "other bytes came than were sent");
}

/// Sends many segments one way, and then the other.
pub fn converse([first, second]: [&TcpStream; 2]) {
    let bytes = Vec::from_iter((0..200_000u32).map(|it| (it % 251) as u8));
    for (mut from, to) in [(first, second), (second, first)] {
        from.set_write_timeout(Some(PATIENCE)).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| from.write_all(&bytes).unwrap());
            expect(to, &bytes);
        });
    }
}

/// Copies frames between two TAPs, as a VMM does.
struct Cable(Option<(io::PipeWriter, JoinHandle<()>)>);

impl Cable {
    fn new(guest: &OwnedFd, host: OwnedFd) -> Self {
        let ((cut, end), guest) = (io::pipe().unwrap(), guest.try_clone().unwrap());
        let mut frame = vec![0; 1 << 17];
        let copy = move || loop {
            let all = [cut.as_fd(), guest.as_fd(), host.as_fd()];
            let mut all = all.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN));
            if poll(&mut all, None).is_ok() && !all[0].revents().is_empty() {
                return;
            }
            for (from, to) in [(&guest, &host), (&host, &guest)] {
                if let Ok(len) = rustix::io::read(from, &mut frame[..]) {
                    let _ = rustix::io::write(to, &frame[..len]);
                }
            }
        };
        Self(Some((end, std::thread::spawn(copy))))
    }
}

impl Drop for Cable {
    fn drop(&mut self) {
        let (end, thread) = self.0.take().unwrap();
        drop(end);
        thread.join().unwrap();
    }
}
