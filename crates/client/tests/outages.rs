//! The client against servers that break off, refuse and page.

use std::io;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{RawQuery, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures_util::stream;
use glac_client::{Client, Output, Settings, Terminal, Upload};
use glac_types::{
    CommandRequest, ErrorBody, ErrorCode, ExecId, OutputQuery, Stream, TtySize, WriteFileQuery,
};
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};

#[derive(Debug, Clone)]
struct Seen {
    uri: String,
    key: Option<Vec<u8>>,
    body: Vec<u8>,
}

type Log = Arc<Mutex<Vec<Seen>>>;

async fn serve(router: Router) -> Client {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.expect("a free port");
    let url = format!("http://{}", listener.local_addr().expect("an address"));
    tokio::spawn(axum::serve(listener, router).into_future());
    Settings::new(&url, "key").and_then(Client::new).expect("a client")
}

/// A server that gives these answers in turn, whatever it is asked.
async fn script(answers: impl Into<Vec<Response>>) -> (Client, impl Fn() -> Vec<Seen>) {
    let (answers, log) = (Arc::new(Mutex::new(answers.into())), Log::default());
    let seen = Arc::clone(&log);
    let answer = async move |request: Request| {
        let uri = request.uri().to_string();
        let key = request.headers().get("idempotency-key").map(|key| key.as_bytes().into());
        let body = to_bytes(request.into_body(), usize::MAX).await.unwrap_or_default().into();
        log.lock().expect("no panic").push(Seen { uri, key, body });
        answers.lock().expect("no panic").remove(0)
    };
    (serve(Router::new().fallback(answer)).await, move || seen.lock().expect("no panic").clone())
}

fn broken() -> Response {
    Body::from_stream(stream::iter([Err::<Vec<u8>, _>(io::Error::other("cut"))])).into_response()
}

fn refusal(code: ErrorCode) -> Response {
    let status = StatusCode::from_u16(code.status()).expect("a status");
    (status, axum::Json(ErrorBody::from(glac_types::Error::new(code, "no")))).into_response()
}

fn ok(body: Value) -> Response {
    axum::Json(body).into_response()
}

fn exec() -> Response {
    ok(json!({
        "id": ExecId::random(), "status": "running", "started_at": "2001-01-01T00:00:00Z",
        "timed_out": false, "output_bytes": 0, "newer_field": 1,
    }))
}

#[tokio::test]
async fn every_attempt_to_start_one_command_has_one_idempotency_key() {
    let (client, seen) = script([broken(), refusal(ErrorCode::Standby), exec(), exec()]).await;
    for _ in 0..2 {
        client.start_exec("web", &CommandRequest::default()).await.unwrap();
    }
    let keys: Vec<_> = seen().into_iter().map(|seen| seen.key.unwrap()).collect();
    assert!(keys[0] == keys[1] && keys[1] == keys[2] && keys[2] != keys[3]);
}

#[tokio::test]
async fn a_template_a_snapshot_and_a_fork_are_asked_for_again_under_the_same_key() {
    let attempts = || [broken(), refusal(ErrorCode::NameTaken)];
    let [[a, b], [c, d], [e, f]] = [(); 3].map(|()| attempts());
    let (client, seen) = script([a, b, c, d, e, f]).await;
    client.create_template(&Default::default()).await.unwrap_err();
    client.create_snapshot("web", &Default::default()).await.unwrap_err();
    client.fork_sandbox("web", &Default::default()).await.unwrap_err();
    let keys: Vec<_> = seen().into_iter().map(|seen| seen.key.unwrap()).collect();
    assert!(keys.len() == 6 && keys.chunks(2).all(|pair| pair[0] == pair[1]));
}

#[tokio::test]
async fn input_that_may_have_arrived_is_sent_again_at_the_same_position() {
    let (client, seen) = script([broken(), exec()]).await;
    client.feed("web", &ExecId::random(), 7, "x".into(), false).await.unwrap();
    assert_eq!(seen().len(), 2);
    assert!(seen().iter().all(|seen| seen.uri.ends_with("offset=7") && seen.body == b"x"));
}

#[tokio::test]
async fn a_deletion_whose_answer_was_lost_has_succeeded() {
    let missing = || refusal(ErrorCode::NotFound);
    let (client, seen) = script([broken(), missing(), missing()]).await;
    client.delete_image("a/b:1").await.unwrap();
    assert_eq!(client.delete_image("c").await.unwrap_err().code(), Some(ErrorCode::NotFound));
    assert_eq!(seen()[0].uri, "/v1/images/a%2Fb:1");
}

#[tokio::test]
async fn output_carries_on_from_its_position() {
    let first = "{\"offset\":0,\"dropped\":5}\n\
                 {\"offset\":5,\"stream\":\"stdout\",\"data\":\"YWI=\"}\n{\"offset\":7,\"str";
    let last = "{\"offset\":7,\"stream\":\"stderr\",\"data\":\"Yw==\"}\n\
                {\"exit\":{\"exit_code\":3,\"signal\":null,\"timed_out\":false}}\n";
    let proxy = StatusCode::BAD_GATEWAY.into_response();
    let (client, seen) = script([first.into_response(), proxy, last.into_response()]).await;

    let query = OutputQuery { offset: 0, follow: true };
    let mut reader = client.output("web", &ExecId::random(), query).unwrap();
    let mut pieces = Vec::new();
    while let Some(piece) = reader.next().await.unwrap() {
        pieces.push(piece);
    }
    let data = |stream, text: &str| Output::Data(stream, text.into());
    assert_eq!(pieces, [Output::Dropped(5), data(Stream::Stdout, "ab"), data(Stream::Stderr, "c")]);
    assert_eq!(reader.exit().unwrap().exit_code, 3);
    assert!(seen()[2].uri.ends_with("/output?offset=7&follow=true"));
}

#[tokio::test]
async fn a_list_is_read_to_its_last_page() {
    let time = "2001-01-01T00:00:00Z";
    let page = |name, next: Option<&str>| {
        let secret = json!({"name": name, "created_at": time, "updated_at": time});
        ok(json!({"secrets": [secret], "next_cursor": next}))
    };
    let (client, seen) = script([page("a", Some("c")), page("b", None)]).await;
    let names: Vec<_> = client.secrets().await.unwrap().into_iter().map(|s| s.name).collect();
    assert_eq!(names, ["a", "b"]);
    assert!(seen()[1].uri.ends_with("cursor=c"));
}

#[tokio::test]
async fn a_file_is_sent_again_from_its_start_and_a_failed_read_is_reported_as_such() {
    let (client, seen) = script([broken(), refusal(ErrorCode::DiskFull), broken()]).await;
    let file = tempfile::NamedTempFile::new().unwrap();
    let content: Vec<u8> = (0..600_000u32).map(|n| (n % 251) as u8).collect();
    fs_err::write(&file, &content).unwrap();
    let query = WriteFileQuery { path: "/f".into(), ..WriteFileQuery::default() };

    let result = client.write_file("web", &query, Upload::file(file.reopen().unwrap())).await;
    assert_eq!(result.unwrap_err().code(), Some(ErrorCode::DiskFull));
    assert!(seen().len() == 2 && seen().iter().all(|seen| seen.body == content));

    let failing = Upload::stream(stream::iter([Err(io::Error::other("bad sector"))]));
    let result = client.write_file("web", &query, failing).await;
    assert_eq!(result.unwrap_err().to_string(), "bad sector");
}

#[tokio::test]
async fn a_terminal_rejoins_at_its_position_and_sends_its_size_again() {
    async fn session(mut socket: WebSocket, query: String) -> Option<()> {
        let size = socket.recv().await?.ok()?.into_data();
        if query == "offset=0" {
            let keys = socket.recv().await?.ok()?;
            socket.send(Message::text(r#"{"dropped": 10}"#)).await.ok()?;
            return socket.send(keys).await.ok();
        }
        socket.send(Message::binary([query.as_bytes(), &size].concat())).await.ok()?;
        socket.send(Message::text(r#"{"exit": {"exit_code": 0, "timed_out": false}}"#)).await.ok()
    }
    let tty = async |RawQuery(query): RawQuery, upgrade: WebSocketUpgrade| {
        upgrade.on_upgrade(async |socket| session(socket, query.unwrap()).await.unwrap())
    };
    let client = serve(Router::new().route("/v1/sandboxes/web/exec/{id}/tty", get(tty))).await;

    let (_resize, size) = watch::channel(TtySize { cols: 9, rows: 8 });
    let ((typed, keys), (screen, mut shown)) = (mpsc::channel(1), mpsc::channel(8));
    typed.send(b"ls".into()).await.unwrap();
    let terminal = Terminal { offset: 0, size, keys, screen };
    assert_eq!(client.attach("web", &ExecId::random(), terminal).await.unwrap().exit_code, 0);

    let mut pieces = Vec::new();
    shown.recv_many(&mut pieces, 8).await;
    let data = |text: &str| Output::Data(Stream::Stdout, text.into());
    let rejoined = data(r#"offset=12{"resize":{"cols":9,"rows":8}}"#);
    assert_eq!(pieces, [Output::Dropped(10), data("ls"), rejoined]);
}
