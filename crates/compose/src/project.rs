//! The whole file, and the rules that hold between its services.

use std::collections::{BTreeMap, BTreeSet};

use glac_types::{CreateDeployment, DeploymentApp, Request, validate_name};
use serde_json::Value;

use crate::build::Build;
use crate::files::Files;
use crate::node::{Node, Report};
use crate::service::Service;
use crate::storage::{self, Volume};
use crate::{network, plain_name};

/// What a Compose file comes to.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Project {
    pub name: String,
    /// Each cube comes after those that it depends on.
    pub deployment: CreateDeployment,
    /// By the names of the images that they make.
    pub builds: BTreeMap<String, Build>,
    /// Those that its services mount.
    pub volumes: Vec<Volume>,
    /// The cubes of the services whose profiles are not in use.
    pub left_out: Vec<String>,
    /// Each begins with the path of a key.
    pub warnings: Vec<String>,
}

/// It is of no use if `report` has a refusal.
pub(crate) fn read(files: &Files, tree: &Value, report: &Report) -> Project {
    let name = plain_name(&files.name);
    let mut top = Node { path: String::new(), value: tree, report }.keys();
    let _ = ["name", "version"].map(|key| top.take(key));
    let volumes = storage::volumes(&mut top, &name);
    network::networks(&mut top);
    let entries = top.take("services").map(|node| node.entries()).unwrap_or_default();
    // These matter only to a service that uses them, and that is refused.
    top.finish("configs models secrets");

    let (entries, left_out): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|(_, node)| is_in_use(node, &files.profiles));
    let left_out = Vec::from_iter(left_out.iter().map(|(name, _)| plain_name(name)));
    let read = |(name, node)| Service::read(name, node, files, &volumes);
    let mut services = Vec::from_iter(entries.into_iter().map(read));
    if services.is_empty() {
        report.refuse("services", "must have a service that has no `profiles`, or one in use");
    }

    let builds = take_builds(&mut services);
    let mentioned = BTreeSet::from_iter(services.iter().flat_map(Service::mentions));
    for service in &mut services {
        service.keep_awake_if_a_worker(mentioned.contains(&service.cube.name));
    }
    services.iter().for_each(Service::check);
    check_sharing(&services);

    let names = BTreeSet::from_iter(services.iter().map(|it| it.cube.name.as_str()));
    let apps = services.iter().map(|service| DeploymentApp {
        depends_on: depends_on(service, &names, &left_out),
        app: service.cube.clone(),
    });
    let mut deployment = CreateDeployment { name: Some(name.clone()), apps: apps.collect() };
    if report.refusals() == 0 {
        match deployment.validate() {
            Ok(()) => deployment.apps = in_order(deployment.apps),
            Err(error) => report.refuse("services", error.message.trim_start_matches("`apps`: ")),
        }
    }
    let mut volumes = Vec::from_iter(volumes.into_values());
    let mounted = services.iter().filter_map(|it| Some(&it.cube.settings.drive.as_ref()?.name));
    let mounted = BTreeSet::from_iter(mounted);
    volumes.retain(|volume| mounted.contains(&volume.drive));
    Project { name, deployment, builds, volumes, left_out, warnings: Vec::new() }
}

fn is_in_use(service: &Node, in_use: &[String]) -> bool {
    let Some(value) = service.value.get("profiles").filter(|it| !it.is_null()) else { return true };
    let profiles = Node { path: format!("{}.profiles", service.path), value, ..*service }.texts();
    profiles.is_empty() || in_use.iter().any(|it| it == "*" || profiles.contains(it))
}

/// A built image has a plain name, which the services that only use it must be given too.
fn take_builds(services: &mut [Service]) -> BTreeMap<String, Build> {
    let untagged = |image: &str| image.strip_suffix(":latest").unwrap_or(image).to_owned();
    let (mut builds, mut built) = (BTreeMap::new(), BTreeSet::new());
    for Service { node, cube, build, .. } in &mut *services {
        let Some(build) = build.take() else { continue };
        let image = untagged(&cube.settings.image);
        let name = plain_name(&image);
        if let Err(error) = validate_name("image", &name) {
            node.refuse(error);
        }
        if *builds.entry(name).or_insert_with(|| build.clone()) != build {
            node.refuse(format_args!("another service builds {image} in another way"));
        }
        built.insert(image);
    }
    for image in services.iter_mut().map(|it| &mut it.cube.settings.image) {
        if built.contains(&untagged(image)) {
            *image = plain_name(&untagged(image));
        }
    }
    builds
}

fn check_sharing(services: &[Service]) {
    let (mut cubes, mut drives) = (BTreeMap::new(), BTreeMap::new());
    for Service { node, cube, .. } in services {
        if let Some(other) = cubes.insert(&cube.name, &node.path) {
            node.refuse(format_args!("its cube and that of {other} would both be {}", cube.name));
        }
        if let Some(other) =
            cube.settings.drive.as_ref().and_then(|it| drives.insert(&it.name, &node.path))
        {
            let why = format_args!("{other} has that volume too, and a drive has one writer");
            node.report.refuse(&format!("{}.volumes", node.path), why);
        }
    }
}

fn depends_on(service: &Service, names: &BTreeSet<&str>, left_out: &[String]) -> Vec<String> {
    let mut found = BTreeSet::new();
    for dependency in &service.dependencies {
        let name = plain_name(&dependency.service);
        if names.contains(name.as_str()) {
            found.insert(name);
        } else if dependency.is_required {
            let why =
                if left_out.contains(&name) { "in a profile that is in use" } else { "a service" };
            dependency.node.refuse(format_args!("{:?} is not {why}", dependency.service));
        }
    }
    found.into_iter().collect()
}

/// They must not depend on each other in a circle.
fn in_order(mut left: Vec<DeploymentApp>) -> Vec<DeploymentApp> {
    let mut ordered = Vec::new();
    while !left.is_empty() {
        let waiting = BTreeSet::from_iter(left.iter().map(|it| it.app.name.clone()));
        ordered
            .extend(left.extract_if(.., |it| !it.depends_on.iter().any(|on| waiting.contains(on))));
    }
    ordered
}
