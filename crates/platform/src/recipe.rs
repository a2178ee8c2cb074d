//! Which platform images there are, and what goes into each.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::archive::{DEBIAN, Distribution, UBUNTU};
use crate::store::Key;

/// The image that `glac setup` builds when none is named.
pub const BASE_IMAGE: &str = "glac/base";
/// What a sandbox gets that names no image: the first of these that has been built.
pub const DEFAULT_IMAGES: [&str; 2] = ["glac/default", BASE_IMAGE];
/// The same, for one that is to run systemd.
pub const SYSTEM_IMAGES: [&str; 2] = ["glac/ubuntu", "glac/debian"];
/// The platform images that can be built.
pub const IMAGE_NAMES: &[&str] = &{
    let (mut names, mut index) = ([""; RECIPES.len()], 0);
    while index < names.len() {
        names[index] = RECIPES[index].name;
        index += 1;
    }
    names
};

const RECIPES: &[Recipe] = &[
    Recipe { name: BASE_IMAGE, distribution: &DEBIAN, parts: &[] },
    Recipe { name: "glac/default", distribution: &DEBIAN, parts: &[DEFAULT] },
    Recipe { name: "glac/ubuntu", distribution: &UBUNTU, parts: &[SYSTEM] },
    Recipe { name: "glac/debian", distribution: &DEBIAN, parts: &[SYSTEM] },
    Recipe { name: "glac/code", distribution: &DEBIAN, parts: &[CODE] },
    Recipe { name: "glac/agents", distribution: &DEBIAN, parts: &[DEFAULT, AGENTS] },
    Recipe { name: "glac/desktop", distribution: &DEBIAN, parts: &[DESKTOP] },
];

/// Raise this when a change to how images are built should replace those that are built already.
const REVISION: u32 = 1;

/// A file of instructions, and the files from the folder of its name that go in `/opt/glac`.
#[derive(Debug)]
struct Part {
    text: &'static str,
    files: &'static [(&'static str, &'static str)],
}

macro_rules! part {
    ($name:literal $(, $file:literal)*) => {
        Part {
            text: include_str!(concat!("../recipes/", $name, ".toml")),
            files: &[$(($file, include_str!(concat!("../recipes/", $name, "/", $file)))),*],
        }
    };
}

const BASE: Part = part!("base");
const DEFAULT: Part = part!("default");
const SYSTEM: Part = part!("system");
const AGENTS: Part = part!("agents", "run_agent.py");
const DESKTOP: Part =
    part!("desktop", "browser", "glac-desktop", "index.html", "menu.xml", "type.py");
const CODE: Part = part!(
    "code",
    "glac-code",
    "warm",
    "glac_code/__init__.py",
    "glac_code/__main__.py",
    "glac_code/caller.py",
    "glac_code/context.py",
    "glac_code/kernel.py",
    "glac_code/preload.py",
    "glac_code/process.py",
    "glac_code/server.py",
    "glac_code/stream.py"
);

/// Whether the name is reserved for a platform image, as opposed to one from a registry.
pub fn is_platform_name(name: &str) -> bool {
    name.starts_with("glac/")
}

#[derive(Debug)]
pub(crate) struct Recipe {
    name: &'static str,
    pub distribution: &'static Distribution,
    /// What it adds to [`BASE`].
    parts: &'static [Part],
}

/// What a recipe's file holds.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Instructions {
    pub packages: Vec<String>,
    pub script: String,
    pub env: BTreeMap<String, String>,
    #[serde(skip)]
    pub files: Vec<(&'static str, &'static str)>,
}

impl Recipe {
    pub fn named(name: &str) -> Result<&'static Self> {
        RECIPES.iter().find(|recipe| recipe.name == name).with_context(|| {
            let known = IMAGE_NAMES.join(", ");
            format!("the platform image {name} is not available; there are {known}")
        })
    }

    pub fn key(&self) -> Key {
        let mut all = format!("{REVISION} {} {} ", self.distribution.suite, BASE.text);
        for part in self.parts {
            all += part.text;
            all.extend(part.files.iter().flat_map(|(name, content)| [*name, *content]));
        }
        Key::new(self.name, &all)
    }

    pub fn instructions(&self) -> Result<Instructions> {
        let mut all = Instructions::default();
        for part in [&BASE].into_iter().chain(self.parts) {
            let own: Instructions = toml::from_str(part.text)?;
            all.packages.extend(own.packages);
            all.script += &own.script;
            all.env.extend(own.env);
            all.files.extend(part.files);
        }
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_recipe_parses_and_has_what_the_base_has() {
        for name in IMAGE_NAMES.iter().chain(&DEFAULT_IMAGES).chain(&SYSTEM_IMAGES) {
            assert!(is_platform_name(name));
            let all = Recipe::named(name).unwrap().instructions().unwrap();
            assert!(all.packages.contains(&"sudo".into()) && all.script.contains("useradd"));
            assert_eq!(all.env["LANG"], "C.UTF-8");
        }
    }
}
