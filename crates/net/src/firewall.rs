//! Glac's rules on the machine itself.
//!
//! A table of its own translates addresses, and keeps guests from the machine's services. But an
//! accept there does not overrule a drop in another table, such as Docker's or a firewall's. So each
//! of their chains is given passes for the uplink, which a comment marks as this server's.
//!
//! A firewall that reloads takes all of this away, and it is then put back.

use std::os::fd::OwnedFd;
use std::time::Duration;

use anyhow::Context;
use rustix::net::netlink::{NETFILTER, SocketAddrNetlink};
use rustix::net::{AddressFamily, RecvFlags, SocketFlags, SocketType};
use serde_json::{Value, json};
use tokio::io::unix::AsyncFd;

use crate::forwarding::Forwarding;
use crate::uplink::Uplink;
use crate::{Settings, nft, rules};

/// The older iptables announces no changes.
const CHECK_EVERY: Duration = Duration::from_secs(30);

/// A firewall reloads in many steps.
const SETTLE: Duration = Duration::from_millis(200);

/// The hook of a chain that needs passes, and the directions that they are for.
const PASSES: [(&str, &[&str]); 2] =
    [("forward", &["iifname", "oifname"]), ("input", &["iifname"])];

#[derive(Debug)]
pub struct Firewall {
    tag: String,
    device: String,
    table: String,
}

impl Firewall {
    pub fn new(uplink: &Uplink, settings: &Settings) -> anyhow::Result<Self> {
        let table = table(uplink, settings, Forwarding::lock()?.once_closed()?);
        Ok(Self { tag: uplink.tag(), device: uplink.name(), table })
    }

    pub async fn start(self) -> anyhow::Result<()> {
        let changes = listen().context("watching the machine's firewall")?;
        nft::run(None, &self.table).await?;
        let mut refusals = self.reconcile(true).await?;
        refusals.iter().for_each(|refusal| tracing::warn!("{refusal}"));
        tokio::spawn(async move {
            loop {
                let _ = tokio::time::timeout(CHECK_EVERY, changed(&changes)).await;
                let now = self.reconcile(true).await.unwrap_or_else(|it| vec![format!("{it:#}")]);
                now.iter()
                    .filter(|it| !refusals.contains(it))
                    .for_each(|it| tracing::warn!("{it}"));
                refusals = now;
            }
        });
        Ok(())
    }

    pub async fn remove(self) -> anyhow::Result<()> {
        let refusals = self.reconcile(false).await?;
        anyhow::ensure!(refusals.is_empty(), "{}", refusals.join("\n"));
        nft::run(None, &format!("table inet {0}\ndelete table inet {0}\n", self.tag)).await
    }

    /// Adds what is missing, or removes the passes. It says which chains it could not change.
    async fn reconcile(&self, is_wanted: bool) -> anyhow::Result<Vec<String>> {
        let listing = nft::ask("nft", &["--json", "--terse", "list", "ruleset"]).await?;
        let listing: Value = serde_json::from_slice(&listing)?;
        let all = |kind| {
            listing["nftables"].as_array().into_iter().flatten().filter_map(move |it| it.get(kind))
        };
        if is_wanted && !all("rule").any(|rule| rule["table"] == self.tag) {
            nft::run(None, &self.table).await?;
        }

        let mut refusals = Vec::new();
        for chain in all("chain") {
            let Some(directions) = directions(chain) else { continue };
            let is_a_pass = |rule: &&Value| {
                let place = [&rule["family"], &rule["table"], &rule["chain"]];
                place == [&chain["family"], &chain["table"], &chain["name"]]
                    && rule["comment"] == self.tag
            };
            let wanted = if is_wanted { directions } else { &[] };
            let commands = self.changes(chain, all("rule").filter(is_a_pass).collect(), wanted);
            let script = json!({"nftables": commands}).to_string();
            if !commands.is_empty()
                && let Err(error) = nft::ask("nft", &["--json", &script]).await
            {
                let (table, name, device) = (&chain["table"], &chain["name"], &self.device);
                refusals.push(format!(
                    "the chain {name} of the table {table} may stop guests' traffic, so let \
                     {device} through it: {error:#}"
                ));
            }
        }
        for (tables, program) in [("ip", "iptables-legacy"), ("ip6", "ip6tables-legacy")] {
            // Asking the program would load its tables on a machine that has no use for them.
            let loaded = fs_err::read_to_string(format!("/proc/self/net/{tables}_tables_names"));
            if loaded.is_ok_and(|names| names.lines().any(|name| name == "filter"))
                && let Err(error) = self.reconcile_legacy(program, is_wanted).await
                && is_wanted
            {
                refusals.push(format!("let {} through iptables: {error:#}", self.device));
            }
        }
        Ok(refusals)
    }

    /// The commands that take a chain from the passes that it has to those that are wanted.
    fn changes(&self, chain: &Value, has: Vec<&Value>, wanted: &[&str]) -> Vec<Value> {
        let rule = |mut fields: Value| {
            for (key, from) in [("family", "family"), ("table", "table"), ("chain", "name")] {
                fields[key] = chain[from].clone();
            }
            json!({"rule": fields})
        };
        let tests = wanted.iter().map(|key| {
            json!({"match": {"op": "==", "left": {"meta": {"key": key}}, "right": self.device}})
        });
        if has.iter().rev().map(|rule| rule["expr"][0].clone()).eq(tests.clone()) {
            return Vec::new();
        }
        let pass = |test| json!({"expr": [test, {"accept": null}], "comment": self.tag});
        let old = has.iter().map(|old| json!({"delete": rule(json!({"handle": old["handle"]}))}));
        old.chain(tests.map(|test| json!({"insert": rule(pass(test))}))).collect()
    }

    async fn reconcile_legacy(&self, program: &str, is_wanted: bool) -> anyhow::Result<()> {
        for (chain, direction) in [("FORWARD", "-i"), ("FORWARD", "-o"), ("INPUT", "-i")] {
            let rule = [direction, &self.device, "-m", "comment", "--comment", &self.tag];
            let line = |verb| [&["-w", verb, chain], &rule[..], &["-j", "ACCEPT"]].concat();
            if nft::ask(program, &line("-C")).await.is_ok() != is_wanted {
                nft::ask(program, &line(if is_wanted { "-I" } else { "-D" })).await?;
            }
        }
        Ok(())
    }
}

/// `None` for a chain that needs no passes.
fn directions(chain: &Value) -> Option<&'static [&'static str]> {
    let is_a_filter = chain["type"] == "filter"
        && matches!(chain["family"].as_str()?, "ip" | "ip6" | "inet")
        && !chain["table"].as_str()?.starts_with("glac-")
        // Marking and counting come at other priorities, and a pass would skip them.
        && chain["prio"].as_i64()? > -100;
    let (_, directions) = PASSES.iter().find(|(hook, _)| chain["hook"] == *hook)?;
    is_a_filter.then_some(*directions)
}

/// Ports that Docker publishes are translated at priority -100, so the guard comes before that.
/// Guests take every link to carry 1,500 bytes, so they are told where the machine's carries less.
/// A guest whose packets left from the overlay's port would get what other hosts send there.
fn table(uplink: &Uplink, settings: &Settings, [ipv4, ipv6]: [Vec<String>; 2]) -> String {
    let apart = keep_apart("ipv4", &ipv4) + &keep_apart("ipv6", &ipv6);
    let (tag, device, [_, fabric]) = (uplink.tag(), uplink.name(), uplink.ipv4());
    let services = settings.openings.iter().filter(|opening| opening.port.is_some());
    let services: String = services.map(|it| rules::to(it.range, it.port) + " accept\n").collect();
    let reserve = |port| {
        format!(
            r#"chain reserve {{
                type filter hook postrouting priority srcnat + 1
                iifname "{device}" udp sport {port} drop
            }}"#
        )
    };
    let reserve = settings.overlay_port.map(reserve).unwrap_or_default();
    format!(
        r#"table inet {tag}
        delete table inet {tag}
        table inet {tag} {{
            chain guard {{
                type filter hook prerouting priority mangle
                iifname != "{device}" accept
                ct direction reply accept
                ct state related accept
                fib daddr type != {{ local, broadcast, anycast, multicast }} accept
                {services}
                {refuse}
            }}
            chain forward {{
                type filter hook forward priority mangle
                {apart}
                iifname != "{device}" oifname != "{device}" accept
                tcp flags syn tcp option maxseg size set rt mtu
            }}
            chain translate {{
                type nat hook postrouting priority srcnat
                ip saddr {fabric} masquerade
                iifname "{device}" ip6 saddr fc00::/7 masquerade
            }}
            {reserve}
        }}
        "#,
        refuse = rules::REFUSE,
    )
}

/// Forwarding is on for all devices or none. This keeps the machine from becoming a router between
/// those that it had before.
fn keep_apart(family: &str, devices: &[String]) -> String {
    // nft has no way to quote these.
    let names = devices.iter().filter(|name| !name.contains(['"', '\\', '*']));
    match Vec::from_iter(names.map(|name| format!("\"{name}\""))).join(", ") {
        names if names.is_empty() => names,
        names => {
            format!("meta nfproto {family} iifname {{ {names} }} oifname {{ {names} }} drop\n")
        }
    }
}

fn listen() -> std::io::Result<AsyncFd<OwnedFd>> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket =
        rustix::net::socket_with(AddressFamily::NETLINK, SocketType::RAW, flags, Some(NETFILTER))?;
    rustix::net::bind(&socket, &SocketAddrNetlink::new(0, 1 << (libc::NFNLGRP_NFTABLES - 1)))?;
    crate::sleep::register(socket)
}

async fn changed(changes: &AsyncFd<OwnedFd>) {
    let Ok(mut ready) = changes.readable().await else { return std::future::pending().await };
    tokio::time::sleep(SETTLE).await;
    ready.clear_ready();
    // That some were lost for lack of room is an error too, and makes no difference.
    while rustix::net::recv(changes, &mut [0; 1], RecvFlags::empty()).err()
        != Some(rustix::io::Errno::AGAIN)
    {}
}
