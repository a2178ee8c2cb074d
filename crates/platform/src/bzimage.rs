//! Takes the kernel's ELF out of a `bzImage`. VMMs load that directly, so no boot pays for
//! decompressing it.
//!
//! The x86 boot protocol puts these little-endian fields at fixed places:
//!
//! | Offset | Bytes | Field |
//! |---|---|---|
//! | `0x1f1` | 1 | the number of 512-byte setup sectors that follow the boot sector |
//! | `0x202` | 4 | `HdrS` |
//! | `0x248` | 4 | where the payload starts, counted from the end of those sectors |
//! | `0x24c` | 4 | the payload's length |
//!
//! The payload is the compressed ELF followed by the ELF's length in four bytes. Debian uses zstd.

use anyhow::{Context, Result, ensure};

const SECTOR: usize = 512;

pub(crate) fn extract_elf(bzimage: &[u8]) -> Result<Vec<u8>> {
    ensure!(bzimage.get(0x202..0x206) == Some(b"HdrS"), "it is not an x86 bzImage");
    let (compressed, elf_length) = payload(bzimage).context("its payload is cut short")?;
    let elf = zstd::bulk::decompress(compressed, elf_length)
        .context("its payload does not decompress as zstd")?;
    ensure!(elf.starts_with(b"\x7fELF"), "its payload is not an ELF file");
    Ok(elf)
}

fn payload(bzimage: &[u8]) -> Option<(&[u8], usize)> {
    let field = |at| Some(u32::from_le_bytes(*bzimage.get(at..)?.first_chunk()?) as usize);
    let start = (1 + usize::from(*bzimage.get(0x1f1)?)) * SECTOR + field(0x248)?;
    let (compressed, elf_length) = bzimage.get(start..start + field(0x24c)?)?.split_last_chunk()?;
    Some((compressed, u32::from_le_bytes(*elf_length) as usize))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn bzimage(content: &[u8], setup_sectors: u8, offset: u32) -> Vec<u8> {
        let mut payload = zstd::bulk::compress(content, 1).unwrap();
        payload.extend((content.len() as u32).to_le_bytes());
        let mut image = vec![0; (1 + usize::from(setup_sectors)) * SECTOR + offset as usize];
        image[0x1f1] = setup_sectors;
        image[0x202..0x206].copy_from_slice(b"HdrS");
        image[0x248..0x24c].copy_from_slice(&offset.to_le_bytes());
        image[0x24c..0x250].copy_from_slice(&(payload.len() as u32).to_le_bytes());
        image.extend(payload);
        image
    }

    #[test]
    fn a_payload_that_is_no_elf_is_refused() {
        let error = extract_elf(&bzimage(b"plain text", 1, 0)).unwrap_err();
        assert_eq!(error.to_string(), "its payload is not an ELF file");
    }

    #[test]
    fn an_image_cut_anywhere_is_refused() {
        let image = bzimage(b"\x7fELF kernel", 1, 7);
        for length in 0..image.len() {
            assert!(extract_elf(&image[..length]).is_err(), "{length} bytes were accepted");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_elf_is_found_wherever_the_header_puts_it(
            body: Vec<u8>, trailer: Vec<u8>, setup_sectors in 1..64u8, offset in 0..4096u32,
        ) {
            let elf = [b"\x7fELF", &body[..]].concat();
            let image = [bzimage(&elf, setup_sectors, offset), trailer].concat();
            prop_assert_eq!(extract_elf(&image).unwrap(), elf);
        }
    }
}
