//! What `scripts/fuzz` runs: the forms that are read from an object store.

/// The input is a manifest's root or page, a patch, or a head before its compression.
pub mod objects {
    use crate::bucket;
    use crate::store::blocks::Blocks;
    use crate::store::digest::Digest;
    use crate::store::head::Head;
    use crate::store::manifest::{Manifest, References};
    use crate::store::patch::{self, Outline};
    use crate::store::{BLOCK, MAX_SIZE};

    pub fn run(bytes: &[u8]) {
        let digest = Digest([0; 32]);
        let _ = References::decode(digest, bytes);
        let _ = Manifest::decode(digest, bytes).map(|manifest| manifest.count());
        for part in patch::decode(bytes).iter().flatten() {
            let runs = Vec::from_iter(part.runs(Blocks::ALL));
            assert!(runs.iter().all(|(offset, data)| offset + data.len() as u64 <= MAX_SIZE));
            let length: usize = runs.iter().map(|(_, data)| data.len()).sum();
            assert_eq!(length as u64, part.blocks.count() * BLOCK);
        }
        if let Some(head) = head_in(bytes) {
            let stored = head.encode().expect("it is only JSON");
            assert_eq!(Head::decode(&stored, "a head").ok(), Some(head));
        }
    }

    pub fn seeds() -> Vec<Vec<u8>> {
        let (three, hash) = (&3u64.to_le_bytes()[..], Digest([7; 32]));
        let outline = Outline { blocks: [(1, Blocks(4))].into_iter().collect(), whole: [2].into() };
        let image = serde_json::json!({
            "size": 1, "manifest": hash, "patches": [hash], "bytes": 1, "inherited": 1,
            "replication": "sync",
        });
        let parts = serde_json::json!({"a": {"disk": image}, "b": {"inline": "AA=="}});
        vec![
            [b"glacpag1", three, &hash.0].concat(),
            [b"glacman2", three, &hash.0, three].concat(),
            outline.encode(&[(1, vec![7; BLOCK as usize])].into()),
            serde_json::json!({"version": 1, "is_urgent": true, "parts": parts}).to_string().into(),
        ]
    }

    fn head_in(json: &[u8]) -> Option<Head> {
        Head::decode(&bucket::compress(json).ok()?, "a head").ok()
    }

    #[test]
    fn each_seed_is_of_its_form_and_passes() {
        let seeds = seeds();
        seeds.iter().for_each(|seed| run(seed));
        assert!(seeds[..2].iter().all(|seed| References::decode(Digest([0; 32]), seed).is_ok()));
        assert!(patch::decode(&seeds[2]).is_some() && head_in(&seeds[3]).is_some());
    }
}
