//! Watching a folder: `watch deep|shallow FOLDER`, which runs as an ordinary command.
//!
//! Each record of its output is a letter, a path and a NUL. The first is `B`, once it has begun.
//! The others are `C`reated, `W`ritten, `D`eleted, `M`oved away, `A`ttributes, and `O`verflow.
//! It ends when the folder has gone.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fmt::Display;
use std::fs;
use std::io::{self, BufWriter, Write};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use super::change::DRAFT;

const LETTERS: [(ReadFlags, u8); 6] = [
    (ReadFlags::CREATE, b'C'),
    (ReadFlags::MOVED_TO, b'C'),
    (ReadFlags::MODIFY, b'W'),
    (ReadFlags::DELETE, b'D'),
    (ReadFlags::MOVED_FROM, b'M'),
    (ReadFlags::ATTRIB, b'A'),
];

struct Watcher<'a, W> {
    inotify: &'a OwnedFd,
    root: &'a Path,
    is_deep: bool,
    folders: HashMap<i32, PathBuf>,
    /// That of the latest move of a draft, whose arrival is a write and no creation.
    draft_cookie: Option<u32>,
    output: W,
}

pub fn run(root: &Path, is_deep: bool, output: impl Write) -> io::Result<()> {
    let (inotify, output) = (&inotify::init(CreateFlags::CLOEXEC)?, BufWriter::new(output));
    let folders = HashMap::new();
    let mut watcher = Watcher { inotify, root, is_deep, folders, draft_cookie: None, output };
    watcher.add(root.into(), false)?;
    watcher.say(b'B', "".as_ref())?;

    let mut buffer = vec![MaybeUninit::uninit(); 64 << 10];
    let mut events = inotify::Reader::new(inotify, &mut buffer);
    while !watcher.folders.is_empty() {
        if events.is_buffer_empty() {
            watcher.output.flush()?;
        }
        watcher.hear(&events.next()?)?;
    }
    watcher.output.flush()
}

impl<W: Write> Watcher<'_, W> {
    fn hear(&mut self, event: &inotify::Event) -> io::Result<()> {
        let flags = event.events();
        if flags.contains(ReadFlags::QUEUE_OVERFLOW) {
            self.add(self.root.into(), false)?;
            return self.say(b'O', self.root);
        }
        let Some(folder) = self.folders.get(&event.wd()) else { return Ok(()) };
        let Some(name) = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes())) else {
            if folder == self.root && flags.intersects(ReadFlags::IGNORED | ReadFlags::MOVE_SELF) {
                self.folders.clear();
                return self.say(b'D', self.root);
            }
            if flags.contains(ReadFlags::IGNORED) {
                self.folders.remove(&event.wd());
            }
            return Ok(());
        };
        if name.as_bytes().starts_with(DRAFT.as_bytes()) {
            self.draft_cookie = flags.contains(ReadFlags::MOVED_FROM).then_some(event.cookie());
            return Ok(());
        }
        let path = folder.join(name);
        // This is what the kernel calls a file that has no name yet.
        let number = name.to_str().and_then(|it| it.strip_prefix('#')?.parse::<u64>().ok());
        if number.is_some() && flags.contains(ReadFlags::ATTRIB) && !path.exists() {
            return Ok(());
        }
        let letter = LETTERS.iter().find(|(flag, _)| flags.contains(*flag));
        let Some(&(_, letter)) = letter.filter(|_| self.draft_cookie != Some(event.cookie()))
        else {
            return Ok(());
        };
        self.say(letter, &path)?;
        match (letter, self.is_deep && flags.contains(ReadFlags::ISDIR)) {
            (b'C', true) => self.add(path, true)?,
            (b'M', true) => {
                for (watch, _) in self.folders.extract_if(|_, it| it.starts_with(&path)) {
                    let _ = inotify::remove_watch(self.inotify, watch);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// What a folder that `is_new` holds may have come before it was watched, and is told as created.
    fn add(&mut self, folder: PathBuf, is_new: bool) -> io::Result<()> {
        let wanted =
            WatchFlags::from_iter(LETTERS.map(|(it, _)| WatchFlags::from_bits_retain(it.bits())))
                | WatchFlags::MOVE_SELF
                | WatchFlags::ONLYDIR
                | WatchFlags::EXCL_UNLINK;
        let mut waiting = vec![folder];
        while let Some(folder) = waiting.pop() {
            let refuse = |why: &dyn Display| {
                Err(io::Error::other(format!("cannot watch {}: {why}", folder.display())))
            };
            let watch = match inotify::add_watch(self.inotify, &folder, wanted) {
                Ok(watch) => watch,
                Err(Errno::NOSPC) => {
                    let why = "too many folders are watched; raise fs.inotify.max_user_watches";
                    return refuse(&why);
                }
                Err(error) if folder == self.root => return refuse(&io::Error::from(error)),
                // It has gone again, or is not this user's to read.
                Err(_) => continue,
            };
            self.folders.insert(watch, folder.clone());
            let entries = self.is_deep.then(|| fs::read_dir(folder).ok()).flatten();
            for entry in entries.into_iter().flatten().flatten() {
                if is_new && !entry.file_name().as_bytes().starts_with(DRAFT.as_bytes()) {
                    self.say(b'C', &entry.path())?;
                }
                waiting.extend(entry.file_type().is_ok_and(|it| it.is_dir()).then(|| entry.path()));
            }
        }
        Ok(())
    }

    fn say(&mut self, letter: u8, path: &Path) -> io::Result<()> {
        self.output.write_all(&[&[letter], path.as_os_str().as_bytes(), b"\0"].concat())
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    #[test]
    fn new_folders_are_followed_moved_ones_are_not_and_the_end_of_the_root_is_its_end() {
        let scratch = tempfile::tempdir().unwrap();
        let at = |name: &str| scratch.path().join(name);
        fs::create_dir(at("root")).unwrap();
        let ((reader, writer), root) = (io::pipe().unwrap(), at("root"));
        let watcher = std::thread::spawn(move || run(&root, true, writer));
        let mut records = BufReader::new(reader).split(0).map(|record| {
            String::from_utf8(record.unwrap())
                .unwrap()
                .replace(scratch.path().to_str().unwrap(), " ")
        });
        let mut expect = |wanted: &[&str]| {
            assert_eq!(Vec::from_iter(records.by_ref().take(wanted.len())), wanted)
        };
        expect(&["B"]);

        fs::create_dir_all(at("outside/below")).unwrap();
        fs::rename(at("outside"), at("root/a")).unwrap();
        expect(&["C /root/a", "C /root/a/below"]);
        fs::write(at("root/a/below/file"), "x").unwrap();
        expect(&["C /root/a/below/file", "W /root/a/below/file"]);
        fs::rename(at("root/a"), at("outside")).unwrap();
        expect(&["M /root/a"]);
        fs::remove_file(at("outside/below/file")).unwrap();
        fs::remove_dir(at("root")).unwrap();
        expect(&["D /root"]);
        watcher.join().unwrap().unwrap();
    }
}
