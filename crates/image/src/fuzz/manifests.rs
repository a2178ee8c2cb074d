//! The input is a manifest, an index, a config, a reference or a registry's challenge.

use serde_json::json;

use crate::manifest::{self, Step};
use crate::reference::Reference;
use crate::registry::challenge;
use crate::{ROOT_DISK_BYTES, digest};

pub fn run(bytes: &[u8]) {
    // Each digest that is let through becomes part of a path or a URL.
    let check = |digest: &str| assert!(digest::hex(digest).is_ok(), "{digest:?} was accepted");
    match manifest::step(bytes) {
        Ok(Step::Follow(digest)) => check(&digest),
        Ok(Step::Found(found)) => {
            found.layers.iter().chain([&found.config]).for_each(|blob| check(&blob.digest));
            assert!(found.layers.iter().map(|layer| layer.size).sum::<u64>() <= ROOT_DISK_BYTES);
        }
        Err(_) => {}
    }
    if let Ok(image) = manifest::image(String::new(), bytes, vec![(digest::of(b""), 1)]) {
        check(&image.layers[0].diff_id);
    }

    let Ok(text) = str::from_utf8(bytes) else { return };
    challenge::parse(text);
    if let Ok(reference) = text.parse::<Reference>() {
        let path = format!("/v2/{}/manifests/{}", reference.repository(), reference.version());
        let url = reqwest::Url::parse(&format!("https://{}{path}", reference.authority()));
        assert_eq!(url.as_ref().map(reqwest::Url::path), Ok(&*path), "{reference}");
        assert_eq!(reference.to_string().parse::<Reference>().ok(), Some(reference));
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let digest = digest::of(b"");
    let blob = |kind| json!({"mediaType": kind, "digest": digest, "size": 2, "annotations": {}});
    let platform = json!({"os": "linux", "architecture": "amd64", "variant": "v2"});
    let run = json!({"Env": ["A=1"], "Cmd": null, "User": "1:1", "ExposedPorts": {"80/tcp": {}}});
    let documents = [
        json!({"schemaVersion": 2, "config": blob(""), "layers": [blob("tar+gzip")]}),
        json!({"manifests": [{"digest": digest, "platform": platform}, blob("")]}),
        json!({"os": "linux", "config": run, "rootfs": {"diff_ids": [digest]}}),
    ];
    let texts = [
        format!("registry.test:5000/team/app:1.0@{digest}"),
        "[::1]:5000/a__b.c".into(),
        r#"Bearer realm="https://a.test/token",scope="x:pull,push", Basic realm=r"#.into(),
    ];
    documents.iter().map(ToString::to_string).chain(texts).map(Vec::from).collect()
}

#[test]
fn each_seed_is_of_its_form_and_passes() {
    let seeds = seeds();
    seeds.iter().for_each(|seed| run(seed));
    assert!(seeds[..2].iter().all(|seed| manifest::step(seed).is_ok()));
    assert!(seeds[3..5].iter().all(|it| str::from_utf8(it).unwrap().parse::<Reference>().is_ok()));
}
