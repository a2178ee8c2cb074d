use std::fs;
use std::io::Seek;
use std::path::Path;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::ignore::Ignore;
use super::*;

/// The request without its titles, and the names in each archive. Every image has `A=image`.
fn translate(text: &str, dir: &Path, target: Option<&str>) -> Result<(Value, Vec<String>)> {
    let given = [("GIVEN".into(), "given".into()), ("HTTP_PROXY".into(), "p".into())];
    let given =
        given.into_iter().filter(|(name, _): &(String, _)| text.contains(&**name)).collect();
    let dockerfile = Dockerfile::parse("Dockerfile", text, given, target)?;
    let settings =
        ImageSettings { env: [("A".into(), "image".into())].into(), ..Default::default() };
    let bases = dockerfile.images().into_iter().map(|it| (it, settings.clone())).collect();
    let mut context = Context::open(dir, &dir.join("Dockerfile"))?;
    let (image, mut build) = dockerfile.translate(&bases, &mut context)?;
    let stages = build.stages.iter_mut().flat_map(|it| &mut it.steps);
    build.steps.iter_mut().flatten().chain(stages).for_each(|step| step.title = None);
    let names = |Archive { mut file, .. }| {
        file.rewind().unwrap();
        let mut archive = tar::Archive::new(file);
        let names =
            archive.entries().unwrap().map(|it| it.unwrap().path().unwrap().display().to_string());
        Vec::from_iter(names).join(" ")
    };
    let mut request = json!(build);
    request["image"] = json!(image);
    Ok((request, context.archives.into_iter().map(names).collect()))
}

fn steps(text: &str) -> Value {
    translate(text, Path::new("/"), None).unwrap().0["steps"].take()
}

fn folder(files: &[&str]) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    for path in files.iter().map(|name| dir.path().join(name)) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "").unwrap();
    }
    dir
}

const EVERYTHING: &str = r#"# syntax=docker/dockerfile:1
ARG V=1 UNSEEN=x
from base:$V
ARG V
ARG GIVEN=default A=arg
ENV B="$A $V${UNSEEN:+seen}" C=it\'s \
  # a comment, and then a blank line

    D=${GIVEN:-a b} E='$A' A=new F=$A
ENV OLD an old ${NONE-form}
SHELL ["bash", "-ec"]
RUN echo $B && \
    true
RUN ["a", "$b"]
WORKDIR /my $V
USER app:$V
EXPOSE 80 53/UDP
LABEL "a.b"="c \"d\""
STOPSIGNAL SIGINT
ENTRYPOINT ["e"]
CMD c
RUN <<EOF
one $A
EOF
RUN cat <<-'A' >a && cat << B
	# a
	A
b
B
COPY --chmod=755 --chown=$V <<x <<"y" /etc/
"$A" \$A \n
x
$A
y
"#;

#[test]
fn each_instruction_means_what_it_does_in_docker() {
    let args = json!({"GIVEN": "given", "V": "1"});
    let run = |script: &str| json!({"run": ["bash", "-ec", script], "args": args});
    let copy =
        |to, text| json!({"copy": {"to": to, "content": text, "mode": "0755", "owner": "1"}});
    let expected = json!([
        {"env": {"B": "arg 1", "C": "it's", "D": "given", "E": "$A", "A": "new", "F": "arg"}},
        {"env": {"OLD": "an old form"}},
        {"shell": ["bash", "-ec"]},
        run("echo $B &&     true"),
        {"run": ["a", "$b"], "args": args},
        {"workdir": "/my 1"},
        {"user": "app:1"},
        {"expose": ["80", "53/udp"]},
        {"labels": {"a.b": "c \"d\""}},
        {"stop_signal": "SIGINT"},
        {"cmd": []},
        {"entrypoint": ["e"]},
        {"cmd": ["bash", "-ec", "c"]},
        run("one $A\n"),
        run("cat <<-'A' >a && cat << B\n# a\nA\nb\nB"),
        copy("/etc//x", "\"new\" $A \\n\n"),
        copy("/etc//y", "$A\n"),
    ]);
    assert_eq!(steps(EVERYTHING), expected);
}

#[test]
fn a_file_is_read_alike_however_it_was_saved() {
    let marked = format!("\u{feff}{EVERYTHING}");
    let spaced = EVERYTHING.replace("\\\n", "\\ \t\n");
    let endings = ["\r\n", "\r"].map(|end| marked.replace('\n', end));
    for text in endings.iter().chain([&spaced, &EVERYTHING.trim_end().into()]) {
        assert_eq!(steps(text), steps(EVERYTHING));
    }
    let backtick = steps("# escape=`\nFROM a\nENV A=c:\\ `\n B=`$");
    assert_eq!(backtick, json!([{"env": {"A": "c:\\", "B": "$"}}]));
    assert_eq!(steps("FROM a\nRUN x # HTTP_PROXY")[0]["args"], json!({"HTTP_PROXY": "p"}));
}

#[test]
fn only_the_stages_that_the_target_needs_are_built() {
    let text = "FROM --platform=$BUILDPLATFORM one AS Base\nUSER a\nFROM unused\nUSER b\n\
                FROM base AS app\nCOPY --from=tool /t /t\nFROM scratch\nCOPY --from=2 /a /b /c/";
    let copy = |from, paths: &[&str], to| json!({"copy": {"from": from, "paths": paths, "to": to}});
    let (tool, app) = (
        json!({"name": "stage-2", "image": "tool"}),
        json!([{"user": "a"}, copy("stage-2", &["/t"], "/t")]),
    );
    let expected = json!({
        "image": "scratch", "steps": [copy("stage-3", &["/a", "/b"], "/c/")],
        "stages": [tool, {"name": "stage-3", "image": "one", "steps": app}],
    });
    let request = |target| translate(text, Path::new("/"), target).unwrap().0;
    assert_eq!(request(None), expected);
    assert_eq!(request(Some("APP")), json!({"image": "one", "steps": app, "stages": [tool]}));
}

#[test]
fn what_cannot_be_built_is_refused_with_its_line_and_cause() {
    let dir = folder(&["secret"]);
    fs::write(dir.path().join(".dockerignore"), "secret").unwrap();
    fs::write(dir.path().join("a.xz"), b"\xfd7zXZ\0").unwrap();
    std::os::unix::fs::symlink("/etc/passwd", dir.path().join("link")).unwrap();
    for (line, cause) in [
        ("HEALTHCHECK CMD true", "HEALTHCHECK"),
        ("volume /a", "VOLUME"),
        ("RUN --mount=type=cache,target=/a true", "--mount"),
        ("RUN <<EOF\nnever ends", "EOF"),
        ("FROM --platform=linux/arm64 a", "arm64"),
        ("FROM $UNSET", "no image"),
        ("ENV A=\"b", "closing \""),
        ("ENV A", "no value"),
        ("ENV A=${B#c}", "not supported"),
        ("ENV A=${B:?give it}", "give it"),
        ("EXPOSE http", "no port"),
        ("SHELL bash", "list"),
        ("COPY absent /", "no absent"),
        ("COPY secret /", ".dockerignore"),
        ("COPY ../a /", "outside"),
        ("COPY link /", "cannot see"),
        ("COPY a b c", "end in /"),
        ("COPY --from=1 a b", "no earlier stage"),
        ("ADD https://a.test/b /", "not local"),
        ("ADD a.xz /", "xz"),
    ] {
        let error = translate(&format!("FROM a\n\n{line}"), dir.path(), None).unwrap_err();
        let error = format!("{error:#}");
        assert!(error.starts_with("Dockerfile:3: ") && error.contains(cause), "{line}: {error}");
    }
}

#[test]
fn archives_hold_what_is_not_ignored_and_change_only_with_it() {
    let dir = folder(&["a.md", "b.md", "src/c.md", "src/x.log", "deps/keep/d", "deps/e", "f/[id]"]);
    fs::write(
        dir.path().join(".dockerignore"),
        "\u{feff}*.md\r\n!b.md\r\n**/*.log\n/deps/\n!deps/keep\n.*",
    )
    .unwrap();
    let text = "FROM a\nCOPY . /\nCOPY *.md none* src /\nCOPY [\"f/[id]\", \"/\"]";
    let (request, names) = translate(text, dir.path(), None).unwrap();
    assert_eq!(
        names,
        [". b.md deps deps/keep deps/keep/d f f/[id] src src/c.md", "b.md . c.md", "[id]"]
    );

    let after = |file: &str, content: &str| {
        fs::write(dir.path().join(file), content).unwrap();
        translate(text, dir.path(), None).unwrap().0
    };
    assert_eq!([after("a.md", "ignored"), after("b.md", "")], [request.clone(), request.clone()]);
    assert_ne!(after("b.md", "new"), request);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_value_survives_either_kind_of_quoting(value in "[ -~é\t]{0,20}") {
        let single = value.replace('\'', r"'\''");
        let double = value.replace('\\', r"\\").replace('"', r#"\""#).replace('$', r"\$");
        let read = steps(&format!("FROM a\nENV A='{single}' B=\"{double}\""));
        prop_assert_eq!(read, json!([{"env": {"A": value, "B": value}}]));
    }

    #[test]
    fn any_text_is_read_or_refused_by_its_line(
        text in r#"((ENV|ARG|RUN|FROM|COPY --from=0|LABEL|) [ab$:{}<='" \\é-]{0,12}\n){0,5}"#,
    ) {
        if let Err(error) = translate(&format!("FROM a\n{text}"), Path::new("/"), None) {
            prop_assert!(error.to_string().starts_with("Dockerfile:"), "{error:#}");
        }
    }

    #[test]
    fn a_pattern_hides_just_the_paths_that_begin_with_a_match(
        parts in prop::collection::vec("a|b|\\*|\\*\\*", 1..4),
        names in prop::collection::vec("a|b", 1..5),
    ) {
        fn begins(parts: &[String], names: &[String]) -> bool {
            match (parts, names) {
                ([], _) => true,
                (_, []) => false,
                ([any, rest @ ..], _) if any == "**" => begins(rest, names) || begins(parts, &names[1..]),
                ([part, rest @ ..], [name, more @ ..]) => (part == "*" || part == name) && begins(rest, more),
            }
        }
        let ignore = Ignore::parse(&parts.join("/")).unwrap();
        prop_assert_eq!(ignore.hides(names.join("/").as_ref()), begins(&parts, &names));
    }
}

#[test]
fn a_bases_shell_is_used_and_its_onbuild_refused() {
    let dockerfile = Dockerfile::parse("f", "FROM a\nRUN b", Variables::new(), None).unwrap();
    let mut context = Context::open(Path::new("/"), Path::new("/f")).unwrap();
    let mut on = |base| dockerfile.translate(&[("a", base)].into(), &mut context);
    let (_, build) = on(ImageSettings { shell: vec!["zsh".into()], ..Default::default() }).unwrap();
    assert_eq!(json!(build)["steps"][0]["run"], json!(["zsh", "b"]));
    let refusal = on(ImageSettings { on_build: vec!["RUN c".into()], ..Default::default() });
    assert!(refusal.unwrap_err().to_string().contains("ONBUILD"));
}
