//! The flags for a sandbox's ports and egress.

use glac_types::{EgressRule, Sandbox};

use super::Draft;

/// Each adds to its list.
#[derive(Debug, clap::Args)]
pub(super) struct NetworkFlags {
    /// Open a port to anyone
    #[arg(long, alias = "public-ports", value_name = "PORT", value_delimiter = ',')]
    public_port: Vec<u16>,
    #[command(flatten)]
    egress: EgressFlags,
}

#[derive(Debug, clap::Args)]
pub(super) struct EgressFlags {
    /// What becomes of connections that no rule names [default: allow]
    #[arg(long, alias = "egress", value_parser = ["allow", "deny"])]
    egress_default: Option<String>,
    /// Allow an address, a CIDR range, a domain or *.domain, with an optional :PORT
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    egress_allow: Vec<EgressRule>,
    /// Deny one, whatever else allows it
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    egress_deny: Vec<EgressRule>,
}

#[derive(Debug, clap::Args)]
pub(super) struct UnsetNetworkFlags {
    /// Make a port private again
    #[arg(long, value_name = "PORT", value_delimiter = ',')]
    unset_public_port: Vec<u16>,
    /// Remove an allowing or a denying rule
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    unset_egress: Vec<EgressRule>,
}

impl NetworkFlags {
    pub(super) fn write(self, draft: &mut Draft) {
        draft.add("public_ports", &self.public_port);
        self.egress.write(draft);
    }
}

impl EgressFlags {
    pub(super) fn write(self, draft: &mut Draft) {
        draft.set("egress.default", self.egress_default);
        draft.add("egress.allow", &self.egress_allow);
        draft.add("egress.deny", &self.egress_deny);
    }
}

impl UnsetNetworkFlags {
    /// Begins each field that a flag changes as it is now, less what is to be removed.
    pub(super) fn write(self, draft: &mut Draft, current: &Sandbox, set: &NetworkFlags) {
        if !(self.unset_public_port.is_empty() && set.public_port.is_empty()) {
            draft
                .set("public_ports", (!draft.has("public_ports")).then_some(&current.public_ports));
            draft.remove("public_ports", &self.unset_public_port);
        }
        let set = &set.egress;
        let rules = [&self.unset_egress, &set.egress_allow, &set.egress_deny];
        if set.egress_default.is_some() || rules.iter().any(|rules| !rules.is_empty()) {
            draft.set("egress", (!draft.has("egress")).then_some(&current.egress));
            draft.remove("egress.allow", &self.unset_egress);
            draft.remove("egress.deny", &self.unset_egress);
        }
    }
}
