//! What each instruction means.

use anyhow::{Context as _, Result, bail, ensure};
use glac_types::{CommandLine, CopyStep, ImageSettings, Step};

use super::context::Context;
use super::lines::{Heredoc, Instruction};
use super::{Dockerfile, Variables};

/// What Docker gives an image that sets none, and so does the agent.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Every `RUN` has these if they are given, with no `ARG`.
const PROXIES: [&str; 5] = ["http_proxy", "https_proxy", "ftp_proxy", "no_proxy", "all_proxy"];

/// Runs `$1` as a file, for a heredoc that names its own interpreter.
const AS_A_FILE: &str =
    r#"f=$(mktemp) && printf %s "$1" >"$f" && chmod +x "$f" && "$f"; s=$?; rm -f "$f"; exit $s"#;

const LONGEST_TITLE: usize = 200;

#[derive(Debug, Clone)]
pub struct Stage {
    pub steps: Vec<Step>,
    env: Variables,
    args: Variables,
    shell: Vec<String>,
    has_own_cmd: bool,
}

impl Stage {
    pub fn on(image: &ImageSettings) -> Self {
        let mut env = image.env.clone();
        env.entry("PATH".into()).or_insert_with(|| DEFAULT_PATH.into());
        let usual = || vec!["/bin/sh".into(), "-c".into()];
        let shell = if image.shell.is_empty() { usual() } else { image.shell.clone() };
        Self { steps: Vec::new(), env, args: Variables::new(), shell, has_own_cmd: false }
    }

    /// One that is built on this one.
    pub fn continued(&self) -> Self {
        Self { has_own_cmd: false, ..self.clone() }
    }

    /// `from` is the stage that it copies from.
    pub fn follow(
        &mut self,
        file: &Dockerfile,
        it: &Instruction,
        place: &str,
        from: Option<String>,
        context: &mut Context,
    ) -> Result<()> {
        let variables: Variables = self.env.clone().into_iter().chain(self.args.clone()).collect();
        let (lexer, blank) = (file.lexer, Step::default);
        let word = || lexer.word(&it.rest, &variables);
        let steps = match &*it.keyword {
            "ARG" => {
                for (name, default) in lexer.declarations(&it.rest, &variables)? {
                    let given = file.given.get(&name).cloned();
                    let value = given.or(default).or_else(|| file.globals.get(&name).cloned());
                    self.args.extend(value.map(|value| (name, value)));
                }
                Vec::new()
            }
            "SHELL" => {
                let shell = it.list().filter(|words| !words.is_empty());
                self.shell = shell.context(r#"write SHELL as a list, such as ["bash", "-c"]"#)?;
                vec![Step { shell: Some(self.shell.clone()), ..blank() }]
            }
            "RUN" => {
                let proxies = file.given.clone().into_iter();
                let proxies = proxies.filter(|(name, _)| PROXIES.contains(&&*name.to_lowercase()));
                let args = proxies.chain(self.args.clone()).collect();
                vec![Step { run: Some(CommandLine::Argv(self.command(it))), args, ..blank() }]
            }
            "COPY" | "ADD" => {
                let copies = copies(file, it, &variables, from, context)?.into_iter();
                copies.map(|copy| Step { copy: Some(copy), ..blank() }).collect()
            }
            "ENV" => {
                let env = lexer.pairs(&it.rest, &variables)?;
                // As in BuildKit, the later of an ARG and an ENV wins.
                self.args.retain(|name, _| !env.contains_key(name));
                self.env.extend(env.clone());
                vec![Step { env: Some(env), ..blank() }]
            }
            "CMD" => {
                self.has_own_cmd = true;
                vec![Step { cmd: Some(self.command(it)), ..blank() }]
            }
            "ENTRYPOINT" => {
                // The base's CMD was meant for the base's ENTRYPOINT.
                let reset = (!self.has_own_cmd).then(|| Step { cmd: Some(Vec::new()), ..blank() });
                reset
                    .into_iter()
                    .chain([Step { entrypoint: Some(self.command(it)), ..blank() }])
                    .collect()
            }
            "EXPOSE" => {
                let ports = lexer.words(&it.rest, &variables)?.join(" ").to_lowercase();
                vec![Step {
                    expose: Some(ports.split_whitespace().map(Into::into).collect()),
                    ..blank()
                }]
            }
            "LABEL" => vec![Step { labels: Some(lexer.pairs(&it.rest, &variables)?), ..blank() }],
            "MAINTAINER" => {
                vec![Step {
                    labels: Some([("maintainer".into(), it.rest.clone())].into()),
                    ..blank()
                }]
            }
            "STOPSIGNAL" => vec![Step { stop_signal: Some(word()?.parse()?), ..blank() }],
            "USER" => vec![Step { user: Some(word()?), ..blank() }],
            "WORKDIR" => vec![Step { workdir: Some(word()?), ..blank() }],
            other => bail!("{other} cannot come here"),
        };
        let title = format!("{place}: {} {}", it.keyword, it.rest);
        for step in steps {
            step.check()?;
            let title = Some(title[..title.floor_char_boundary(LONGEST_TITLE)].into());
            self.steps.push(Step { title, ..step });
        }
        Ok(())
    }

    fn command(&self, it: &Instruction) -> Vec<String> {
        let script = match &it.heredocs[..] {
            _ if let Some(argv) = it.list() => return argv,
            [Heredoc { name, body, .. }]
                if it.rest.trim_matches(['<', '-', '"', '\'', ' ']) == name =>
            {
                if body.starts_with("#!") {
                    return ["/bin/sh", "-c", AS_A_FILE, "sh", body].map(Into::into).into();
                }
                body.clone()
            }
            all => all.iter().fold(it.rest.clone(), |script, Heredoc { name, body, .. }| {
                format!("{script}\n{body}{name}")
            }),
        };
        [&self.shell[..], &[script]].concat()
    }
}

fn copies(
    Dockerfile { lexer, .. }: &Dockerfile,
    it: &Instruction,
    variables: &Variables,
    from: Option<String>,
    context: &mut Context,
) -> Result<Vec<CopyStep>> {
    let mut paths = match it.list() {
        Some(list) => list.iter().map(|path| lexer.body(path, variables)).collect::<Result<_>>()?,
        None => lexer.words(&it.rest, variables)?,
    };
    let to =
        paths.pop().filter(|_| !paths.is_empty()).context("give a source and a destination")?;
    let is_folder = to.ends_with('/') || to == ".";
    ensure!(is_folder || paths.len() == 1, "for several sources, {to} must end in /");
    paths.retain(|path| !path.starts_with("<<"));
    let flag = |name| it.flag(name).map(|value| lexer.word(value, variables)).transpose();
    let (owner, mode) = (flag("chown")?, flag("chmod")?.map(|it| it.parse()).transpose()?);
    let copy =
        |to: &str| CopyStep { to: to.into(), owner: owner.clone(), mode, ..CopyStep::default() };

    let mut copies = Vec::new();
    if from.is_some() {
        copies.push(CopyStep { from, paths, ..copy(&to) });
    } else {
        let mut plain = Vec::new();
        for path in context.find(&paths)? {
            let unpacked = if it.keyword == "ADD" { context.add_tar(&path)? } else { None };
            match unpacked {
                Some(digest) => {
                    copies.push(CopyStep { upload: Some(digest), ..copy(&format!("{to}/")) })
                }
                None => plain.push(path),
            }
        }
        if !plain.is_empty() {
            copies.push(CopyStep { upload: Some(context.pack(&plain)?), ..copy(&to) });
        }
    }
    for Heredoc { name, body, is_literal } in &it.heredocs {
        let content = Some(if *is_literal { body.clone() } else { lexer.body(body, variables)? });
        let to = if is_folder { format!("{to}/{name}") } else { to.clone() };
        copies.push(CopyStep { content, ..copy(&to) });
    }
    Ok(copies)
}
