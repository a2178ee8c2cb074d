//! `glac sandboxes cp`.

use glac_testkit::user::User;

/// Prints all that a copy must keep of the tree in the current folder, here or in the guest.
const DESCRIBE: &str = "find . | sort | while read -r path; do
    echo $(stat -c \"%n %A %Y\" \"$path\") $(readlink \"$path\" || cat \"$path\" 2>/dev/null)
done";

#[test]
fn a_tree_keeps_its_modes_times_and_symlinks_both_ways() {
    let user = User::new().with_box();
    user.ok("mkdir -p tree/locked tree/empty; cd tree
        echo one >script; echo two >'locked/日本語 a+b%20#?.txt'; : >./-blank
        ln -s script near; ln -s /no/where far; ln -s locked folder
        chmod 751 script; chmod 400 locked/*; chmod 500 locked; chmod 1777 empty
        find . -exec touch -h -d '2001-02-03 04:05:06' {} +");
    let describe = |folder| user.ok(&format!("cd {folder}; {DESCRIBE}"));

    let copied = user.run("glac sandboxes cp -r tree $box:/srv/site").expect(0);
    assert_eq!(copied.stdout + &copied.stderr, "");
    assert_eq!(user.sandbox().sh(&format!("cd /srv/site; {DESCRIBE}")), describe("tree"));
    user.ok("glac sandboxes cp -r $box:/srv/site back");
    assert_eq!(describe("back"), describe("tree"));

    // Over what is already there.
    user.ok(
        "glac sandboxes cp -r tree/. $box:/srv/site; glac sandboxes cp -r $box:/srv/site/. back",
    );
    assert_eq!(user.ok("cd back; find . | sort"), user.ok("cd tree; find . | sort"));
}

#[test]
fn a_source_goes_into_a_folder_and_becomes_anything_else() {
    let user = User::new().with_box();
    user.ok("mkdir site out; echo x >site/page
        glac sandboxes cp site/page $box:/srv/
        glac sandboxes cp site/page $box:/srv/renamed
        glac sandboxes cp -r site/ $box:/srv
        glac sandboxes cp -r site/. $box:/srv/contents");
    let expected = "./contents/page\n./page\n./renamed\n./site/page";
    assert_eq!(user.sandbox().sh("cd /srv; find . -type f | sort"), expected);

    user.ok("glac sandboxes cp $box:/srv/page out
        glac sandboxes cp $box:/srv/page out/renamed
        glac sandboxes cp -r $box:/srv/site out
        glac sandboxes cp -r $box:/srv/site/. out/contents");
    assert_eq!(user.ok("cd out; find . -type f | sort"), expected);
}

#[test]
fn a_dash_is_standard_input_or_output() {
    let user = User::new().with_box();
    let script = "head -c 3M /dev/urandom | tee sent | glac sandboxes cp - $box:/dump
        glac sandboxes cp $box:/dump - | cmp - sent
        glac sandboxes cp - $box:/dump
        glac sandboxes cp $box:/dump - | wc -c";
    assert_eq!(user.ok(script), "0");
}

#[test]
fn a_symlink_is_followed_only_on_request() {
    let user = User::new().with_box();
    user.ok("echo content >file; ln -s file link
        glac sandboxes cp link $box:/kept; glac sandboxes cp -L link $box:/file
        glac sandboxes cp $box:/kept kept; glac sandboxes cp -L $box:/kept followed");
    assert_eq!(user.ok("readlink kept; [ ! -L followed ]; cat followed"), "file\ncontent");
}

#[test]
fn a_copy_out_writes_nothing_outside_its_destination_and_drops_setuid() {
    let user = User::new().with_box();
    user.ok("mkdir outside; echo mine >outside/file");
    let outside = user.home.path().join("outside");
    let links = format!("ln -s {0} folder; ln -s {0}/file file", outside.display());
    user.sandbox().sh(&format!("mkdir /out; cd /out; {links}; mkfifo pipe"));
    let first = user.run("glac sandboxes cp -r $box:/out/. copy").expect(0);
    assert!(first.stderr.contains("skipped") && first.stderr.contains("pipe"), "{first:?}");

    // The first copy's symlinks now lie where the second has a file and a folder.
    user.sandbox()
        .sh("cd /out; rm *; mkdir folder; echo theirs | tee file folder/file; chmod 6755 file");
    user.fails("glac sandboxes cp -r $box:/out/. copy", 1, "symlink");
    user.fails("glac sandboxes cp $box:/out/file copy/folder", 1, "symlink");
    assert_eq!(user.ok("ls -A outside; cat outside/file"), "file\nmine");
    assert_eq!(user.ok("stat -c %A copy/file"), "-rwxr-xr-x");
}

#[test]
fn a_copy_has_the_rights_of_its_user() {
    let user = User::new().with_box();
    user.sandbox().sh("mkdir -m 777 /open; mkdir -m 700 /shut; touch /shut/file");
    user.ok("touch file; glac sandboxes cp --user 7:8 file $box:/open");
    assert_eq!(user.sandbox().sh("stat -c %u:%g /open/file"), "7:8");
    user.fails("glac sandboxes cp --user 7 file $box:/shut/new", 1, "/shut/new");
    user.fails("glac sandboxes cp --user 7 $box:/shut/file .", 1, "/shut/file");
}

#[test]
fn a_copy_that_cannot_be_made_says_why_and_makes_nothing() {
    let user = User::new().with_box();
    user.ok("mkdir folder; touch file");
    for (words, reason) in [
        ("folder $box:/x", "-r"),
        ("$box:/bin x", "-r"),
        ("missing $box:/x", "missing"),
        ("$box:/missing x", "/missing"),
        ("$box:/bin/busybox nowhere/x", "nowhere"),
        ("file absent:/x", "absent"),
        ("file x", "SANDBOX:PATH"),
        ("$box:/bin/busybox $box:/x", "SANDBOX:PATH"),
        ("- $box:/bin", "folder"),
        ("$box:/bin -", "/bin"),
    ] {
        user.fails(&format!("glac sandboxes cp {words}"), 1, reason);
    }
    assert_eq!(user.ok("ls -A"), "file\nfolder");
    user.sandbox().sh("[ ! -e /x ]");
}
