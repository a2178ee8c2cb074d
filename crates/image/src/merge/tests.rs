use std::collections::BTreeMap;

use proptest::prelude::*;

use super::*;
use crate::tree::{Attributes, Content};

/// Reads `dir/`, `link -> target`, `link = target` or `file`. The uid tells entries apart.
fn entry(line: &str, uid: u32) -> Entry {
    let (path, kind) = if let Some((path, target)) = line.split_once(" -> ") {
        (path, EntryKind::Symlink(target.into()))
    } else if let Some((path, target)) = line.split_once(" = ") {
        (path, EntryKind::HardLink(target.into()))
    } else if let Some(path) = line.strip_suffix('/') {
        (path, EntryKind::Directory)
    } else {
        (line, EntryKind::File(Content { size: 0, pieces: vec![] }))
    };
    let attributes = Attributes { uid, ..Attributes::default() };
    Entry { path: path.into(), kind, attributes, stored_bytes: 0, metadata_bytes: 0 }
}

/// Each path, with a slash if it is a folder's, and the number of the entry that made it.
type Listing = BTreeMap<String, u32>;

fn merged<S: AsRef<str>>(layers: &[impl AsRef<[S]>]) -> Result<Listing> {
    let (mut tree, mut uids) = (Tree::new(), 1..);
    for layer in layers {
        let entries = layer.as_ref().iter().zip(&mut uids).map(|(l, uid)| entry(l.as_ref(), uid));
        apply(&mut tree, entries.collect(), &mut Budget::default())?;
    }
    let (mut listing, mut folders) = (Listing::new(), vec![(ROOT, String::new())]);
    while let Some((folder, prefix)) = folders.pop() {
        for (name, &id) in &tree.directory(folder).children {
            let mut path = format!("{prefix}{}", name.escape_ascii());
            if tree[id].kind.is_directory() {
                path.push('/');
                folders.push((id, path.clone()));
            }
            listing.insert(path, tree[id].attributes.uid);
        }
    }
    Ok(listing)
}

fn paths(layers: &[&[&str]]) -> String {
    merged(layers).unwrap().into_keys().collect::<Vec<_>>().join(" ")
}

#[test]
fn markers_hide_only_lower_layers_wherever_they_stand() {
    assert_eq!(paths(&[&["d/old"], &["d/.env", "d/.wh..wh..opq"]]), "d/ d/.env");
    assert_eq!(paths(&[&["d/old"], &["d/new", ".wh.d"]]), "d/ d/new");
    assert_eq!(paths(&[&["t/x", "u"], &[".wh.t", "t/.wh.x"]]), "u");
    assert_eq!(paths(&[&["a", "b", "c"], &[".wh.a/", ".wh.b = .wh.a", ".wh.gone"]]), "c");
    assert_eq!(paths(&[&["d/x"], &["d/.wh..", "d/.wh...", "d/.wh.", ".wh..wh.plnk/1"]]), "d/ d/x");
}

#[test]
fn a_marker_follows_a_symlink_only_if_the_link_stays() {
    let lower: &[&str] = &["real/x", "link -> real"];
    assert_eq!(paths(&[lower, &["link/.wh.x"]]), "link real/");
    assert_eq!(paths(&[lower, &["link/.wh..wh..opq", "link/"]]), "link/ real/ real/x");
    assert_eq!(paths(&[lower, &["link/.wh.x", ".wh.link"]]), "real/ real/x");
}

#[test]
fn any_pair_but_two_folders_replaces_and_leaves_the_old_target_alone() {
    let kinds = ["env", "env/", "env -> /busybox", "env = busybox"];
    for (lower, upper) in kinds.iter().flat_map(|lower| kinds.map(|upper| (*lower, upper))) {
        let child = if lower == "env/" { "env/child" } else { "other" };
        let listing = merged(&[&["busybox", lower, child][..], &[upper]]).unwrap();
        let name = if upper == "env/" { "env/" } else { "env" };
        assert_eq!(listing[name], if upper.contains('=') { 1 } else { 4 }, "{lower}, {upper}");
        assert_eq!(listing["busybox"], 1);
        assert_eq!(listing.contains_key("env/child"), lower == "env/" && upper == "env/");
    }
}

#[test]
fn symlinks_resolve_inside_the_root() {
    assert_eq!(paths(&[&["a/up -> ../../../etc", "a/up/x"]]), "a/ a/up etc/ etc/x");
    assert_eq!(paths(&[&["a/abs -> /etc"], &["a/abs/x", "y = a/abs/x"]]), "a/ a/abs etc/ etc/x y");
}

#[test]
fn impossible_entries_are_refused_by_name() {
    for (layer, cause) in [
        (&["a -> b", "b -> a", "a/x"][..], "too many levels"),
        (&["file", "link -> file", "link/x"], "not a folder"),
        (&["a = missing"], "no file in the image"),
        (&["d/", "a = d"], "no file in the image"),
        (&["a -> "], "no target"),
        (&[""], "root must be a folder"),
    ] {
        let error = merged(&[layer]).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

/// The rules again, on a flat map of paths. `None` if the image is refused.
fn model(layers: &[Vec<String>]) -> Option<Listing> {
    let (mut listing, mut uids) = (Listing::new(), 1..);
    let remove = |listing: &mut Listing, path: &str| {
        listing.retain(|key, _| key != path && !key.starts_with(&format!("{path}/")));
    };
    for layer in layers {
        for line in layer {
            if let Some(folder) = line.strip_suffix(".wh..wh..opq") {
                listing.retain(|key, _| key == folder || !key.starts_with(folder));
            } else if line.contains(".wh.") {
                remove(&mut listing, &line.replace(".wh.", ""));
            }
        }
        for (line, uid) in layer.iter().zip(&mut uids).filter(|(line, _)| !line.contains(".wh.")) {
            let (path, target) =
                line.split_once(" = ").map_or((&**line, None), |(p, t)| (p, Some(t)));
            for (slash, _) in path.match_indices('/') {
                listing.remove(&path[..slash]);
                listing.entry(path[..=slash].into()).or_insert(0);
            }
            let uid = target.map_or(Some(uid), |target| listing.get(target).copied())?;
            if !path.ends_with('/') {
                remove(&mut listing, path);
            }
            listing.insert(path.into(), uid);
        }
    }
    Some(listing)
}

proptest! {
    #![proptest_config(crate::seeded(1000))]

    #[test]
    fn merging_agrees_with_a_flat_model(
        layers in prop::collection::vec(
            prop::collection::vec(
                prop_oneof![
                    8 => "([ab]/){0,2}[ab]/?",
                    3 => r"([ab]/){0,2}\.wh\.(a|b|\.wh\.\.opq)",
                    1 => "([ab]/)?[ab] = ([ab]/)?[ab]",
                ],
                0..7,
            ),
            1..4,
        )
    ) {
        prop_assert_eq!(merged(&layers).ok(), model(&layers));
    }
}
