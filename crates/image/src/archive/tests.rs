use proptest::prelude::*;

use super::*;

fn read_all(bytes: &[u8]) -> Result<Vec<(Entry, Vec<u8>)>> {
    let (mut archive, mut entries) = (Archive::new(decompress(bytes)?), Vec::new());
    while let Some(entry) = archive.next_entry()? {
        let mut content = Vec::new();
        archive.read_to_end(&mut content)?;
        entries.push((entry, content));
    }
    archive.finish()?;
    Ok(entries)
}

fn append(tar: &mut tar::Builder<Vec<u8>>, path: &str, uid: u32, xattr: &[u8], content: &[u8]) {
    tar.append_pax_extensions([("SCHILY.xattr.user.x", xattr)]).unwrap();
    let mut header = tar::Header::new_gnu();
    header.set_size(content.len() as u64);
    header.set_uid(uid.into());
    tar.append_data(&mut header, path, content).unwrap();
}

fn sample() -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    append(&mut tar, &"long".repeat(40), 1, b"\n", b"content");
    let sparse = [("GNU.sparse.size", &b"90"[..]), ("GNU.sparse.map", b"10,2,80,1")];
    tar.append_pax_extensions(sparse).unwrap();
    let mut header = tar::Header::new_ustar();
    header.set_size(3);
    tar.append_data(&mut header, "sparse", &b"abc"[..]).unwrap();
    tar.into_inner().unwrap()
}

#[test]
fn times_may_be_negative_and_fractional() {
    let time = |text: &str| header::time(text.as_bytes()).map(|t| (t.seconds, t.nanos)).ok();
    assert_eq!(time("5"), Some((5, 0)));
    assert_eq!(time("5.0000000019"), Some((5, 1)));
    assert_eq!(time("-0.25"), Some((-1, 750_000_000)));
    assert_eq!(time("5.x"), None);
    assert_eq!(number::<i64>(&[0xff; 12]).unwrap(), -1);
}

#[test]
fn the_last_file_needs_no_padding_but_all_of_its_content() {
    let whole = sample();
    let end = whole.iter().rposition(|&byte| byte != 0).unwrap() + 1;
    assert_eq!(read_all(&whole[..end]).unwrap()[1].1, b"abc");
    assert!(read_all(&whole[..end - 1]).unwrap_err().to_string().contains("ends early"));
}

#[test]
fn a_huge_extension_is_refused_from_its_header() {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(tar::EntryType::GNULongName);
    header.set_size(1 << 40);
    header.set_cksum();
    assert!(read_all(header.as_bytes()).unwrap_err().to_string().contains("1 MiB"));
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn what_another_writer_wrote_is_read_back(
        files in prop::collection::vec(
            ("[a-z]{1,90}(/[a-z]{1,90}){0,3}", any::<u32>(), any::<Vec<u8>>(), 0..1100usize),
            0..4,
        )
    ) {
        let mut tar = tar::Builder::new(Vec::new());
        for (path, uid, xattr, size) in &files {
            append(&mut tar, path, *uid, xattr, &vec![7; *size]);
        }
        let entries = read_all(&tar.into_inner().unwrap()).unwrap();
        prop_assert_eq!(entries.len(), files.len());
        for ((entry, content), (path, uid, xattr, size)) in entries.into_iter().zip(files) {
            prop_assert_eq!((entry.path, entry.attributes.uid), (path.into_bytes(), uid));
            prop_assert_eq!(entry.attributes.xattrs, [(b"user.x".to_vec(), xattr)]);
            prop_assert_eq!(content, vec![7; size]);
        }
    }

    #[test]
    fn damage_is_blamed_on_the_archive(
        damage in prop::collection::vec((0..5120usize, any::<u8>()), 1..40),
    ) {
        let mut bytes = sample();
        let headers: Vec<_> = (0..bytes.len()).step_by(BLOCK)
            .filter(|&at| bytes[at + 257..].starts_with(b"ustar"))
            .collect();
        damage.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        // With true checksums the damage reaches the parsers behind them.
        for at in headers {
            let mut header = tar::Header::from_byte_slice(&bytes[at..at + BLOCK]).clone();
            header.set_cksum();
            bytes[at..at + BLOCK].copy_from_slice(header.as_bytes());
        }
        match read_all(&bytes) {
            Ok(all) => prop_assert!(all.iter().all(|(e, c)| e.stored_bytes == c.len() as u64)),
            Err(error) => prop_assert_eq!(error.kind(), crate::ErrorKind::Invalid),
        }
    }
}
