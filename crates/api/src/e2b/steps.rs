//! Turning the steps of one of E2B's builds into Glac's.

use std::collections::BTreeMap;

use glac_types::{
    BuildStage, CommandLine, CopyStep, MAX_JSON_BYTES, MAX_STEPS, Ready, SCRATCH, Step,
};
use serde::Deserialize;

use super::note::Account;
use super::{Answer, Refusal};

const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const READY_WITHIN_MS: u64 = 600_000;

/// Gives an image the account that E2B's programs count on.
const PROVISION: &str = "\
    [ -x /bin/bash ] || { echo 'E2B runs commands with /bin/bash, which this image lacks'; exit 1; }
    id user >/dev/null 2>&1 || useradd -m -s /bin/bash user || adduser -D -s /bin/bash user
    mkdir -p /etc/sudoers.d; echo 'user ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/user";

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Instruction {
    #[serde(rename = "type")]
    kind: String,
    args: Vec<String>,
    files_hash: String,
    pub force: Option<bool>,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    pub stages: Vec<BuildStage>,
    /// As of the last step.
    pub account: Account,
    env: BTreeMap<String, String>,
    env_bytes: usize,
}

impl Plan {
    /// `env` is that of the image, as far as it is known.
    pub fn new(account: Option<Account>, mut env: BTreeMap<String, String>) -> Self {
        env.entry("PATH".into()).or_insert(USUAL_PATH.into());
        let mut plan =
            Self { account: account.clone().unwrap_or_default(), env, ..Self::default() };
        if account.is_none() {
            plan.run("root", &["/bin/sh", "-ec", PROVISION], "Adding the account `user`".into());
        }
        let (user, workdir) = (plan.account.name.clone(), plan.workdir());
        plan.steps.push(Step { user: Some(user), ..Step::default() });
        plan.steps.push(Step { workdir: Some(workdir), ..Step::default() });
        plan
    }

    /// `upload` gives the digest of the archive with a hash.
    pub fn add(&mut self, it: &Instruction, upload: impl Fn(&str) -> Option<String>) -> Answer<()> {
        let (user, args) =
            (self.account.name.clone(), Vec::from_iter(it.args.iter().map(String::as_str)));
        let title = format!("{} {:.200}", it.kind, args.first().unwrap_or(&""));
        let titled = Step { title: Some(title.clone()), ..Step::default() };
        let first_new = self.steps.len();
        match (it.kind.as_str(), &args[..]) {
            ("RUN", [line, rest @ ..]) => {
                self.run(rest.first().unwrap_or(&&*user), &["/bin/bash", "-c", line], title)
            }
            ("USER", [name, ..]) => {
                let make =
                    r#"id "$0" >/dev/null 2>&1 || useradd -m -s /bin/bash "$0" || adduser -D "$0""#;
                if name.starts_with(|c: char| c.is_ascii_lowercase())
                    && !["root", "user"].contains(name)
                    && !name.contains(':')
                {
                    self.run("root", &["/bin/sh", "-c", make, name], title);
                }
                self.account.name = (*name).into();
                self.steps.push(Step { user: Some((*name).into()), ..titled });
            }
            ("WORKDIR", [path]) => {
                let path = if path.starts_with('/') {
                    (*path).into()
                } else {
                    format!("{}/{path}", self.workdir())
                };
                let make = r#"[ -d "$0" ] || { mkdir -p "$0" && chown "$1" "$0"; }"#;
                self.run("root", &["/bin/sh", "-c", make, &path, &user], title);
                self.account.workdir = Some(path.clone());
                self.steps.push(Step { workdir: Some(path), ..titled });
            }
            ("ENV" | "ARG", pairs) if pairs.len().is_multiple_of(2) => {
                let mut env = BTreeMap::new();
                for pair in pairs.chunks(2) {
                    let value = self.expand(pair[1]);
                    self.env_bytes += value.len();
                    if self.env_bytes > MAX_JSON_BYTES {
                        return Err(Refusal::invalid("the steps' variables come to over 4 MiB"));
                    }
                    env.insert(pair[0].to_owned(), value);
                }
                self.env.extend(env.clone());
                self.steps.push(Step { env: Some(env), ..titled });
            }
            ("COPY", [from, to, rest @ ..]) => {
                let lost = || {
                    Refusal::invalid(format!(
                        "the files of {from:.80?} have not been uploaded; build again"
                    ))
                };
                // The archive has paths as they are in the context, so it is copied from as that would be.
                let (name, upload) = (
                    format!("files-{}", self.stages.len()),
                    Some(upload(&it.files_hash).ok_or_else(lost)?),
                );
                let unpack =
                    Some(CopyStep { upload, to: "/context/".into(), ..CopyStep::default() });
                let steps = vec![Step { copy: unpack, ..titled.clone() }];
                self.stages.push(BuildStage { name: name.clone(), image: SCRATCH.into(), steps });

                let given = |at: usize| rest.get(at).copied().filter(|it| !it.is_empty());
                let mode = given(1).map(str::parse).transpose().map_err(Refusal::invalid)?;
                let slash =
                    if from.contains(['*', '?', '[']) && !to.ends_with('/') { "/" } else { "" };
                let (paths, owner) =
                    (vec![format!("/context/{from}")], Some(given(0).unwrap_or(&user).into()));
                let copy = CopyStep {
                    from: Some(name),
                    paths,
                    to: format!("{to}{slash}"),
                    owner,
                    mode,
                    ..CopyStep::default()
                };
                self.steps.push(Step { copy: Some(copy), ..titled });
            }
            (kind, _) => {
                return Err(Refusal::unsupported(format!(
                    "step {kind:.80} with {} arguments",
                    args.len()
                )));
            }
        }
        // Later steps repeat the account and the folder, so a small recipe could fill the memory before
        // the whole template is checked.
        if self.steps.len() > MAX_STEPS {
            let why =
                format!("the build comes to over {MAX_STEPS} steps; join some of its commands");
            return Err(Refusal::invalid(why));
        }
        Ok(self.steps[first_new..].iter().try_for_each(Step::check)?)
    }

    /// Makes this the image's command, and says when it is ready. To E2B one that has succeeded is no failure.
    pub fn start(&mut self, line: &str, ready: Option<&str>) -> Option<Ready> {
        let words = ["/bin/bash", "-c", r#"/bin/bash -c "$0" && exec sleep infinity"#, line];
        self.steps.push(Step { entrypoint: Some(Vec::new()), ..Step::default() });
        self.steps.push(Step { cmd: Some(words.map(Into::into).into()), ..Step::default() });
        let (line, port) = (ready?, ready.and_then(awaited_port));
        let command = port
            .is_none()
            .then(|| CommandLine::Argv(["/bin/bash", "-c", line].map(Into::into).into()));
        Some(Ready { port, command, path: None, timeout_ms: Some(READY_WITHIN_MS) })
    }

    fn run(&mut self, user: &str, words: &[&str], title: String) {
        let switch = |name: &str| Step { user: Some(name.into()), ..Step::default() };
        let run = Some(CommandLine::Argv(words.iter().map(|it| (*it).into()).collect()));
        self.steps.extend([
            switch(user),
            Step { run, title: Some(title), ..Step::default() },
            switch(&self.account.name),
        ]);
    }

    fn workdir(&self) -> String {
        self.account.workdir.clone().unwrap_or_else(|| "/home/user".into())
    }

    /// Puts in the values of `$NAME` and `${NAME}`. One that is not known is left as it is.
    fn expand(&self, text: &str) -> String {
        let mut pieces = text.split('$');
        let first = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(first, |expanded, piece| {
            let length =
                piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(piece.len());
            let (name, rest) = piece
                .strip_prefix('{')
                .and_then(|it| it.split_once('}'))
                .unwrap_or(piece.split_at(length));
            // Longer than any variable may be, so that values which double at each step stop there.
            match self.env.get(name).filter(|_| expanded.len() < 1 << 18) {
                Some(value) => expanded + value + rest,
                None => expanded + "$" + piece,
            }
        })
    }
}

/// The SDKs wait for a port with `ss`, which few images have.
fn awaited_port(line: &str) -> Option<u16> {
    let newer = || line.strip_prefix(r#"[ -n "$(ss -Htuln sport = :"#)?.strip_suffix(r#")" ]"#);
    line.strip_prefix("ss -tuln | grep :").or_else(newer)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn planned(instructions: &[(&str, &[&str])]) -> Answer<Plan> {
        let mut plan = Plan::new(Some(Account::default()), BTreeMap::new());
        for (kind, args) in instructions {
            let args = args.iter().map(|it| (*it).into()).collect();
            plan.add(&Instruction { kind: (*kind).into(), args, ..Default::default() }, |_| None)?;
        }
        Ok(plan)
    }

    #[test]
    fn variables_and_folders_build_on_earlier_ones() {
        let plan = planned(&[
            ("ENV", &["TOOLS", "/opt/é"]),
            ("ENV", &["PATH", "${TOOLS}/bin:$PATH", "PRICE", "$5 ${UNSET} $"]),
            ("WORKDIR", &["app"]),
            ("WORKDIR", &["src"]),
        ]);
        let Plan { env, account, .. } = plan.unwrap();
        assert_eq!(env["PATH"], format!("/opt/é/bin:{USUAL_PATH}"));
        assert_eq!(env["PRICE"], "$5 ${UNSET} $");
        assert_eq!(account.workdir.unwrap(), "/home/user/app/src");
    }

    #[test]
    fn a_recipe_is_refused_before_it_has_grown() {
        let long = "a".repeat(5000);
        assert!(planned(&[("USER", &[&long])]).unwrap_err().message.contains("`user`"));
        assert!(planned(&[("WORKDIR", &[&long])]).unwrap_err().message.contains("`workdir`"));
        let many = vec![("RUN", &["true"][..]); MAX_STEPS];
        assert!(planned(&many).unwrap_err().message.contains("steps"));
    }

    #[test]
    fn what_cannot_be_built_is_refused_by_name() {
        for (instruction, name) in
            [(("EXPOSE", &["80"][..]), "EXPOSE"), (("COPY", &["src", "/"]), "src")]
        {
            assert!(planned(&[instruction]).unwrap_err().message.contains(name));
        }
    }
}
