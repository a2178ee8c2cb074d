//! Files as tar archives, for the `copy` steps of a build. Each half is a program of its own.
//!
//! An archive that stands for a folder's content begins with that folder, as `./`.

mod pack;
mod unpack;

use std::io;
use std::path::Path;

pub use pack::pack;
pub use unpack::unpack;

fn about(path: &Path, error: &io::Error) -> io::Error {
    io::Error::other(format!("{}: {}", path.display(), crate::fault::describe(error)))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::{MetadataExt, symlink};

    use super::*;

    #[test]
    fn files_land_where_docker_would_put_them() {
        let dir = tempfile::tempdir().unwrap();
        let at = |name: &str| format!("{}/{name}", dir.path().display());
        let copy = |from: &[&str], to: &str, owner: &str, mode: &str| {
            let (from, mut archive) = (Vec::from_iter(from.iter().map(|it| at(it))), Vec::new());
            pack(&Vec::from_iter(from.iter().map(String::as_str)), &mut archive)?;
            unpack(&archive[..], &at(to), owner, mode)
        };
        fs::create_dir_all(at("src/sub")).unwrap();
        fs::write(at("src/a.txt"), "a").unwrap();
        fs::write(at("src/sub/c"), "c").unwrap();
        fs::hard_link(at("src/a.txt"), at("src/b.txt")).unwrap();
        symlink("sub/c", at("src/link")).unwrap();

        copy(&["src"], "whole", "", "").unwrap();
        assert_eq!(fs::metadata(at("whole/b.txt")).unwrap().nlink(), 2);
        assert_eq!(fs::read_link(at("whole/link")).unwrap(), Path::new("sub/c"));
        copy(&["src/link"], "new/renamed", "7", "4750").unwrap();
        let [file, folder] = ["new/renamed", "new"].map(|it| fs::symlink_metadata(at(it)).unwrap());
        assert_eq!((file.uid(), file.gid(), file.mode(), folder.uid()), (7, 7, 0o104_750, 7));
        copy(&["src/a.txt"], "new", "", "").unwrap();
        copy(&["src/*.txt", "src/*.none"], "many/", "", "").unwrap();
        symlink("new", at("sub")).unwrap();
        copy(&["src"], ".", "", "").unwrap();
        for (path, content) in [("new/a.txt", "a"), ("many/b.txt", "a"), ("new/c", "c")] {
            assert_eq!(fs::read_to_string(at(path)).unwrap(), content);
        }

        for (from, cause) in [("src/*.txt", "must end in /"), ("absent", "absent: No such file")] {
            assert!(copy(&[from], "one", "", "").unwrap_err().to_string().contains(cause));
        }
    }
}
