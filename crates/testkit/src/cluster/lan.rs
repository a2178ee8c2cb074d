//! The bridge that joins a cluster's machines, and the partitions on it.

use std::net::Ipv4Addr;

use crate::Namespace;
use crate::machine::Machine;

/// These are the bridge's own. The test's connections come from the first.
pub const USERS: Ipv4Addr = address(1);
pub const STORE: Ipv4Addr = address(2);
pub const PRIMARY: Ipv4Addr = address(3);
pub const REPLICA: Ipv4Addr = address(4);

/// The last byte of the first address of each kind of machine.
pub const CONTROLS: u8 = 16;
pub const HOSTS: u8 = 32;

pub const fn address(last: u8) -> Ipv4Addr {
    Ipv4Addr::new(198, 51, 100, last)
}

/// What a machine can be cut off from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    ControlPlanes,
    Store,
    Hosts,
    /// The test itself.
    Users,
}

impl Peer {
    /// All but the test, which can then still call the machine's own entry point.
    pub const CLUSTER: &[Self] = &[Self::ControlPlanes, Self::Store, Self::Hosts];
    pub const ALL: &[Self] = &[Self::ControlPlanes, Self::Store, Self::Hosts, Self::Users];

    /// As nftables takes them.
    fn addresses(self) -> String {
        match self {
            Self::ControlPlanes => format!("{}-{}", address(CONTROLS), address(HOSTS - 1)),
            Self::Store => STORE.to_string(),
            Self::Hosts => format!("{}-{}", address(HOSTS), address(254)),
            Self::Users => USERS.to_string(),
        }
    }
}

#[derive(Debug)]
pub struct Lan(pub Namespace);

impl Lan {
    /// It leads nowhere else.
    pub fn empty() -> Self {
        let namespace = Namespace::empty();
        // A bridge with no address of its own takes one from whichever ports it has just then.
        namespace.sh(&format!(
            "ip link add lan address 02:00:00:00:00:01 type bridge; ip link set lan up
            for own in {USERS} {STORE} {PRIMARY} {REPLICA}; do ip address add $own/24 dev lan; done"
        ));
        Self(namespace)
    }

    /// Gives the commands that the machine is to run.
    pub fn plug(&self, machine: &Machine, ip: Ipv4Addr) -> String {
        let (port, last, network) = (port(ip), ip.octets()[3], machine.network());
        // Each boot has the same link address, which its neighbours will have remembered.
        self.0.sh(&format!(
            "ip link add {port} type veth peer name eth0 address 02:00:00:00:00:{last:02x} \
                netns {network}
            ip link set {port} master lan up"
        ));
        format!(
            "ip address add {ip}/24 dev eth0; ip link set eth0 up; ip route add default via {USERS}"
        )
    }

    pub fn unplug(&self, ip: Ipv4Addr) {
        self.0.sh(&format!("ip link delete {}", port(ip)));
    }

    /// Silently drops all that passes between `ip` and these, and no longer anything else of its.
    pub fn partition(&self, ip: Ipv4Addr, peers: &[Peer]) {
        let table = format!("table bridge {}", port(ip));
        let rules = String::from_iter(peers.iter().map(|peer| peer.addresses()).map(|others| {
            format!("ip saddr {ip} ip daddr {others} drop; ip saddr {others} ip daddr {ip} drop; ")
        }));
        let chains = String::from_iter(["prerouting", "output"].map(|hook| {
            format!("chain at_{hook} {{ type filter hook {hook} priority 0; {rules}}}; ")
        }));
        self.0.sh(&format!("nft 'add {table}; delete {table}; {table} {{ {chains}}}'"));
    }
}

fn port(ip: Ipv4Addr) -> String {
    format!("port{}", ip.octets()[3])
}
