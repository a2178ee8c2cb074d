//! A data folder that has been used once, which spares a test's own server its first boot.

use std::process::Command;
use std::sync::OnceLock;

use crate::{Namespace, Server, TestImage, json, output_of};

impl Server {
    /// Before its first start, gives it a busybox called `small`, and the template of that with
    /// one vCPU and 128 MiB. Servers that are stocked share their key and their project's id.
    pub fn stocked(self) -> Self {
        self.copy_stock("");
        self
    }

    /// Gives a stocked server whose host is lost another, which has that image and template.
    pub fn restock_host(&self) {
        self.copy_stock("host");
    }

    fn copy_stock(&self, part: &str) {
        static STOCK: OnceLock<Server> = OnceLock::new();
        // Elsewhere, since the test may be watching its own machine's network.
        let stock = STOCK.get_or_init(|| Namespace::empty().run(used_once));
        output_of(
            Command::new("cp").arg("-aT").args([stock, self].map(|it| it.data_dir.join(part))),
        );
    }
}

fn used_once() -> Server {
    let server = Server::unstarted("data");
    server.start(&["--base-size", "1,128M", "--pool-size", "0"]);
    TestImage::busybox().import(&server, "small");
    let sandbox = server.sandbox(json!({"image": "small"}));
    assert_eq!(sandbox.settled()["status"], "running", "{}", sandbox.get());
    drop(sandbox);
    output_of(&mut server.glac(&["host", "shutdown"]));
    // Each copy is to have a network of its own.
    std::fs::remove_dir_all(server.data_dir.join("host/network")).unwrap();
    server
}
