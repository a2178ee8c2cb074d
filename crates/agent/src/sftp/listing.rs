//! The line that `ls -l` shows for a file, which the protocol leaves to the server.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use crate::accounts::Accounts;

const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

const HALF_A_YEAR: u64 = 182 * 24 * 3600;

pub fn line(accounts: &Accounts, name: &[u8], file: &Metadata) -> Vec<u8> {
    let (user, group) = (accounts.user_name(file.uid()), accounts.group_name(file.gid()));
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64;
    let (mode, links, size, date) =
        (mode(file.mode()), file.nlink(), file.len(), date(file.mtime(), now));
    [format!("{mode} {links:>4} {user:<8} {group:<8} {size:>8} {date} ").as_bytes(), name].concat()
}

fn mode(bits: u32) -> String {
    let kind = b"?pc?d?b?-?l?s???"[bits as usize >> 12 & 15];
    let rights = [(6, 0o4000, b"Ss"), (3, 0o2000, b"Ss"), (0, 0o1000, b"Tt")].map(
        |(shift, special, marks)| {
            let pick = |bit: u32, marks: &[u8; 2]| marks[usize::from(bits >> shift & bit != 0)];
            [
                pick(4, b"-r"),
                pick(2, b"-w"),
                pick(1, if bits & special == 0 { b"-x" } else { marks }),
            ]
        },
    );
    [kind].iter().chain(rights.as_flattened()).map(|mark| char::from(*mark)).collect()
}

/// In UTC.
fn date(time: i64, now: i64) -> String {
    // SAFETY: zeros are a valid `tm`, and the call writes only to that.
    let parts = unsafe {
        let mut parts: libc::tm = std::mem::zeroed();
        libc::gmtime_r(&time, &mut parts);
        parts
    };
    let day = format!("{} {:>2}", MONTHS[parts.tm_mon as usize % 12], parts.tm_mday);
    if now.abs_diff(time) < HALF_A_YEAR {
        format!("{day} {:02}:{:02}", parts.tm_hour, parts.tm_min)
    } else {
        format!("{day} {:>5}", i64::from(parts.tm_year) + 1900)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modes_and_dates_look_as_ls_shows_them() {
        assert_eq!(
            [0o104755, 0o041770, 0o120777].map(mode),
            ["-rwsr-xr-x", "drwxrwx--T", "lrwxrwxrwx"]
        );
        assert_eq!(
            [date(1e9 as _, 1e9 as _), date(1e9 as _, 2e9 as _)],
            ["Sep  9 01:46", "Sep  9  2001"]
        );
    }
}
