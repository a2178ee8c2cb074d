//! How much memory the host has.

use anyhow::Context;

#[derive(Debug, Clone, Copy, Default)]
pub struct HostMemory {
    pub total: u64,
    pub available: u64,
}

impl HostMemory {
    pub fn read() -> anyhow::Result<Self> {
        let text = fs_err::read_to_string("/proc/meminfo")?;
        let bytes = |key: &str| {
            let value = text.lines().find_map(|line| line.strip_prefix(key)?.strip_suffix(" kB"));
            anyhow::Ok(value.context("it is not listed")?.trim().parse::<u64>()? << 10)
        };
        Ok(Self { total: bytes("MemTotal:")?, available: bytes("MemAvailable:")? })
    }
}
