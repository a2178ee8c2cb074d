//! Dockerfiles, as the steps of a template.
//!
//! [`lines`] finds the instructions and [`words`] reads their arguments. This module finds the stages
//! and the images that they need. Given those, [`stage`] turns instructions into steps, with the
//! files of a [`context`].

mod context;
mod ignore;
mod lines;
mod stage;
#[cfg(test)]
mod tests;
mod words;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use glac_types::{BuildRequest, BuildStage, ImageSettings};

pub(crate) use self::context::{Archive, Context};
use self::lines::Instruction;
use self::stage::Stage;
use self::words::Lexer;

type Variables = BTreeMap<String, String>;

const PLATFORM: &str = "linux/amd64";

#[derive(Debug)]
pub(crate) struct Dockerfile {
    /// What messages call it.
    name: String,
    lexer: Lexer,
    /// `--build-arg`
    given: Variables,
    /// The arguments before the first `FROM`.
    globals: Variables,
    /// Up to the target. An image that is copied from has one too.
    outlines: Vec<Outline>,
}

#[derive(Debug)]
struct Outline {
    name: Option<String>,
    base: Base,
    /// Each with the outline that it copies from.
    instructions: Vec<(Instruction, Option<usize>)>,
    is_implied: bool,
}

#[derive(Debug)]
enum Base {
    Image(String),
    Outline(usize),
}

impl Dockerfile {
    pub(crate) fn parse(
        name: &str,
        text: &str,
        given: Variables,
        target: Option<&str>,
    ) -> Result<Self> {
        let (lexer, instructions) = lines::parse(name, text)?;
        let known = [("PLATFORM", PLATFORM), ("OS", "linux"), ("ARCH", "amd64"), ("VARIANT", "")];
        let globals = (["BUILD", "TARGET"].into_iter())
            .flat_map(|side| known.map(|(key, value)| ([side, key].concat(), value.into())));
        let mut it = Self {
            name: name.into(),
            lexer,
            given,
            globals: globals.collect(),
            outlines: Vec::new(),
        };
        for instruction in instructions {
            let place = format!("{name}:{}", instruction.line);
            it.add(instruction).map_err(at(&place))?;
        }
        ensure!(!it.outlines.is_empty(), "{name} has no FROM");
        if let Some(target) = target {
            let last = it.named(target).with_context(|| format!("{name} has no stage {target}"))?;
            it.outlines.truncate(last + 1);
        }
        Ok(it)
    }

    /// Those that the build needs.
    pub(crate) fn images(&self) -> BTreeSet<&str> {
        self.needed().map(|index| self.image_of(index)).collect()
    }

    /// The image to start from, and what to do to it. `bases` has the settings of [`Self::images`].
    pub(crate) fn translate(
        &self,
        bases: &HashMap<&str, ImageSettings>,
        context: &mut Context,
    ) -> Result<(String, BuildRequest)> {
        let mut stages = BTreeMap::<usize, Stage>::new();
        for index in self.needed() {
            let Outline { base, instructions, .. } = &self.outlines[index];
            // One that builds on another repeats its steps, which the cache makes free.
            let mut stage = match base {
                Base::Image(image)
                    if !instructions.is_empty() && !bases[&**image].on_build.is_empty() =>
                {
                    bail!("{image} has ONBUILD instructions, which are not supported")
                }
                Base::Image(image) => Stage::on(&bases[&**image]),
                Base::Outline(parent) => stages[parent].continued(),
            };
            for (instruction, source) in instructions {
                let place = format!("{}:{}", self.name, instruction.line);
                let from = source.map(stage_name);
                stage.follow(self, instruction, &place, from, context).map_err(at(&place))?;
            }
            stages.insert(index, stage);
        }
        let (last, result) = stages.pop_last().expect("the target is needed");
        let is_copied = |index: &usize| {
            self.needed()
                .any(|it| self.outlines[it].instructions.iter().any(|it| it.1 == Some(*index)))
        };
        let stages = stages.into_iter().filter(|(index, _)| is_copied(index)).map(|(index, it)| {
            BuildStage {
                name: stage_name(index),
                image: self.image_of(index).into(),
                steps: it.steps,
            }
        });
        let (steps, stages) = (Some(result.steps), stages.collect());
        Ok((self.image_of(last).into(), BuildRequest { steps, stages, ..BuildRequest::default() }))
    }

    fn add(&mut self, instruction: Instruction) -> Result<()> {
        if instruction.keyword == "FROM" {
            return self.begin(&instruction);
        }
        let Some(mut current) = self.outlines.pop() else {
            ensure!(instruction.keyword == "ARG", "only ARG can come before the first FROM");
            for (name, default) in self.lexer.declarations(&instruction.rest, &self.globals)? {
                let value = self.given.get(&name).cloned().or(default);
                self.globals.extend(value.map(|value| (name, value)));
            }
            return Ok(());
        };
        let source =
            instruction.flag("from").map(|from| self.source(from, &current)).transpose()?;
        current.instructions.push((instruction, source));
        self.outlines.push(current);
        Ok(())
    }

    fn begin(&mut self, from: &Instruction) -> Result<()> {
        if let Some(platform) = from.flag("platform") {
            let platform = self.lexer.word(platform, &self.globals)?;
            ensure!(
                platform == PLATFORM,
                "--platform={platform} is not supported; only {PLATFORM} is"
            );
        }
        let (base, name) = match &self.lexer.words(&from.rest, &self.globals)?[..] {
            [base] => (base.clone(), None),
            [base, word, name] if word.eq_ignore_ascii_case("as") => {
                (base.clone(), Some(name.clone()))
            }
            _ => bail!("write FROM IMAGE, or FROM IMAGE AS NAME"),
        };
        ensure!(
            !base.is_empty(),
            "FROM names no image; is its ARG before the first FROM, and set?"
        );
        let base = self.named(&base).map_or(Base::Image(base), Base::Outline);
        self.outlines.push(Outline { name, base, instructions: Vec::new(), is_implied: false });
        Ok(())
    }

    /// The outline that `--from` means: by name, by number, or a new one for an image.
    fn source(&mut self, from: &str, current: &Outline) -> Result<usize> {
        let from = self.lexer.word(from, &self.globals)?;
        ensure!(!current.is_called(&from), "a stage cannot copy from itself");
        if let Ok(number) = from.parse() {
            let mut written = self.outlines.iter().enumerate().filter(|(_, it)| !it.is_implied);
            return Ok(written
                .nth(number)
                .with_context(|| format!("no earlier stage is {from}"))?
                .0);
        }
        Ok(self.named(&from).unwrap_or_else(|| {
            let (name, base) = (Some(from.clone()), Base::Image(from));
            self.outlines.push(Outline { name, base, instructions: Vec::new(), is_implied: true });
            self.outlines.len() - 1
        }))
    }

    fn named(&self, name: &str) -> Option<usize> {
        self.outlines.iter().rposition(|outline| outline.is_called(name))
    }

    fn image_of(&self, mut index: usize) -> &str {
        loop {
            match &self.outlines[index].base {
                Base::Image(image) => return image,
                Base::Outline(parent) => index = *parent,
            }
        }
    }

    /// The outlines that the target depends on, in order.
    fn needed(&self) -> impl Iterator<Item = usize> {
        let mut needed = vec![false; self.outlines.len()];
        needed[self.outlines.len() - 1] = true;
        for (index, Outline { base, instructions, .. }) in self.outlines.iter().enumerate().rev() {
            let parent = if let Base::Outline(parent) = base { Some(*parent) } else { None };
            for other in instructions.iter().filter_map(|it| it.1).chain(parent) {
                needed[other] |= needed[index];
            }
        }
        needed.into_iter().enumerate().filter_map(|(index, is)| is.then_some(index))
    }
}

impl Outline {
    fn is_called(&self, name: &str) -> bool {
        self.name.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(name))
    }
}

/// Puts `FILE:LINE` before an error, in the form that editors follow.
fn at(place: &str) -> impl Fn(anyhow::Error) -> anyhow::Error {
    move |error| anyhow!("{place}: {error:#}")
}

fn stage_name(index: usize) -> String {
    format!("stage-{index}")
}
