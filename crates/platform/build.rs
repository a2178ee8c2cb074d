//! Builds the guest agent as a static program, for the library to embed.
//!
//! Stable Cargo cannot give one package of a build its own profile and link flags, so this runs a
//! second Cargo. `GLAC_AGENT_BINARY`, an absolute path, names a prebuilt agent to take instead.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

const PREBUILT: &str = "GLAC_AGENT_BINARY";
const PACKAGE: &str = "glac-agent";
const PROFILE: &str = "guest";

/// What the agent is made from, relative to the workspace.
const SOURCES: &[&str] = &[
    "Cargo.toml",
    "Cargo.lock",
    "crates/agent/Cargo.toml",
    "crates/agent/src",
    "crates/netlink",
    "crates/protocol",
];

/// Prefixes of the variables that describe the outer build and would change the inner one.
const OUTER_BUILD: &[&str] = &[
    "CARGO_CFG_",
    "CARGO_FEATURE_",
    "CARGO_RESOLVER_FEATURE_UNIFICATION",
    "CARGO_UNSTABLE_",
    "CLIPPY_",
    "RUSTC_BOOTSTRAP",
    "RUSTC_WORKSPACE_WRAPPER",
];

fn main() -> Result<()> {
    println!("cargo::rerun-if-env-changed={PREBUILT}");
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    let agent = match env::var_os(PREBUILT).map(PathBuf::from) {
        Some(path) => {
            ensure!(path.is_absolute(), "{PREBUILT} must be an absolute path");
            println!("cargo::rerun-if-changed={}", path.display());
            path
        }
        None => build_agent(&out_dir)?,
    };
    std::fs::copy(&agent, out_dir.join("agent"))
        .with_context(|| format!("cannot copy the agent from {}", agent.display()))?;
    Ok(())
}

fn build_agent(out_dir: &Path) -> Result<PathBuf> {
    let workspace = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../..");
    for source in SOURCES {
        println!("cargo::rerun-if-changed={}", workspace.join(source).display());
    }

    // OUT_DIR is TARGET/PROFILE/build/PACKAGE-HASH/out, and differs between clippy, build and
    // test. A folder beside the profiles serves them all, and has a lock of its own: the outer
    // Cargo holds its profile's lock until this script ends.
    let outer_target = out_dir.ancestors().nth(4).context("OUT_DIR is not in a target folder")?;
    let target_dir = outer_target.join("agent");
    let triple = env::var("TARGET")?;

    let mut cargo = Command::new(env::var("CARGO")?);
    for (name, _) in env::vars_os() {
        if OUTER_BUILD.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
            cargo.env_remove(name);
        }
    }
    let status = cargo
        .current_dir(&workspace)
        .args(["rustc", "--locked", "--package", PACKAGE, "--lib", "--crate-type=bin"])
        .args(["--profile", PROFILE])
        // Naming the target keeps the flags below off procedural macros, which cannot be static.
        .args(["--target", &triple])
        .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+crt-static")
        .env("CARGO_TARGET_DIR", &target_dir)
        .env("CARGO_BUILD_BUILD_DIR", &target_dir)
        .status()
        .context("cannot run cargo")?;
    ensure!(status.success(), "the guest agent did not build; {PREBUILT} can name a prebuilt one");
    Ok(target_dir.join(triple).join(PROFILE).join(PACKAGE.replace('-', "_")))
}
