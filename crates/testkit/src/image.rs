//! Small OCI images, made with `umoci` and `skopeo`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use reqwest::Method;
use serde_json::Value;
use tempfile::TempDir;

use crate::http::SendRequest;
use crate::{Server, output_of};

#[derive(Debug)]
pub struct TestImage {
    dir: TempDir,
}

impl TestImage {
    /// An image with no files at all.
    pub fn empty() -> Self {
        let image = Self { dir: tempfile::tempdir().unwrap() };
        output_of(Command::new("umoci").args(["init", "--layout"]).arg(image.path("layout")));
        output_of(Command::new("umoci").args(["new", "--image", &image.tag()]));
        image
    }

    /// A static busybox, with all of its commands in `/bin`.
    pub fn busybox() -> Self {
        Self::empty().layer(|root| {
            fs::create_dir(root.join("bin")).unwrap();
            fs::copy("/bin/busybox", root.join("bin/busybox")).unwrap();
            let applets = output_of(Command::new("/bin/busybox").arg("--list"));
            for applet in applets.lines().filter(|applet| *applet != "busybox") {
                std::os::unix::fs::symlink("busybox", root.join("bin").join(applet)).unwrap();
            }
        })
    }

    /// That with `service.c`, whose top says what it does, as its `CMD`.
    pub fn service() -> Self {
        let image = Self::busybox().layer(|root| {
            fs::write(root.join("service.c"), include_str!("service.c")).unwrap();
            let options = "-static -O1 -Wall -Werror -pthread -o bin/service service.c";
            output_of(Command::new("cc").args(options.split(' ')).current_dir(root));
        });
        image.config(&["--config.cmd=/bin/service"])
    }

    /// Busybox with Debian's Redis, Node, PostgreSQL and SQLite, which `scripts/test` unpacks.
    pub fn services() -> Self {
        Self::busybox().raw_layer(&fs::read(crate::installed("services.tar")).unwrap())
    }

    /// Adds a layer of the changes that `change` makes to the image's files.
    pub fn layer(self, change: impl FnOnce(&Path)) -> Self {
        let bundle = self.path("bundle");
        output_of(Command::new("umoci").args(["unpack", "--image", &self.tag()]).arg(&bundle));
        change(&bundle.join("rootfs"));
        output_of(Command::new("umoci").args(["repack", "--image", &self.tag()]).arg(&bundle));
        fs::remove_dir_all(bundle).unwrap();
        self
    }

    /// Adds a tar file as a layer, whatever it holds.
    pub fn raw_layer(self, tar: &[u8]) -> Self {
        let file = self.path("layer.tar");
        fs::write(&file, tar).unwrap();
        output_of(
            Command::new("umoci").args(["raw", "add-layer", "--image", &self.tag()]).arg(file),
        );
        self
    }

    /// Applies options of `umoci config`, such as `--config.env=A=b`.
    pub fn config(self, options: &[&str]) -> Self {
        output_of(Command::new("umoci").args(["config", "--image", &self.tag()]).args(options));
        self
    }

    /// Has `skopeo` copy it, with these last arguments.
    pub(crate) fn copy_to(&self, args: &[&str]) {
        let mut skopeo = Command::new("skopeo");
        skopeo.args(["--insecure-policy", "copy", "--quiet", &format!("oci:{}", self.tag())]);
        output_of(skopeo.args(args));
    }

    /// Saves it as an `oci-archive` or a `docker-archive`.
    pub fn archive(&self, format: &str) -> PathBuf {
        let file = self.path(format);
        let _ = fs::remove_file(&file);
        self.copy_to(&[&format!("{format}:{}", file.display())]);
        file
    }

    #[track_caller]
    pub fn import(&self, server: &Server, name: &str) -> Value {
        let archive = fs::File::open(self.archive("oci-archive")).unwrap();
        let request = server.request(Method::POST, "/v1/images").query(&[("name", name)]);
        request.body(archive).reply().expect(201)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn tag(&self) -> String {
        format!("{}:image", self.path("layout").display())
    }
}
