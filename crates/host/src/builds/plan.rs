//! What a blueprint comes to: the tasks that change a disk, and the image at their end.

use std::collections::{BTreeMap, HashMap};
use std::path::{Component, Path, PathBuf};

use glac_image::ImageConfig;
use glac_types::{CommandLine, CopyStep, Mode, Step};
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::{Blueprint, Section};
use crate::images::RootImage;

/// Each task has a copy of its folder and user. No guest takes one this long.
const LONGEST_SETTING: usize = 4096;
const LONGEST_TITLE: usize = 200;

pub struct Plan {
    /// One for each section.
    pub chains: Vec<Chain>,
    pub image: RootImage,
}

pub struct Chain {
    pub base: RootImage,
    pub links: Vec<Link>,
    /// Each setting of a variable, in order. A copy in every task would be quadratic.
    variables: Vec<(String, String)>,
}

pub struct Link {
    pub title: String,
    pub task: Task,
    /// The name of the disk that it leaves: a hash of its task and of the disk before.
    pub disk: String,
    /// How many of its chain's variables come before it.
    variables: usize,
}

#[derive(Serialize)]
pub enum Task {
    Run {
        command: CommandLine,
        args: BTreeMap<String, String>,
        workdir: String,
        user: Option<String>,
    },
    Unpack {
        source: Source,
        to: String,
        owner: Option<String>,
        mode: Option<Mode>,
    },
}

#[derive(Serialize)]
pub enum Source {
    Nothing,
    Content(String),
    Upload(String),
    Disk { name: String, paths: Vec<String> },
}

impl Plan {
    pub fn of(Blueprint { project, limits, policy, salt, sections }: &Blueprint) -> Self {
        let (mut chains, mut stages, mut config) =
            (Vec::new(), HashMap::new(), ImageConfig::default());
        for Section { name, base, steps } in sections {
            config = base.config.clone();
            let variables = Vec::from_iter(config.env.clone());
            let mut setting = hash(&(project, salt, limits.disk_bytes, &policy.egress, &variables));
            let mut chain = Chain { base: base.clone(), links: Vec::new(), variables };
            for step in steps {
                configure(&mut config, step);
                for variable in step.env.clone().into_iter().flatten() {
                    setting = hash(&(setting, &variable));
                    chain.variables.push(variable);
                }
                let Some((summary, task)) = task_of(step, &config, &stages) else { continue };
                let disk = format!("stp-{:.32}", hash(&(&setting, chain.disk(), &task)));
                let title = one_line(step.title.as_ref().unwrap_or(&summary));
                chain.links.push(Link { title, task, disk, variables: chain.variables.len() });
            }
            stages.insert(name.as_deref(), chain.disk().to_owned());
            chains.push(chain);
        }
        let digest = format!("sha256:{}", hash(&(chains.last().map(Chain::disk), &config)));
        Self { chains, image: RootImage::built(project, digest, config) }
    }
}

impl Chain {
    /// The one at its end.
    pub fn disk(&self) -> &str {
        self.links.last().map_or(&self.base.snapshot, |link| &link.disk)
    }

    /// The image's variables, as they are at this link.
    pub fn env_at(&self, link: &Link) -> BTreeMap<String, String> {
        self.variables[..link.variables].iter().cloned().collect()
    }
}

fn configure(config: &mut ImageConfig, step: &Step) {
    let step = step.clone();
    config.env.extend(step.env.unwrap_or_default());
    config.labels.extend(step.labels.unwrap_or_default());
    let with_protocol = |port: String| if port.contains('/') { port } else { port + "/tcp" };
    config.exposed_ports.extend(step.expose.into_iter().flatten().map(with_protocol));
    config.workdir = step.workdir.map(|path| resolve(config, &path)).or(config.workdir.take());
    config.user = step.user.or(config.user.take());
    config.stop_signal = step.stop_signal.map(|it| it.to_string()).or(config.stop_signal.take());
    config.entrypoint = step.entrypoint.unwrap_or(std::mem::take(&mut config.entrypoint));
    config.shell = step.shell.unwrap_or(std::mem::take(&mut config.shell));
    config.cmd = step.cmd.unwrap_or(std::mem::take(&mut config.cmd));
}

/// With what to call it.
fn task_of(
    step: &Step,
    config: &ImageConfig,
    stages: &HashMap<Option<&str>, String>,
) -> Option<(String, Task)> {
    let (workdir, user) =
        (resolve(config, "."), config.user.as_deref().map(|it| clip(it).to_owned()));
    if let Some(command) = &step.run {
        let task = Task::Run { command: command.clone(), args: step.args.clone(), workdir, user };
        return Some((format!("run {}", command.words().join(" ")), task));
    }
    if step.workdir.is_some() {
        let (source, to) = (Source::Nothing, format!("{workdir}/"));
        return Some((
            format!("workdir {workdir}"),
            Task::Unpack { source, to, owner: user, mode: None },
        ));
    }
    let CopyStep { to, content, upload, from, paths, owner, mode } = step.copy.clone()?;
    let source = (content.map(Source::Content).or(upload.map(Source::Upload)))
        .or_else(|| Some(Source::Disk { name: stages.get(&from.as_deref())?.clone(), paths }))?;
    let slash = if to.ends_with('/') || to.ends_with("/.") || to == "." { "/" } else { "" };
    let task = Task::Unpack { source, to: resolve(config, &to) + slash, owner, mode };
    Some((format!("copy to {to}"), task))
}

/// The absolute form of a path that may start from the working folder.
fn resolve(config: &ImageConfig, path: &str) -> String {
    let mut clean = PathBuf::from("/");
    for part in
        Path::new(clip(config.workdir.as_deref().unwrap_or_default())).join(path).components()
    {
        match part {
            Component::Normal(name) => clean.push(name),
            Component::ParentDir => _ = clean.pop(),
            _ => {}
        }
    }
    clean.to_string_lossy().into_owned()
}

fn clip(setting: &str) -> &str {
    &setting[..setting.ceil_char_boundary(LONGEST_SETTING)]
}

fn one_line(text: &str) -> String {
    let line = Vec::from_iter(text.split_whitespace()).join(" ");
    let shown = &line[..line.floor_char_boundary(LONGEST_TITLE)];
    format!("{shown}{}", if shown == line { "" } else { "…" })
}

fn hash(value: &impl Serialize) -> String {
    hex::encode(Sha256::digest(serde_json::to_vec(value).expect("a task is plain data")))
}

#[cfg(test)]
mod tests {
    use glac_types::{Limits, ProjectId};
    use serde_json::{Value, json};

    use super::*;

    fn plan(project: u8, steps: Value) -> Plan {
        let project = ProjectId::from_digest(&[project; 32]);
        let base = RootImage::built(&project, "base".into(), ImageConfig::default());
        let steps = serde_json::from_value(steps).unwrap();
        let limits = Limits { vcpus: 1, memory_bytes: 1, disk_bytes: 1 };
        let (policy, salt) = Default::default();
        let sections = vec![Section { name: None, base, steps }];
        Plan::of(&Blueprint { project, limits, policy, salt, sections })
    }

    #[test]
    fn a_step_is_cached_under_all_that_it_can_see_and_nothing_else() {
        let disk = |project, first: Value| {
            plan(project, json!([first, {"run": "make"}])).chains[0].disk().to_owned()
        };
        let usual = disk(1, json!({"env": {}}));
        for unseen in [json!({"cmd": ["a"]}), json!({"labels": {"a": "b"}})] {
            assert_eq!(disk(1, unseen), usual);
        }
        for seen in [json!({"env": {"A": ""}}), json!({"user": "a"}), json!({"run": "a"})] {
            assert_ne!(disk(1, seen), usual);
        }
        assert_ne!(disk(2, json!({"env": {}})), usual);
        assert_ne!(plan(1, json!([{"cmd": ["a"]}])).image, plan(1, json!([])).image);
    }

    #[test]
    fn paths_start_from_the_working_folder() {
        let copy = |to| json!({"copy": {"to": to, "upload": ""}});
        let steps =
            json!([{"workdir": "a/b"}, {"workdir": "../c"}, copy("."), copy("/d"), copy("e")]);
        let Plan { chains, image } = plan(1, steps);
        let targets = chains[0].links.iter().map(|link| match &link.task {
            Task::Unpack { to, .. } => to,
            Task::Run { .. } => unreachable!(),
        });
        assert_eq!(Vec::from_iter(targets), ["/a/b/", "/a/c/", "/a/c/", "/d", "/a/c/e"]);
        assert_eq!(image.config.workdir.unwrap(), "/a/c");
    }
}
