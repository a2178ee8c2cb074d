//! Works out everything about a new process beforehand, since the child itself may not allocate.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::path::Path;

use glac_protocol::message::{Fault, FaultKind, Program, Spawn};

use crate::accounts::{User, below_home};
use crate::fault::{Context, invalid};
use crate::machine::settings::Limits;

pub const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

const SHELL: &str = "/bin/sh";

/// What all of a sandbox's commands have in common.
#[derive(Default)]
pub struct Defaults {
    pub hostname: String,
    pub limits: Limits,
}

pub struct Plan {
    /// The files to try to run, in order.
    pub candidates: Vec<CString>,
    /// Whether they come from `PATH`.
    pub searched: bool,
    pub args: Vec<CString>,
    pub env: Vec<CString>,
    pub user: User,
    pub limits: Limits,
    pub terminal: bool,
    /// Entered as root, as in Docker.
    pub workdir: Option<CString>,
    /// Entered if the user can.
    pub home: Option<CString>,
    /// Entered last, as the user.
    pub cwd: Option<CString>,
}

impl Plan {
    pub fn new(call: &Spawn, user: User, defaults: &Defaults) -> Result<Self, Fault> {
        let mut env = BTreeMap::from([
            ("PATH", DEFAULT_PATH),
            ("HOME", &user.home),
            ("HOSTNAME", &defaults.hostname),
        ]);
        env.extend(call.tty.map(|_| ("TERM", "xterm-256color")));
        if call.is_login {
            env.extend(user.name.iter().flat_map(|name| [("USER", &**name), ("LOGNAME", name)]));
            env.insert("SHELL", shell_of(&user));
        }
        env.extend(call.env.iter().map(|(name, value)| (&**name, &**value)));

        let mut args = match &call.program {
            Program::Line(line) if call.is_login => vec![shell_of(&user), "-c", line],
            Program::Line(line) => vec![SHELL, "-c", line],
            Program::Argv(args) => args.iter().map(String::as_str).collect(),
            Program::UserShell => vec![shell_of(&user)],
            Program::Sftp => vec![glac_protocol::AGENT_PROGRAM, "sftp"],
        };
        let Some(&program) = args.first() else {
            return Err(invalid("the command is empty; name a program"));
        };
        let searched = !program.is_empty() && !program.contains('/');
        let candidates = if searched {
            let within =
                |dir: &str| [if dir.is_empty() { "." } else { dir }, "/", program].concat();
            env["PATH"].split(':').map(within).collect()
        } else {
            vec![program.to_owned()]
        };

        // The dash before its name is what makes a shell read the profile.
        let dashed = format!("-{}", program.rsplit('/').next().unwrap_or(program));
        if call.is_login && matches!(call.program, Program::UserShell) {
            args[0] = &dashed;
        }

        let needs_default = !call.cwd.as_ref().is_some_and(|cwd| cwd.starts_with('/'));
        let in_home = call.cwd.as_deref().and_then(below_home);
        let workdir = call
            .workdir
            .as_deref()
            .filter(|dir| needs_default && in_home.is_none() && !dir.is_empty());
        if let Some(dir) = workdir.filter(|dir| !Path::new(dir).is_dir()) {
            std::fs::create_dir_all(dir)
                .context(format_args!("cannot make the image's working folder {dir}"))
                .map_err(|fault| Fault { kind: FaultKind::BadCwd, ..fault })?;
        }
        let home = Some(&*user.home).filter(|_| needs_default && workdir.is_none());
        let cwd = in_home.or(call.cwd.as_deref()).filter(|dir| !dir.is_empty());
        let folder = |dir: Option<&str>| dir.map(|dir| c_string(dir, "the folder")).transpose();

        Ok(Self {
            args: args.iter().map(|&arg| c_string(arg, "the command")).collect::<Result<_, _>>()?,
            env: env.into_iter().map(variable).collect::<Result<_, _>>()?,
            candidates: candidates.into_iter().flat_map(CString::new).collect(),
            searched,
            limits: defaults.limits.clone(),
            terminal: call.tty.is_some(),
            workdir: folder(workdir)?,
            home: folder(home)?,
            cwd: folder(cwd)?,
            user,
        })
    }
}

/// Service accounts name a shell that only turns people away, and small images one that is absent.
fn shell_of(user: &User) -> &str {
    let usable = |shell: &&str| {
        !shell.ends_with("/nologin") && !shell.ends_with("/false") && Path::new(shell).is_file()
    };
    user.shell.as_deref().filter(usable).unwrap_or(SHELL)
}

fn variable((name, value): (&str, &str)) -> Result<CString, Fault> {
    if name.is_empty() || name.contains('=') {
        return Err(invalid(format_args!("{name:?} cannot be the name of a variable")));
    }
    CString::new([name, "=", value].concat())
        .map_err(|_| invalid(format_args!("the variable {name:?} contains a NUL byte")))
}

fn c_string(text: &str, what: &str) -> Result<CString, Fault> {
    CString::new(text).map_err(|_| invalid(format_args!("{what} contains a NUL byte")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::accounts::Accounts;

    fn plan(args: &[&str], env: &[(&str, &str)]) -> Result<Plan, Fault> {
        let call = Spawn {
            program: Program::Argv(args.iter().map(|&arg| arg.into()).collect()),
            env: env.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
            ..Spawn::default()
        };
        let defaults = Defaults { hostname: "web".into(), ..Defaults::default() };
        Plan::new(&call, Accounts::default().user(None)?, &defaults)
    }

    #[test]
    fn a_bare_name_is_looked_up_on_the_commands_own_path() {
        let path = [("PATH", "/opt/x/bin::/bin")];
        let candidates = [c"/opt/x/bin/tool", c"./tool", c"/bin/tool"];
        assert_eq!(plan(&["tool"], &path).unwrap().candidates, candidates.map(CString::from));
        assert_eq!(plan(&["sub/tool"], &path).unwrap().candidates, [c"sub/tool".to_owned()]);
    }

    #[test]
    fn defaults_fill_only_the_gaps_in_the_environment() {
        let env = [c"HOME=/root", c"HOSTNAME=web", c"PATH=/x"];
        assert_eq!(plan(&["a"], &[("PATH", "/x")]).unwrap().env, env.map(CString::from));
    }

    #[test]
    fn what_the_kernel_cannot_be_given_is_refused() {
        for plan in [
            plan(&[], &[]),
            plan(&["a\0"], &[]),
            plan(&["a"], &[("A=B", "")]),
            plan(&["a"], &[("A", "\0")]),
        ] {
            assert_eq!(plan.err().unwrap().kind, FaultKind::Invalid);
        }
    }
}
