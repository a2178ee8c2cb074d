//! Users and groups, from the image's `/etc/passwd` and `/etc/group`.
//!
//! A static binary cannot use NSS, so the files are parsed here. They are read for each call, since
//! any command may change them.
//!
//! ```text
//! name:password:uid:gid:comment:home:shell      name:password:gid:member,member
//! ```

use glac_protocol::message::{Fault, FaultKind};

use crate::fault::fault;
use crate::machine::etc;

/// Longer names are taken for damage. This bounds the size of a file's description.
const MAX_NAME: usize = 256;

/// Whose rights a command or a file call has.
#[derive(Debug, Clone, PartialEq)]
pub struct User {
    /// Absent if it has no entry.
    pub name: Option<String>,
    pub uid: u32,
    pub gid: u32,
    /// All its groups, `gid` first.
    pub groups: Vec<u32>,
    pub home: String,
    pub shell: Option<String>,
}

#[derive(Default)]
pub struct Accounts {
    passwd: String,
    group: String,
}

struct Login<'a> {
    name: &'a str,
    uid: u32,
    gid: u32,
    home: &'a str,
    shell: &'a str,
}

struct Group<'a> {
    name: &'a str,
    gid: u32,
    members: &'a str,
}

impl Accounts {
    pub fn load() -> Self {
        let text = |path: &str| String::from_utf8_lossy(&etc::read(path)).into_owned();
        Self { passwd: text("/etc/passwd"), group: text("/etc/group") }
    }

    /// Resolves `name`, `uid`, `name:group` or `uid:gid` as Docker does: numbers need no entry, and
    /// naming a group leaves out the user's others.
    pub fn user(&self, spec: Option<&str>) -> Result<User, Fault> {
        let spec = spec.unwrap_or_default();
        let (user, group) = spec.split_once(':').unwrap_or((spec, ""));
        let number = if user.is_empty() { Some(0) } else { id(user) };
        let login =
            self.logins().find(|login| number.map_or(login.name == user, |n| login.uid == n));
        let uid = (login.as_ref().map(|login| login.uid).or(number))
            .or((user == "root").then_some(0))
            .ok_or_else(|| unknown("user", user, "/etc/passwd"))?;

        let mut groups = vec![match group {
            "" => login.as_ref().map_or(0, |login| login.gid),
            name => self.gid(name).ok_or_else(|| unknown("group", name, "/etc/group"))?,
        }];
        if let (Some(login), "") = (&login, group) {
            let gid = groups[0];
            let joined = self.groups().filter(|g| g.members.split(',').any(|m| m == login.name));
            groups.extend(joined.map(|group| group.gid).filter(|&other| other != gid));
        }

        let given = |field: &str| (!field.is_empty()).then(|| field.to_owned());
        let home = login.as_ref().and_then(|login| given(login.home));
        Ok(User {
            name: login.as_ref().map(|login| login.name.to_owned()),
            uid,
            gid: groups[0],
            groups,
            home: home.unwrap_or_else(|| if uid == 0 { "/root" } else { "/" }.to_owned()),
            shell: login.and_then(|login| given(login.shell)),
        })
    }

    pub fn user_name(&self, uid: u32) -> String {
        let login = self.logins().find(|login| login.uid == uid);
        login.map_or_else(|| uid.to_string(), |login| login.name.to_owned())
    }

    pub fn group_name(&self, gid: u32) -> String {
        let group = self.groups().find(|group| group.gid == gid);
        group.map_or_else(|| gid.to_string(), |group| group.name.to_owned())
    }

    fn gid(&self, name: &str) -> Option<u32> {
        id(name)
            .or_else(|| self.groups().find(|group| group.name == name).map(|group| group.gid))
            .or((name == "root").then_some(0))
    }

    fn logins(&self) -> impl Iterator<Item = Login<'_>> {
        records(&self.passwd).filter_map(|[name, _, uid, gid, _, home, shell]| {
            Some(Login { name, uid: id(uid)?, gid: id(gid)?, home, shell })
        })
    }

    fn groups(&self) -> impl Iterator<Item = Group<'_>> {
        records(&self.group)
            .filter_map(|[name, _, gid, members]| Some(Group { name, gid: id(gid)?, members }))
    }
}

/// What follows the `~` of a path that starts at a user's home.
pub fn below_home(path: &str) -> Option<&str> {
    path.strip_prefix("~/").map(|rest| rest.trim_start_matches('/')).or((path == "~").then_some(""))
}

/// The first `N` fields of each line. Missing ones are empty.
fn records<const N: usize>(text: &str) -> impl Iterator<Item = [&str; N]> {
    text.lines().map(str::trim).filter(|line| !line.starts_with('#')).filter_map(|line| {
        let mut fields = line.split(':');
        let record: [&str; N] = std::array::from_fn(|_| fields.next().unwrap_or_default());
        (1..=MAX_NAME).contains(&record[0].len()).then_some(record)
    })
}

/// To the kernel the largest id means "no change", which would leave the caller root.
fn id(text: &str) -> Option<u32> {
    text.parse().ok().filter(|&id| id != u32::MAX)
}

fn unknown(what: &str, name: &str, file: &str) -> Fault {
    let message = format!("there is no {what} {name:?} in {file}; add it, or give a numeric id");
    fault(FaultKind::BadUser, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accounts() -> Accounts {
        Accounts {
            passwd:
                "# comment\nbroken\nroot:x:0:0::/root:/bin/bash\nann:x:1000:100:Ann:/home/ann:\n"
                    .into(),
            group: "root:x:0:\nstaff:x:50:bob,ann\nusers:x:100:ann\nanna:x:7:anna\n".into(),
        }
    }

    fn ids(accounts: &Accounts, spec: &str) -> (u32, Vec<u32>, String) {
        let user = accounts.user(Some(spec)).unwrap();
        assert_eq!(user.gid, user.groups[0]);
        (user.uid, user.groups, user.home)
    }

    #[test]
    fn a_name_or_its_number_brings_home_and_groups() {
        for spec in ["ann", "1000", "ann:"] {
            assert_eq!(ids(&accounts(), spec), (1000, vec![100, 50], "/home/ann".into()));
        }
    }

    #[test]
    fn naming_a_group_leaves_out_the_others() {
        assert_eq!(ids(&accounts(), "ann:staff").1, [50]);
    }

    #[test]
    fn numbers_need_no_entry() {
        assert_eq!(ids(&accounts(), "1234"), (1234, vec![0], "/".into()));
        assert_eq!(ids(&accounts(), "1234:51"), (1234, vec![51], "/".into()));
    }

    #[test]
    fn root_exists_in_an_image_without_accounts() {
        for spec in ["", "root", "root:root", "0"] {
            assert_eq!(ids(&Accounts::default(), spec), (0, vec![0], "/root".into()));
        }
    }

    #[test]
    fn unknown_names_and_the_reserved_id_are_refused() {
        for spec in ["bob", "ann:wheel", "broken", "4294967295", "0:4294967295", "-1"] {
            assert_eq!(accounts().user(Some(spec)).unwrap_err().kind, FaultKind::BadUser, "{spec}");
        }
    }

    #[test]
    fn an_id_without_a_name_is_shown_as_a_number() {
        let accounts = accounts();
        assert_eq!([accounts.user_name(1000), accounts.user_name(5)], ["ann", "5"]);
        assert_eq!([accounts.group_name(50), accounts.group_name(5)], ["staff", "5"]);
    }
}
