//! Finding a project's files, its variables and its name.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use glac_types::validate_name;
use serde_json::Value;

use crate::interpolate::interpolate;
use crate::node::{Report, below, scalar};
use crate::{Variables, env_file, merge, plain_name};

/// In the order in which they are looked for.
const NAMES: [&str; 4] =
    ["compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"];
const OVERRIDES: [&str; 4] = [
    "compose.override.yml",
    "compose.override.yaml",
    "docker-compose.override.yml",
    "docker-compose.override.yaml",
];
const PROJECT_NAME: &str = "COMPOSE_PROJECT_NAME";

/// Which project to read. What is left empty is found as Compose finds it.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// The absolute path of the folder that other paths are relative to.
    pub here: PathBuf,
    /// Each is merged over those before it.
    pub files: Vec<PathBuf>,
    pub name: Option<String>,
    /// In place of `.env`.
    pub env_files: Vec<PathBuf>,
    pub profiles: Vec<String>,
    /// The user's own, which win over those of any file.
    pub variables: Variables,
}

#[derive(Debug)]
pub(crate) struct Files {
    /// That of the first file. Paths in any of them are relative to it.
    pub folder: PathBuf,
    /// As Compose spells it.
    pub name: String,
    pub variables: Variables,
    pub profiles: Vec<String>,
    trees: Vec<Value>,
    /// About `.env`.
    warnings: Vec<String>,
}

impl Files {
    pub(crate) fn read(selection: &Selection) -> Result<Self> {
        let paths = paths(selection)?;
        let folder = fs_err::canonicalize(paths[0].parent().unwrap_or(&selection.here))?;
        let trees = paths.iter().map(|path| parse(path)).collect::<Result<Vec<_>>>()?.concat();
        let (mut variables, warnings) = variables(selection, &folder)?;

        let given = selection.name.as_ref().or(variables.get(PROJECT_NAME)).cloned();
        let name = match given.filter(|name| !name.is_empty()) {
            Some(name) => name,
            None => default_name(&trees, &variables, &folder)?,
        };
        validate_name("name", &plain_name(&name)).context("name the project with -p")?;
        variables.insert(PROJECT_NAME.into(), name.clone());

        let profiles = match variables.get("COMPOSE_PROFILES") {
            Some(list) if selection.profiles.is_empty() => {
                list.split(',').map(|name| name.trim().into()).collect()
            }
            _ => selection.profiles.clone(),
        };
        Ok(Self { folder, name, variables, profiles, trees, warnings })
    }

    /// All of them as one, with their variables filled in.
    pub(crate) fn merged(&self, report: &Report) -> Value {
        self.warnings.iter().for_each(|warning| report.warn("variables", warning));
        let (mut merged, mut missed) = (Value::Null, BTreeSet::new());
        for mut tree in self.trees.iter().cloned() {
            self.fill("", &mut tree, report, &mut missed);
            merge::merge(&mut merged, tree);
        }
        merged
    }

    fn fill(&self, path: &str, value: &mut Value, report: &Report, missed: &mut BTreeSet<String>) {
        match value {
            Value::String(text) => {
                let mut unset = Vec::new();
                match interpolate(text, &|name| self.variables.get(name).cloned(), &mut unset) {
                    Ok(filled) => *text = filled,
                    Err(error) => report.refuse(path, error),
                }
                for name in unset.into_iter().filter(|name| missed.insert(name.clone())) {
                    report
                        .warn(path, format_args!("the variable {name} is not set, so it is empty"));
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.fill(&format!("{path}[{index}]"), item, report, missed);
                }
            }
            Value::Object(entries) => {
                for (key, entry) in entries {
                    self.fill(&below(path, key), entry, report, missed);
                }
            }
            _ => {}
        }
    }
}

/// At least one.
fn paths(selection: &Selection) -> Result<Vec<PathBuf>> {
    let Selection { here, files, .. } = selection;
    if !files.is_empty() {
        return Ok(files.iter().map(|file| here.join(file)).collect());
    }
    if let Some(list) =
        variables(selection, here)?.0.get("COMPOSE_FILE").filter(|list| !list.is_empty())
    {
        return Ok(list.split(':').map(|file| here.join(file)).collect());
    }
    let candidates = here.ancestors().flat_map(|folder| NAMES.map(|name| folder.join(name)));
    let first = candidates.into_iter().find(|path| path.is_file()).with_context(|| {
        format!("there is no {} here or in a folder above; name a file with -f", NAMES.join(", "))
    })?;
    let overrides = OVERRIDES.map(|name| first.with_file_name(name));
    Ok([first].into_iter().chain(overrides.into_iter().find(|path| path.is_file())).collect())
}

/// Gives each of its documents.
fn parse(path: &Path) -> Result<Vec<Value>> {
    let options = serde_saphyr::options! {
        strict_booleans: true,
        legacy_octal_numbers: true,
        // Such as `!reset`, which would otherwise be read as if it were not there.
        reject_unsupported_tags: true,
        // The lines around a fault may hold secrets.
        with_snippet: false,
        // Many services may share a few anchors. The size of what they come to is bounded still.
        budget: serde_saphyr::budget! { enforce_alias_anchor_ratio: false },
    };
    let text = env_file::tidy(&env_file::read_text(path)?);
    let trees: Vec<Value> =
        serde_saphyr::from_str_multiple_with_options(&text, options).map_err(|error| {
            let is_a_number =
                ["non-finite", "out of range"].iter().any(|it| error.to_string().contains(it));
            let hint = if is_a_number { "; put that value in quotes" } else { "" };
            anyhow!("{}: {error}{hint}", path.display())
        })?;
    let are_mappings = !trees.is_empty() && trees.iter().all(Value::is_object);
    ensure!(are_mappings, "{} must be a mapping that has `services`", path.display());
    Ok(trees)
}

/// With warnings.
fn variables(selection: &Selection, folder: &Path) -> Result<(Variables, Vec<String>)> {
    let mut paths = Vec::from_iter(selection.env_files.iter().map(|it| selection.here.join(it)));
    if paths.is_empty() {
        paths.extend(Some(folder.join(".env")).filter(|path| path.is_file()));
    }
    let (mut variables, mut warnings) = (Variables::new(), Vec::new());
    for path in paths {
        warnings.extend(env_file::read_expanding(&path, &selection.variables, &mut variables)?);
    }
    variables.extend(selection.variables.clone());
    Ok((variables, warnings))
}

fn default_name(trees: &[Value], variables: &Variables, folder: &Path) -> Result<String> {
    let written = trees.iter().rev().find_map(|tree| scalar(&tree["name"])).unwrap_or_default();
    let mut name = interpolate(&written, &|name| variables.get(name).cloned(), &mut Vec::new())
        .context("cannot read `name`")?;
    if name.is_empty() {
        name = folder.file_name().unwrap_or_default().to_string_lossy().into();
    }
    name.retain(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    Ok(name.trim_start_matches(['_', '-']).to_ascii_lowercase())
}
