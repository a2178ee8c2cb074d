//! API keys. Only their hashes are stored.

use std::io::{self, Write};
use std::path::Path;

use anyhow::ensure;
use fs_err::os::unix::fs::OpenOptionsExt;
use glac_types::{Error, ErrorCode, ProjectId, SandboxId, Scope, random_bytes};

use crate::Control;
use crate::store::Store;

/// Who is calling. Only a valid key or token gives one.
#[derive(Debug, Clone)]
pub struct Caller {
    pub(crate) project: ProjectId,
    pub(crate) plan: Plan,
    /// The one sandbox that a token is for.
    pub(crate) only: Option<SandboxId>,
}

#[derive(Debug, Clone)]
pub(crate) struct Plan {
    pub name: String,
    pub max_vcpus: u32,
    pub max_memory_bytes: u64,
}

impl Control {
    /// `scope` is what a token needs for the call. With none, only a key will do.
    pub async fn authenticate(&self, key: &str, scope: Option<Scope>) -> Result<Caller, Error> {
        let holder = match self.mint.read(key)? {
            Some(claims) => {
                claims.allow(scope)?;
                let member = self.store.member_of(&claims.project).await?;
                member.map(|member| Caller { only: Some(claims.sandbox), ..member })
            }
            None => self.store.key_holder(&hash(key)).await?,
        };
        holder.ok_or_else(|| {
            let message = "this key is not known here; the operator's is in the server's admin.key";
            Error::new(ErrorCode::Unauthorized, message)
        })
    }
}

/// The file comes first, so a crash never leaves a key that nobody has.
pub async fn install_operator_key(store: &Store, file: &Path) -> anyhow::Result<()> {
    if !file.exists() {
        write_private(file, format!("glac_{}\n", hex::encode(&random_bytes()[..24])).as_bytes())?;
    }
    let key = fs_err::read_to_string(file)?;
    let (key, path) = (key.trim(), file.display());
    ensure!(key.len() >= 16, "{path} is too short to be a key; delete it to have a new one made");
    Ok(store.set_operator_key(&store.ensure_project("default").await?, &hash(key)).await?)
}

/// Keys are long and random, so a fast hash is as good as a slow one.
fn hash(key: &str) -> String {
    blake3::hash(key.as_bytes()).to_hex().to_string()
}

/// Makes a file that only its owner can read, whole or not at all.
pub fn write_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = path.with_extension("draft");
    let mut options = fs_err::OpenOptions::new();
    let mut file = options.write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    fs_err::rename(draft, path)?;
    path.parent().map_or(Ok(()), |dir| fs_err::File::open(dir)?.sync_all())
}
