//! Archives in each layout, and broken ones.

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use glac_image::ErrorKind;
use serde_json::json;

use crate::support::images::{Tar, TestImage, config, digest, gzip, noise, zstd};
use crate::support::{Host, assert_fails, until};

fn layer() -> Vec<u8> {
    Tar::new().file("a", noise(20_000)).done()
}

fn old_docker_save(manifest: &serde_json::Value) -> Tar {
    Tar::new()
        .file("1/layer.tar", layer())
        .symlink("2/layer.tar", "../1/layer.tar")
        .file("c.json", config(&[layer(), layer()]))
        .file("manifest.json", manifest.to_string())
}

#[tokio::test]
async fn an_old_docker_save_may_repeat_a_layer_through_a_symlink() {
    let manifest = json!([{"Config": "c.json", "Layers": ["1/layer.tar", "2/layer.tar"]}]);
    let empty_index = r#"{"schemaVersion": 2, "manifests": null}"#;
    for archive in
        [old_docker_save(&manifest), old_docker_save(&manifest).file("index.json", empty_index)]
    {
        let host = Host::new();
        let image = host.import(&archive.done()).await.unwrap();
        assert_eq!(image.digest, digest(&config(&[layer(), layer()])));
        assert_eq!((image.layers.len(), host.cached_and_partial()), (2, (1, 0)));
        assert!(host.build(&image).await.unwrap().read("/a") == noise(20_000));
    }
}

#[tokio::test]
async fn a_new_docker_save_needs_only_this_platforms_blobs() {
    let image = TestImage::stored_as(&[layer()], &[gzip(&layer())]);
    let archive = image.clone().indexed().oci_archive().file("manifest.json", "[]").done();
    let host = Host::new();
    let blobs = host.blobs.clone();
    let upload = stream::iter([Ok(Bytes::from(archive))]);
    let imported = tokio::spawn(async move { blobs.import(upload).await }).await.unwrap();
    assert_eq!(imported.unwrap().digest, image.top);
}

#[tokio::test]
async fn a_broken_archive_is_refused_with_its_cause_and_leaves_nothing() {
    let good = TestImage::new(&[layer()]);
    let whole = good.oci_archive().done();
    let altered = |change: fn(&mut TestImage)| {
        let mut image = good.clone();
        change(&mut image);
        image.oci_archive().done()
    };
    let of_layers =
        |tar: Vec<u8>, stored| TestImage::stored_as(&[tar], &[stored]).oci_archive().done();
    let saved = |layers: &[&str]| json!({"Config": "c.json", "Layers": layers});
    let two = json!({"manifests": [{"digest": good.top}, {"digest": digest(b"")}]}).to_string();
    let escaping = Tar::new().file("../x", "").done();
    let mut bad_checksum = gzip(&whole);
    *bad_checksum.iter_mut().nth_back(5).unwrap() ^= 1;

    for (archive, cause) in [
        (vec![], "neither index.json nor manifest.json"),
        (layer(), "docker export"),
        (b"hello".to_vec(), "no tar archive"),
        (noise(5000), "no tar archive"),
        (whole[..10_000].to_vec(), "ends early"),
        (gzip(&whole)[..10_000].to_vec(), "decompressing"),
        (zstd(&whole)[..10_000].to_vec(), "decompressing"),
        (bad_checksum, "decompressing"),
        (Tar::new().file("index.json", "{").done(), "malformed"),
        (Tar::new().file("index.json", vec![b' '; 5 << 20]).done(), "4 MiB"),
        (Tar::new().file("index.json", two).done(), "2 images"),
        (Tar::new().entry("big", b"", |header| header.set_size(1 << 40)).done(), "16 GiB"),
        (altered(|image| drop(image.blobs.remove(&image.layers[0]))), "is missing"),
        (
            altered(|image| image.blobs.get_mut(&image.layers[0]).unwrap()[600] ^= 1),
            "digest should",
        ),
        (of_layers(layer(), Tar::new().done()), "diff ID"),
        (of_layers(noise(600), noise(600)), "no tar archive"),
        (of_layers(escaping.clone(), escaping), "leave the image's root"),
        (old_docker_save(&json!([saved(&[]), saved(&[])])).done(), "2 images"),
        (old_docker_save(&json!([saved(&["1/layer.tar"])])).done(), "config lists 2"),
        (old_docker_save(&json!([saved(&["l"])])).symlink("l", "l").done(), "is missing"),
    ] {
        let host = Host::new();
        assert_fails(host.import(&archive).await, ErrorKind::Invalid, cause);
        assert_eq!(host.cached_and_partial(), (0, 0), "{cause}");
    }
}

#[tokio::test]
async fn an_upload_that_breaks_off_or_is_dropped_leaves_nothing() {
    let host = Host::new();
    let start = Bytes::from(TestImage::new(&[layer()]).oci_archive().done()).slice(..10_000);
    let broken = stream::iter([Ok(start.clone()), Err(std::io::Error::other("reset"))]);
    assert_fails(host.blobs.import(broken).await, ErrorKind::Invalid, "broke off (reset)");
    assert_eq!(host.cached_and_partial(), (0, 0));

    tokio::select! {
        ended = host.blobs.import(stream::iter([Ok(start)]).chain(stream::pending())) => {
            panic!("it ended: {ended:?}");
        }
        () = until("the import has begun", || host.cached_and_partial() == (0, 1)) => {}
    }
    until("its files are gone", || host.cached_and_partial() == (0, 0)).await;
}

#[tokio::test]
async fn garbage_is_refused_before_the_upload_ends() {
    let endless = stream::iter([Ok(Bytes::from(noise(5000)))]).chain(stream::pending());
    assert_fails(Host::new().blobs.import(endless).await, ErrorKind::Invalid, "no tar archive");
}
