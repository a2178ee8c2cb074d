//! What a machine needs to run guests.

use glac_control::BaseSize;
use glac_platform::{BASE_IMAGE, Cache, Kernel};
use glac_vmm::{Accel, Vmm};

use crate::data_dir::DataDir;
use crate::settings::Settings;
use crate::{internal_command, setup};

pub const BASE_SIZE: BaseSize = BaseSize { vcpus: 2, memory_bytes: 1 << 30 };

pub struct Machine {
    cache: Cache,
    vmm: Vmm,
    kernel: Kernel,
}

impl Machine {
    pub fn prepare(settings: &Settings) -> anyhow::Result<Self> {
        glac_net::check_nft()?;
        let cache = Cache::new(&settings.cache_dir);
        let vmm = Vmm::detect(&settings.vmm, cache.firecracker()?.as_deref())?;
        vmm.accel().check()?;
        let kernel = setup::prepare(&cache, &[BASE_IMAGE])?;
        Ok(Self { cache, vmm, kernel })
    }

    /// Also gives the size of a sandbox that suits it.
    pub fn into_config(
        self,
        settings: &Settings,
        dir: &DataDir,
        overlay_port: Option<u16>,
    ) -> anyhow::Result<(glac_host::Config, BaseSize)> {
        let Self { cache, vmm, kernel } = self;
        tracing::info!(
            "guests run on {} in {}, because {}",
            vmm.accel().name(),
            vmm.name(),
            vmm.because()
        );
        let mut base_size = BASE_SIZE;
        if let Accel::Tcg { because } = vmm.accel() {
            tracing::warn!("emulating, because {because}: this is slow, and no security boundary");
            base_size = BaseSize { vcpus: 1, memory_bytes: 512 << 20 };
        }
        let host = glac_host::Config {
            dir: dir.host(),
            custom_kernel: settings.kernel.clone(),
            pool: settings.pool,
            room: settings.room,
            network: glac_net::Settings { overlay_port, ..settings.network.clone() },
            is_in_a_cluster: overlay_port.is_some(),
            object_store: settings.object_store.clone(),
            disk_server: internal_command("disk-server")?,
            // By this name it is this very program, even once an upgrade has replaced the file.
            unpacker: glac_image::Launcher {
                program: "/proc/self/exe".into(),
                args: vec!["internal".into(), "unpack".into()],
            },
            vmm,
            cache,
            kernel,
        };
        Ok((host, base_size))
    }
}
