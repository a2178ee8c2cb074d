//! A place of a test's own in S3, behind a proxy that can be slow, fail, or be down.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::{ObjectStore, ObjectStoreExt};

use crate::Server;
use crate::s3::{ADDRESS, BUCKET, KEY, S3};

const REFUSAL: &[u8] = b"HTTP/1.1 500 Internal Server Error\r\nContent-Length: 0\r\n\r\n";

/// What the proxy does to requests.
#[derive(Debug, Clone, Copy, Default)]
pub struct Weather {
    pub delay: Duration,
    /// Each connection is closed at its next request.
    pub is_down: bool,
    /// How many of the next uploads are answered with an error, and not passed on.
    pub refusals: u32,
    /// How many of the uploads after those are passed on, and have their connection closed.
    pub lost_answers: u32,
    /// How many requests have met it while it was down.
    pub turned_away: u32,
}

#[derive(Debug, Default)]
struct Proxy {
    weather: Weather,
    /// The first line and the size of each request that has been passed on.
    requests: Vec<(String, u64)>,
}

#[derive(Debug)]
pub struct Bucket {
    prefix: String,
    endpoint: String,
    proxy: Arc<Mutex<Proxy>>,
}

impl Bucket {
    /// Its proxy listens where this thread is.
    pub fn empty() -> Self {
        Self::at(Ipv4Addr::LOCALHOST)
    }

    /// The same, on another of the addresses there.
    pub fn at(ip: Ipv4Addr) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let (s3, listener) = (S3::shared(), TcpListener::bind((ip, 0)).unwrap());
        let bucket = Self {
            prefix: format!("test-{}", COUNT.fetch_add(1, Ordering::Relaxed)),
            endpoint: format!("http://{}", listener.local_addr().unwrap()),
            proxy: Arc::default(),
        };
        let proxy = bucket.proxy.clone();
        thread::spawn(move || {
            s3.namespace.enter();
            for client in listener.incoming().flatten() {
                let proxy = proxy.clone();
                thread::spawn(move || relay(&client, &proxy));
            }
        });
        bucket
    }

    /// Has a server that is yet to start use it.
    pub fn give_to(&self, server: &Server) {
        server.set_variable("GLAC_OBJECT_STORE", &format!("s3://{BUCKET}/{}", self.prefix));
        server.set_variable("AWS_ENDPOINT_URL", &self.endpoint);
        server.set_variable("AWS_ACCESS_KEY_ID", KEY.0);
        server.set_variable("AWS_SECRET_ACCESS_KEY", KEY.1);
    }

    pub fn set_weather(&self, weather: Weather) {
        self.proxy.lock().unwrap().weather = weather;
    }

    pub fn weather(&self) -> Weather {
        self.proxy.lock().unwrap().weather
    }

    /// The sizes of the requests so far that have this method, and this in their path.
    pub fn requests(&self, method: &str, part: &str) -> Vec<u64> {
        let requests = &self.proxy.lock().unwrap().requests;
        let wanted =
            requests.iter().filter(|(line, _)| line.starts_with(method) && line.contains(part));
        wanted.map(|(_, size)| *size).collect()
    }

    /// The names and sizes of all that it holds, as S3 itself lists them.
    pub fn list(&self) -> BTreeMap<String, u64> {
        let listed: Vec<_> =
            direct(async |s3| s3.list(Some(&self.prefix.as_str().into())).try_collect().await);
        let name = |path: &str| path[self.prefix.len() + 1..].to_owned();
        listed.iter().map(|it| (name(it.location.as_ref()), it.size)).collect()
    }

    pub fn bytes(&self) -> u64 {
        self.list().values().sum()
    }

    /// Changes an object behind its owner's back.
    pub fn alter(&self, name: &str, change: impl FnOnce(&mut Vec<u8>) + Send) {
        let path = format!("{}/{name}", self.prefix).into();
        direct(async |s3| {
            let mut bytes = s3.get(&path).await?.bytes().await?.to_vec();
            change(&mut bytes);
            s3.put(&path, bytes.into()).await
        });
    }
}

fn direct<T: Send>(call: impl AsyncFnOnce(AmazonS3) -> object_store::Result<T> + Send) -> T {
    S3::shared().namespace.run(|| {
        let s3 =
            AmazonS3Builder::new().with_endpoint(format!("http://{ADDRESS}")).with_allow_http(true);
        let s3 =
            s3.with_bucket_name(BUCKET).with_access_key_id(KEY.0).with_secret_access_key(KEY.1);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(call(s3.build().unwrap())).unwrap()
    })
}

fn relay(client: &TcpStream, proxy: &Mutex<Proxy>) -> io::Result<()> {
    let server = &TcpStream::connect(ADDRESS)?;
    [client, server].iter().try_for_each(|stream| stream.set_nodelay(true))?;
    thread::scope(|scope| {
        scope.spawn(|| {
            (io::copy(&mut { server }, &mut { client }), client.shutdown(Shutdown::Both))
        });
        let _ = pass_requests(client, server, proxy);
        let _ = client.shutdown(Shutdown::Both);
        server.shutdown(Shutdown::Write)
    })
}

fn pass_requests(
    mut client: &TcpStream,
    mut server: &TcpStream,
    proxy: &Mutex<Proxy>,
) -> io::Result<()> {
    let mut reader = BufReader::new(client);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if reader.read_line(&mut head)? == 0 {
                return Ok(());
            }
        }
        let size =
            head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let (mut request, size) = (head.clone().into_bytes(), size.unwrap_or(0));
        reader.by_ref().take(size).read_to_end(&mut request)?;

        let mut state = proxy.lock().unwrap();
        let Weather { delay, is_down, refusals, lost_answers, turned_away } = &mut state.weather;
        let befalls = |left: &mut u32| {
            head.starts_with("PUT") && std::mem::replace(left, left.saturating_sub(1)) > 0
        };
        if *is_down {
            *turned_away += 1;
            return Ok(());
        } else if befalls(refusals) {
            client.write_all(REFUSAL)?;
            continue;
        } else if befalls(lost_answers) {
            client.shutdown(Shutdown::Both)?;
        }
        let delay = *delay;
        state.requests.push((head.lines().next().unwrap_or_default().into(), size));
        drop(state);
        thread::sleep(delay);
        server.write_all(&request)?;
    }
}
