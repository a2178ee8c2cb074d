//! What a service runs, with which variables, and how to tell that it is ready.

use glac_types::{AppSettings, CommandLine, Ready};

use crate::files::Files;
use crate::node::{Keys, Node};
use crate::{Variables, env_file, words};

const HOUR_MS: u64 = 3_600_000;

pub(crate) fn read(service: &mut Keys, files: &Files, settings: &mut AppSettings) {
    let command = service.take("command").map(|node| argv(&node));
    (settings.command, settings.args) = match service.take("entrypoint") {
        None => (None, command),
        Some(node) => match (argv(&node), command) {
            (entrypoint, args) if !entrypoint.is_empty() => {
                (Some(CommandLine::Argv(entrypoint)), args)
            }
            (_, command) => (
                node.expect(command, "a program, unless there is a `command`")
                    .map(CommandLine::Argv),
                None,
            ),
        },
    };
    settings.user = service.text("user").filter(|user| !user.is_empty());
    settings.workdir = service.text("working_dir").filter(|folder| !folder.is_empty());
    settings.env = environment(service, files);
    settings.ready = service.take("healthcheck").and_then(|node| healthcheck(&node));
    settings.stop.signal =
        service.take("stop_signal").and_then(|node| node.parse("a signal such as SIGTERM"));
    settings.stop.grace_ms = service.take("stop_grace_period").and_then(|node| node.millis());
}

fn argv(node: &Node) -> Vec<String> {
    if node.value.is_array() {
        return node.texts();
    }
    let split = words::split(&node.text().unwrap_or_default());
    let (words, end) = split.map_err(|why| node.refuse(why)).unwrap_or_default();
    if let Some(end) = end {
        node.warn(format_args!("ends at the {end}, as in Compose; for a shell, write sh -c '…'"));
    }
    words
}

fn environment(service: &mut Keys, files: &Files) -> Variables {
    let mut env = Variables::new();
    for node in service.items("env_file") {
        let (path, is_required, is_raw) = if node.value.is_object() {
            let mut keys = node.keys();
            let path = node.expect(keys.text("path"), "given a `path`");
            let is_required = keys.take("required").is_none_or(|it| it.is_true());
            let format = keys
                .take("format")
                .and_then(|it| it.expect((it.value == "raw").then_some(()), "raw"));
            keys.finish("");
            (path, is_required, format.is_some())
        } else {
            (node.text(), true, false)
        };
        let path = path.map(|path| files.folder.join(path)).filter(|it| is_required || it.exists());
        let read = match path {
            None => continue,
            Some(path) if is_raw => env_file::read_raw(&path).map(|raw| env.extend(raw)),
            Some(path) => env_file::read_expanding(&path, &files.variables, &mut env)
                .map(|warnings| warnings.iter().for_each(|it| node.warn(it))),
        };
        read.unwrap_or_else(|error| node.refuse(format_args!("{error:#}")));
    }
    for (name, value) in service.take("environment").iter().flat_map(Node::pairs) {
        match value.or_else(|| files.variables.get(&name).cloned()) {
            Some(value) => env.insert(name, value),
            None => env.remove(&name),
        };
    }
    env
}

/// It has as long as Docker would take to call it unhealthy, and never less than any other cube.
fn healthcheck(node: &Node) -> Option<Ready> {
    let mut check = node.keys();
    let mut millis = |key, default| check.take(key).and_then(|it| it.millis()).unwrap_or(default);
    let attempt = millis("interval", 30_000).saturating_add(millis("timeout", 30_000));
    let (start, _) = (millis("start_period", 0), millis("start_interval", 0));
    let retries = check.take("retries").and_then(|node| node.parse("a number")).unwrap_or(3);
    let patience = attempt.saturating_mul(retries).saturating_add(start).min(HOUR_MS);
    let is_longer = u128::from(patience) > Ready::default().timeout().as_millis();

    let command = check.take("test").and_then(|node| test(&node));
    let is_disabled = check.is_true("disable");
    check.finish("");
    if node.value["test"].is_null() && !is_disabled {
        node.warn("has no `test`, and an image's own HEALTHCHECK is not run; give it one");
    }
    let command = Some(command.filter(|_| !is_disabled)?);
    Some(Ready { command, timeout_ms: is_longer.then_some(patience), ..Ready::default() })
}

fn test(node: &Node) -> Option<CommandLine> {
    if !node.value.is_array() {
        return node.text().map(CommandLine::Line);
    }
    match node.texts().split_first() {
        Some((kind, argv)) if kind == "CMD" => Some(CommandLine::Argv(argv.into())),
        Some((kind, line)) if kind == "CMD-SHELL" => Some(CommandLine::Line(line.join(" "))),
        Some((kind, _)) if kind != "NONE" => {
            node.expect(None, "a list that begins with CMD, CMD-SHELL or NONE")
        }
        _ => None,
    }
}
