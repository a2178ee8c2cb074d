//! Images made by `umoci`, moved by `skopeo` and served by `docker-registry`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use glac_image::{ErrorKind, Image, ImageConfig};
use glac_testkit::Registry;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use crate::support::images::{digest, gzip, zstd};
use crate::support::{Host, assert_fails, sh};

const SKOPEO: &str = "skopeo --insecure-policy copy --quiet --dest-tls-verify=false";

/// A host with the OCI layout `layout:1` in its folder: busybox, and a layer that removes a file.
fn host_with_layout() -> Host {
    let host = Host::new();
    sh(
        &host.dir,
        "umoci init --layout layout; umoci new --image layout:1
         umoci unpack --image layout:1 bundle; cd bundle/rootfs
         mkdir bin etc; cp /bin/busybox bin; ln -s busybox bin/sh; echo 1 > etc/old
         cd ../..; umoci repack --refresh-bundle --image layout:1 bundle
         mv bundle/rootfs/etc/old bundle/rootfs/etc/new; umoci repack --image layout:1 bundle
         umoci config --image layout:1 --config.env A=b=c --config.workingdir /etc \
            --config.user 7:8 --config.entrypoint sh --config.cmd -l --config.stopsignal SIGINT \
            --config.exposedports 80/tcp --config.label k=v",
    );
    host
}

async fn assert_is_the_layout(host: &Host, image: &Image) {
    let config = ImageConfig {
        env: [("A".into(), "b=c".into())].into(),
        workdir: Some("/etc".into()),
        user: Some("7:8".into()),
        entrypoint: vec!["sh".into()],
        cmd: vec!["-l".into()],
        exposed_ports: ["80/tcp".into()].into(),
        labels: [("k".into(), "v".into())].into(),
        stop_signal: Some("SIGINT".into()),
        ..ImageConfig::default()
    };
    assert_eq!(image.config, config);
    let disk = host.build(image).await.unwrap();
    assert!(disk.read("/bin/busybox") == std::fs::read("/bin/busybox").unwrap());
    assert_eq!(disk.names("/etc"), "new");
}

fn push(host: &Host, registry: &Registry, options: &str, name: &str) -> String {
    let reference = registry.reference(name);
    sh(&host.dir, &format!("{SKOPEO} {options} oci:layout:1 docker://{reference}"));
    reference
}

#[tokio::test]
async fn an_open_registry_serves_each_format_by_tag_and_by_digest() {
    let host = host_with_layout();
    let registry = Registry::open();
    for (options, name) in [
        ("--dest-compress-format zstd", "zstd"),
        ("--format oci", "oci"),
        ("--format v2s2", "a/b/docker"),
    ] {
        let reference = push(&host, &registry, &format!("--digestfile digest {options}"), name);
        let image = host.pull(&reference, None).await.unwrap();
        assert_eq!(image.digest, std::fs::read_to_string(host.path("digest")).unwrap());
        assert_is_the_layout(&host, &image).await;
        assert_eq!(host.pull(&format!("{reference}@{}", image.digest), None).await.unwrap(), image);
    }
    for missing in ["oci:nope".into(), "nope".into(), format!("oci@{}", digest(b""))] {
        let pulled = host.pull(&format!("{}/{missing}", registry.address), None).await;
        assert_fails(pulled, ErrorKind::NotFound, &missing);
    }
}

#[tokio::test]
async fn a_registry_with_a_password_and_tls_serves_only_the_right_login() {
    let host = host_with_layout();
    sh(
        &host.dir,
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
            -keyout key.pem -out cert.pem",
    );
    let (certificate, key) = (host.path("cert.pem"), host.path("key.pem"));
    for tls in ["", &format!("tls: {{certificate: {certificate:?}, key: {key:?}}}")] {
        let registry = Registry::start(Some("ann:open:sesame"), tls);
        let reference = push(&host, &registry, "--dest-creds ann:open:sesame", "private");
        assert_fails(
            host.pull(&reference, None).await,
            ErrorKind::Denied,
            "give image_pull_secret",
        );
        assert_fails(host.pull(&reference, Some("ann:wrong")).await, ErrorKind::Denied, "password");
        let image = host.pull(&reference, Some("ann:open:sesame\n")).await.unwrap();
        assert_is_the_layout(&host, &image).await;
    }
}

#[tokio::test]
async fn a_pull_carries_on_where_dropped_connections_left_it() {
    let host = host_with_layout();
    let registry = Registry::open();
    push(&host, &registry, "", "app");

    // The first connections die at once, and the rest after passing 100 kB.
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let reference = format!("{}/app", listener.local_addr().unwrap());
    let passed = Arc::new(AtomicU64::new(0));
    let (upstream, counter) = (registry.address.clone(), passed.clone());
    let _proxy = AbortOnDropHandle::new(tokio::spawn(async move {
        for allowed in [0, 0, 0, 300].into_iter().chain(std::iter::repeat(100_000)) {
            let (mut client, _) = listener.accept().await.unwrap();
            let (mut server, counter) =
                (TcpStream::connect(&upstream).await.unwrap(), counter.clone());
            tokio::spawn(async move {
                let ((mut asks, mut to_client), (answers, mut to_server)) =
                    (client.split(), server.split());
                let mut answers = answers.take(allowed);
                tokio::select! {
                    _ = tokio::io::copy(&mut asks, &mut to_server) => {}
                    _ = tokio::io::copy(&mut answers, &mut to_client) => {}
                }
                counter.fetch_add(allowed - answers.limit(), Ordering::Relaxed);
                let _ = to_client.shutdown().await;
            });
        }
    }));

    let image = host.pull(&reference, None).await.unwrap();
    assert_is_the_layout(&host, &image).await;
    assert!(image.size_bytes > 700_000, "the layer must outlast the retries of one position");
    assert!(passed.load(Ordering::Relaxed) < 2 * image.size_bytes);
}

#[tokio::test]
async fn skopeos_archives_are_imported_plain_or_compressed() {
    let source = host_with_layout();
    for format in ["oci-archive", "docker-archive"] {
        let script = format!("{SKOPEO} oci:layout:1 {format}:{format}.tar:app:1; cat {format}.tar");
        let archive = sh(&source.dir, &script);
        let host = Host::new();
        let image = host.import(&archive).await.unwrap();
        assert_is_the_layout(&host, &image).await;
        for compress in [gzip, zstd] {
            assert_eq!(host.import(&compress(&archive)).await.unwrap(), image);
        }
        assert_eq!(host.cached_and_partial(), (2, 0));
    }
}
