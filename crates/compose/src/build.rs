//! Images that are built from Dockerfiles.

use std::path::PathBuf;

use crate::Variables;
use crate::files::Files;
use crate::node::Node;

/// How to build an image.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Build {
    pub context: PathBuf,
    pub dockerfile: PathBuf,
    pub args: Variables,
    pub target: Option<String>,
    pub no_cache: bool,
    pub pull: bool,
}

pub(crate) fn read(node: &Node, files: &Files) -> Build {
    let within = |context: Option<String>| {
        let context = context.unwrap_or_default();
        if context.contains("://") || context.starts_with("git@") {
            node.refuse("a context that is a URL is not supported; clone it, and give the folder");
        }
        let context = PathBuf::from_iter(files.folder.join(context).components());
        let (args, target, no_cache, pull) = Default::default();
        Build { dockerfile: context.join("Dockerfile"), context, args, target, no_cache, pull }
    };
    if !node.value.is_object() {
        return within(node.text());
    }
    let mut keys = node.keys();
    let mut build = within(keys.text("context"));
    if let Some(dockerfile) = keys.text("dockerfile") {
        build.dockerfile = build.context.join(dockerfile);
    }
    for (name, value) in keys.take("args").iter().flat_map(Node::pairs) {
        let value = value.or_else(|| files.variables.get(&name).cloned());
        build.args.extend(value.map(|value| (name, value)));
    }
    build.target = keys.text("target").filter(|stage| !stage.is_empty());
    (build.no_cache, build.pull) = (keys.is_true("no_cache"), keys.is_true("pull"));
    keys.finish(
        "cache_from cache_to isolation labels network platforms provenance sbom shm_size tags",
    );
    build
}
