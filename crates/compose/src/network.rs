//! A service's ports, and the other services that it needs.

use std::net::IpAddr;

use glac_types::AppSettings;

use crate::node::{Keys, Node, Report};

const ONE_NETWORK: &str = "is ignored: all of the project's cubes are on one network";

/// An item of `ports` or `expose`. Of a range, its first port.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Port {
    target: u16,
    is_range: bool,
    is_tcp: bool,
    /// Published on every address of the host. What is kept to one address was not meant for anyone.
    is_public: bool,
}

/// A service that must be ready first.
#[derive(Debug)]
pub(crate) struct Dependency<'a> {
    pub service: String,
    pub is_required: bool,
    pub node: Node<'a>,
}

pub(crate) fn ports(service: &mut Keys, settings: &mut AppSettings) {
    let mut read = |key| {
        Vec::from_iter(service.items(key).into_iter().filter_map(|it| Some((port(&it)?, it))))
    };
    let (published, exposed) = (read("ports"), read("expose"));
    let all = || published.iter().chain(&exposed);
    let public = published.iter().map(|(port, _)| port).find(|it| it.is_tcp && it.is_public);
    let first = all().map(|(port, _)| port).find(|it| it.is_tcp);
    (settings.port, settings.public) = (public.or(first).map(|it| it.target), public.is_some());

    for (_, node) in all().filter(|(port, _)| !port.is_tcp) {
        let tell = if first.is_some() { Report::warn } else { Report::refuse };
        tell(node.report, &node.path, "only TCP reaches a cube");
    }
    for (port @ Port { target, .. }, node) in published.iter().filter(|(port, _)| port.is_tcp) {
        node.warn(match public {
            _ if !port.is_public => format!(
                "is for one address of the host, so port {target} is open only on the project network"
            ),
            Some(public) if public.target != *target => {
                format!("a cube has one URL, so port {target} is open only on the project network")
            }
            _ if port.is_range => {
                format!("the cube's URL takes the place of the host's ports, and leads to {target} alone")
            }
            _ => "the cube's URL, which speaks HTTP, takes the place of the host's port".into(),
        });
    }
}

fn port(node: &Node) -> Option<Port> {
    if !node.value.is_object() {
        return node.expect(short_port(&node.text()?), "[[ADDRESS:]HOST_PORT:]PORT[/PROTOCOL]");
    }
    let mut keys = node.keys();
    let [target, address, protocol, ..] =
        ["target", "host_ip", "protocol", "published", "mode", "name", "app_protocol"]
            .map(|key| keys.text(key).unwrap_or_default());
    keys.finish("");
    let what = "given a port as `target`, and any `host_ip` and `protocol` as Compose spells them";
    node.expect(port_of(&address, &target, &protocol), what)
}

fn short_port(text: &str) -> Option<Port> {
    let (text, protocol) = text.split_once('/').unwrap_or((text, ""));
    let mut parts = text.rsplitn(3, ':');
    let [target, published, address] = [(); 3].map(|()| parts.next().unwrap_or_default());
    // Else `127.0.0.1:80` would be taken for a public port.
    if !published.is_empty() {
        range(published)?;
    }
    port_of(address, target, protocol)
}

fn port_of(address: &str, target: &str, protocol: &str) -> Option<Port> {
    let (target, last) = range(target).filter(|(first, _)| *first > 0)?;
    let is_tcp = match protocol.to_ascii_lowercase().as_str() {
        "" | "tcp" => true,
        "udp" | "sctp" => false,
        _ => return None,
    };
    let address = address.trim_matches(['[', ']']);
    let is_public = address.is_empty() || address.parse::<IpAddr>().ok()?.is_unspecified();
    Some(Port { target, is_range: last > target, is_tcp, is_public })
}

fn range(text: &str) -> Option<(u16, u16)> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some((first.parse().ok()?, last.parse().ok()?)).filter(|(first, last)| first <= last)
}

pub(crate) fn dependencies<'a>(service: &mut Keys<'a>) -> Vec<Dependency<'a>> {
    let listed = |node: Node<'a>| {
        let text = node.text()?;
        let (service, alias) = text.split_once(':').unwrap_or((&text, &text));
        if alias != service {
            node.refuse("an alias is not supported: a cube is found only by its service's name");
        }
        Some(Dependency { service: service.into(), is_required: true, node })
    };
    let mut all = Vec::from_iter(service.items("links").into_iter().filter_map(listed));
    match service.take("depends_on") {
        Some(node) if node.value.is_array() => {
            all.extend(node.items().into_iter().filter_map(listed))
        }
        node => all.extend(node.iter().flat_map(Node::entries).map(conditional)),
    }
    all
}

fn conditional<'a>((service, node): (&str, Node<'a>)) -> Dependency<'a> {
    let mut keys = node.keys();
    if let Some(condition) = keys.take("condition") {
        match condition.text().as_deref() {
            None | Some("service_started" | "service_healthy") => {}
            Some("service_completed_successfully") => condition.refuse(
                "is not supported: a service that exits is started again; run the job at the start \
                 of this service's `command`",
            ),
            Some(_) => condition.refuse("must be service_started or service_healthy"),
        }
    }
    if let Some(restart) = keys.take("restart").filter(Node::is_true) {
        restart.warn("is ignored: a service that has not changed is left alone");
    }
    let is_required = keys.take("required").is_none_or(|it| it.is_true());
    keys.finish("");
    Dependency { service: service.into(), is_required, node }
}

/// The `networks` of a service, or of the project.
pub(crate) fn networks(parent: &mut Keys) {
    let Some(node) = parent.take("networks") else { return };
    let names = if node.value.is_array() {
        node.texts()
    } else {
        let name = |(name, network): (&str, Node)| {
            let mut keys = network.keys();
            keys.take("name");
            keys.finish(
                "attachable driver driver_opts enable_ipv4 enable_ipv6 external gw_priority \
                 interface_name ipam labels mac_address priority",
            );
            name.into()
        };
        node.entries().into_iter().map(name).collect()
    };
    if names.iter().any(|name| name != "default") {
        node.warn(ONE_NETWORK);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::property_config())]

        #[test]
        fn a_port_on_loopback_is_never_public(
            text in r"(127\.0\.0\.[0-9]|\[::1\]|::1|localhost):([1-9]{0,4}:)?[1-9]{1,4}(/tcp)?",
        ) {
            prop_assert!(short_port(&text).is_none_or(|port| !port.is_public));
        }
    }
}
