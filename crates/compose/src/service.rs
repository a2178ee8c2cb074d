//! One service, as a cube.

use glac_types::{AppSettings, CommandLine, CreateApp, Error, Request};

use crate::build::{self, Build};
use crate::files::Files;
use crate::network::{self, Dependency};
use crate::node::Node;
use crate::storage::{self, Volumes};
use crate::unsupported::HARMLESS_IN_A_SERVICE;
use crate::{machine, overrides, plain_name, process};

/// The API's fields, and the keys that they come from.
const SOURCES: [(&str, &str); 10] = [
    ("args", "command"),
    ("drive", "volumes"),
    ("env", "environment"),
    ("ready.command", "healthcheck.test"),
    ("runtime.shm_size_bytes", "shm_size"),
    ("runtime.", ""),
    ("scale.max", "deploy.replicas"),
    ("stop.grace_ms", "stop_grace_period"),
    ("workdir", "working_dir"),
    ("limits.memory_bytes", "mem_limit"),
];

#[derive(Debug)]
pub(crate) struct Service<'a> {
    pub node: Node<'a>,
    pub cube: CreateApp,
    pub build: Option<Build>,
    pub dependencies: Vec<Dependency<'a>>,
    /// Nothing in it has been refused. Otherwise its settings are incomplete.
    is_whole: bool,
}

impl<'a> Service<'a> {
    pub(crate) fn read(name: &str, node: Node<'a>, files: &Files, volumes: &Volumes) -> Self {
        let refusals = node.report.refusals();
        let (mut keys, mut settings) = (node.keys(), AppSettings::default());
        let cube = plain_name(name);
        if name.contains('.') {
            node.warn(format_args!("others must call it {cube}, since a cube's name has no dots"));
        }
        let build = keys.take("build").map(|build| build::read(&build, files));
        let built = || build.as_ref().map(|_| format!("{}-{cube}", files.name));
        settings.image = keys.text("image").or_else(built).unwrap_or_default();

        process::read(&mut keys, files, &mut settings);
        machine::read(&mut keys, &mut settings);
        storage::mounts(&mut keys, volumes, &mut settings);
        network::ports(&mut keys, &mut settings);
        network::networks(&mut keys);
        let dependencies = network::dependencies(&mut keys);
        keys.take("x-glac").inspect(|own| overrides::apply(own, &mut settings));
        keys.take("profiles");
        keys.finish(HARMLESS_IN_A_SERVICE);

        let is_whole = node.report.refusals() == refusals;
        Self { node, cube: CreateApp { name: cube, settings }, build, dependencies, is_whole }
    }

    /// The cubes that it depends on, and every word by which it might be naming another.
    pub(crate) fn mentions(&self) -> impl Iterator<Item = String> {
        let AppSettings { env, command, args, .. } = &self.cube.settings;
        let is_a_line = matches!(command, Some(CommandLine::Line(_)));
        let command = command.as_ref().map(CommandLine::words).unwrap_or_default();
        // A program's name is no host's.
        let arguments = command.iter().chain(args.iter().flatten()).skip(usize::from(!is_a_line));
        let texts = env.values().chain(arguments);
        let words =
            texts.flat_map(|it| it.split(|c: char| !c.is_alphanumeric() && !"_-.".contains(c)));
        let hosts = words.map(|word| word.strip_suffix(".internal").unwrap_or(word));
        // `worker.js` is not the service `worker-js`.
        let hosts = hosts.filter(|host| !host.contains('.'));
        let all = hosts.chain(self.dependencies.iter().map(|it| it.service.as_str()));
        all.map(plain_name).filter(|name| *name != self.cube.name)
    }

    /// If it has no port and no other mentions it, nothing would ever wake it.
    pub(crate) fn keep_awake_if_a_worker(&mut self, is_mentioned: bool) {
        let settings = &mut self.cube.settings;
        let is_decided = self.node.value["x-glac"]["scale"].get("min").is_some();
        if settings.port.is_some() || settings.keys.is_some() || is_decided {
            return;
        }
        if is_mentioned {
            self.node.warn(
                "has no port, but another service names it, so it sleeps until that connects; if it \
                 works in the background, give it `x-glac: {scale: {min: 1}}`",
            );
        } else {
            settings.scale.min = settings.most_instances();
            self.node.warn("has no port and no other service names it, so it is kept awake");
        }
    }

    /// Refuses now what the server would.
    pub(crate) fn check(&self) {
        let settings = &self.cube.settings;
        if !self.is_whole {
            return;
        }
        if settings.image.is_empty() {
            self.node.refuse("needs `image` or `build`");
        } else if settings.drive.is_some() && settings.scale.max > Some(1) {
            self.node
                .refuse("cannot have both replicas and a named volume: a drive has one writer");
        } else if let Err(error) = self.cube.validate() {
            self.node.refuse(self.in_its_own_words(error));
        }
    }

    fn in_its_own_words(&self, error: Error) -> Error {
        let field = error.field.as_deref().unwrap_or_default();
        let outer = field.split(['.', '[']).next().unwrap_or_default();
        let is_overridden = self.node.value["x-glac"].get(outer).is_some();
        match SOURCES.iter().find(|(from, _)| field.starts_with(from)) {
            Some((from, to)) if !is_overridden => error.moved(from, to),
            _ => error,
        }
    }
}
