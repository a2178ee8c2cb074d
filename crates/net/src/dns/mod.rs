//! The guests' resolver. It knows the members of a project's network, asks the machine's own
//! resolvers about the rest, and tells a place's rules the addresses before it tells the guest.

mod listen;
mod upstream;

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use hickory_proto::op::{Message, OpCode, Query, ResponseCode};
use hickory_proto::rr::{Name, RData, Record, RecordType};

pub use self::listen::start;
pub use self::upstream::Upstream;
use self::upstream::{addresses, sightings};
use crate::policy::{Forward, Member, Sighting, Verdict};
use crate::{Network, Place};

/// A name may go to another member at any time.
const MEMBER_TTL: u32 = 1;

/// Looks up the names that a place is denied, whose addresses may have changed.
pub async fn refresh(network: &Network, place: &Arc<Place>) {
    let guard = place.guard();
    note(place, network.fabric.upstream.sight(guard.policy.watched()).await).await;
}

pub async fn look_up(network: &Network, place: &Arc<Place>, name: &str) -> Vec<IpAddr> {
    let Ok(mut name) = Name::from_ascii(name) else { return Vec::new() };
    name.set_fqdn(true);
    let [ipv4, ipv6] = [RecordType::A, RecordType::AAAA].map(|it| Query::query(name.clone(), it));
    let (ipv4, ipv6) = tokio::join!(resolve(network, place, ipv4), resolve(network, place, ipv6));
    addresses(&ipv4).chain(addresses(&ipv6)).collect()
}

/// The answer to one question, without its id.
async fn resolve(network: &Network, place: &Arc<Place>, query: Query) -> Message {
    let (name, guard, upstream) = (plain(&query.name), place.guard(), &network.fabric.upstream);
    let short = name.strip_suffix(".internal").unwrap_or(&name);
    if !short.contains('.')
        && let Some(member) = &guard.policy.member
        // Compose's services may have underscores, which a name cannot.
        && let Some(address) = find(network, place, member, &short.replace('_', "-"))
    {
        return member_at(query, address);
    }
    match guard.policy.judge(&name) {
        Verdict::Answer => {}
        Verdict::Withhold => return bare(ResponseCode::NXDomain),
        Verdict::Block => {
            note(place, upstream.sight([name.as_str()]).await).await;
            return bare(ResponseCode::NXDomain);
        }
    }
    let Some(answer) = upstream.ask(query).await else { return bare(ResponseCode::ServFail) };
    let sightings = sightings(&name, &answer);
    let is_an_alias_of_a_denied_name = sightings.iter().any(|(name, _)| guard.policy.denies(name));
    note(place, sightings).await;
    if is_an_alias_of_a_denied_name { bare(ResponseCode::NXDomain) } else { answer }
}

/// The address at which `place`, which is `member`, finds the member with this name or id.
fn find(network: &Network, place: &Place, member: &Member, name: &str) -> Option<Ipv4Addr> {
    let Some(found) = network.member(&member.project, name) else {
        return network.roll.lock().find(&member.project, name);
    };
    // The kernel cannot turn an instance's connection back to that instance.
    let policy = found.policy();
    let is_its_own = matches!(policy.forward, Some(Forward::To(_)))
        && policy.member.as_ref().is_some_and(|it| it.cube == member.cube);
    Some(if is_its_own { place } else { &found }.addresses().ipv4)
}

async fn note(place: &Arc<Place>, mut sightings: Vec<Sighting>) {
    let guard = place.guard();
    sightings.retain(|sighting| guard.is_news(sighting));
    if !sightings.is_empty()
        && let Err(error) = place.learn(sightings).await
    {
        tracing::warn!(sandbox = %place.id(), "noting a name's addresses: {error:#}");
    }
}

fn member_at(query: Query, address: Ipv4Addr) -> Message {
    let mut answer = bare(ResponseCode::NoError);
    if query.query_type == RecordType::A {
        answer.add_answer(Record::from_rdata(query.name, MEMBER_TTL, RData::A(address.into())));
    }
    answer
}

fn bare(code: ResponseCode) -> Message {
    Message::error_msg(0, OpCode::Query, code)
}

/// As rules spell it. A dot within a label is escaped, and then spelled so that it is no dot.
fn plain(name: &Name) -> String {
    let text = name.to_lowercase().to_ascii().replace("\\.", "\\046");
    text.strip_suffix('.').unwrap_or(&text).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dot_inside_a_label_does_not_make_a_subdomain() {
        let name = |labels: &[&str]| Name::from_labels(labels.iter().map(|it| it.as_bytes()));
        assert_eq!(plain(&name(&["WWW", "Good", "test"]).unwrap()), "www.good.test");
        assert!(!plain(&name(&["secret.good", "test"]).unwrap()).ends_with(".good.test"));
    }
}
