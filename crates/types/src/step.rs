//! The steps by which a template's image is built.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::check::{self, excerpt, require};
use crate::parse::{is_default, or_default};
use crate::{CommandLine, Error, Mode, Signal, validate_name};

/// As a build's `image`, it is an empty disk.
pub const SCRATCH: &str = "scratch";

/// Of a template and its stages together.
pub const MAX_STEPS: usize = 1000;

const MAX_STAGES: usize = 64;
const MAX_TITLE_BYTES: usize = 1024;

/// One thing to do, and `title` or `args` to go with it. Values are taken as they are: only the
/// shell of a `run` expands variables.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Step {
    /// What the log and a failure call it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// Must exit with 0 within an hour. What it leaves running is killed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<CommandLine>,
    /// Variables for this `run` alone, on top of the image's.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub args: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy: Option<CopyStep>,
    /// Adds to the image's variables.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub env: Option<BTreeMap<String, String>>,
    /// Who later steps, and the image's own service, run as.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// Where later steps and commands start. It is made if it is missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workdir: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entrypoint: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cmd: Option<Vec<String>>,
    /// For Dockerfiles that build on the image. A `run` does not go by it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shell: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_signal: Option<Signal>,
    /// Adds to the image's `exposed_ports`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expose: Option<Vec<String>>,
    /// Adds to the image's labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<BTreeMap<String, String>>,
}

/// Files to add, from one of `content`, `upload` and `from`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CopyStep {
    /// The folder that they go into. A single file is given this name instead, unless it ends in
    /// `/` or is a folder.
    pub to: String,
    /// The text of one file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<String>,
    /// The `digest` of a tar archive that has been uploaded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upload: Option<String>,
    /// The name of an earlier stage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// What to take from that stage, with wildcards. A folder stands for what is in it.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub paths: Vec<String>,
    /// `USER` or `USER:GROUP`. Default: the owners that they have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
}

/// A build that is only there to be copied from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BuildStage {
    pub name: String,
    pub image: String,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub steps: Vec<Step>,
}

/// An archive for `copy` steps. It is kept for a day after it was last sent, read or used.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Uploaded {
    /// `sha256:` and the hash of its bytes, in hex.
    pub digest: String,
    pub size_bytes: u64,
}

/// The hex digits of an upload's digest, if that is what this is.
pub fn upload_hash(digest: &str) -> Option<&str> {
    let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    digest.strip_prefix("sha256:").filter(|hash| hash.len() == 64 && hash.bytes().all(is_digit))
}

pub(crate) fn check_steps(stages: &[BuildStage], steps: &[Step]) -> Result<(), Error> {
    let count = stages.iter().map(|stage| stage.steps.len()).sum::<usize>() + steps.len();
    require(count <= MAX_STEPS, "steps", || format!("there are {count}, and the limit is 1,000"))?;
    require(stages.len() <= MAX_STAGES, "stages", || format!("the limit is {MAX_STAGES}"))?;
    let check_all = |field: &str, steps: &[Step], earlier: &HashSet<&str>| {
        let check =
            |(index, step): (_, &Step)| step.validate(&format!("{field}[{index}]"), earlier);
        steps.iter().enumerate().try_for_each(check)
    };
    let mut earlier = HashSet::new();
    for (index, BuildStage { name, image, steps }) in stages.iter().enumerate() {
        let field = |name| format!("stages[{index}].{name}");
        validate_name(&field("name"), name)?;
        check::image(&field("image"), image)?;
        check_all(&field("steps"), steps, &earlier)?;
        require(earlier.insert(name), &field("name"), || "is that of an earlier stage")?;
    }
    check_all("steps", steps, &earlier)
}

impl Step {
    /// Checks all but that a stage which it copies from exists.
    pub fn check(&self) -> Result<(), Error> {
        let actions = [
            self.run.is_some(),
            self.copy.is_some(),
            self.env.is_some(),
            self.user.is_some(),
            self.workdir.is_some(),
            self.entrypoint.is_some(),
            self.cmd.is_some(),
            self.shell.is_some(),
            self.stop_signal.is_some(),
            self.expose.is_some(),
            self.labels.is_some(),
        ];
        require(actions.iter().filter(|is| **is).count() == 1, "run", || {
            "a step has exactly one of `run`, `copy`, `env`, `user`, `workdir`, `entrypoint`, \
             `cmd`, `shell`, `stop_signal`, `expose` and `labels`"
        })?;
        require(self.args.is_empty() || self.run.is_some(), "args", || "needs `run`")?;
        let is_short = self.title.as_ref().is_none_or(|title| title.len() <= MAX_TITLE_BYTES);
        require(is_short, "title", || format!("is at most {MAX_TITLE_BYTES} bytes"))?;
        self.run.iter().try_for_each(|run| run.validate("run"))?;
        self.copy.iter().try_for_each(CopyStep::validate)?;
        check::environment(self.env.as_ref().unwrap_or(&self.args), &BTreeMap::new())?;
        check::user(self.user.as_deref())?;
        self.workdir.iter().try_for_each(|workdir| check::path("workdir", workdir))?;
        self.entrypoint.iter().flatten().try_for_each(|word| check::no_nul("entrypoint", word))?;
        self.cmd.iter().flatten().try_for_each(|word| check::no_nul("cmd", word))?;
        self.expose.iter().flatten().try_for_each(|port| check_port(port))
    }

    fn validate(&self, field: &str, stages: &HashSet<&str>) -> Result<(), Error> {
        let from = self.copy.as_ref().and_then(|copy| copy.from.as_deref());
        let is_known = from.is_none_or(|name| stages.contains(name));
        let checked = self.check().and(require(is_known, "copy.from", || "is no earlier stage"));
        checked.map_err(|error| Error::invalid_field(field, error.message))
    }
}

impl CopyStep {
    fn validate(&self) -> Result<(), Error> {
        let Self { to, content, upload, from, paths, owner, .. } = self;
        let sources = [content, upload, from].into_iter().flatten().count();
        require(sources == 1, "copy", || "needs exactly one of `content`, `upload` and `from`")?;
        require(from.is_some() != paths.is_empty(), "copy.paths", || "goes with `from`")?;
        check::path("copy.to", to)?;
        require(content.is_none() || !to.ends_with('/'), "copy.to", || "must name the file")?;
        paths.iter().try_for_each(|path| check::path("copy.paths", path))?;
        let is_digest = upload.as_deref().is_none_or(|digest| upload_hash(digest).is_some());
        require(is_digest, "copy.upload", || "must be the `digest` that POST /v1/uploads gave")?;
        check::user(owner.as_deref())
    }
}

fn check_port(port: &str) -> Result<(), Error> {
    let (range, protocol) = port.split_once('/').unwrap_or((port, "tcp"));
    let is_port = ["tcp", "udp", "sctp"].contains(&protocol)
        && range.splitn(2, '-').all(|number| number.parse::<u16>().is_ok());
    require(is_port, "expose", || {
        format!("{} is no port; give one such as 80 or 53/udp", excerpt(port))
    })
}
