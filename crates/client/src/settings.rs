//! Which server to call, and with which key.
//!
//! The URL and the key each come from the first of: the environment, the file that `glac login`
//! writes, the data folder of the local server. A key from a file belongs to the URL beside it and
//! is sent to no other.

use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::{Path, PathBuf};
use std::{env, fmt};

use reqwest::Url;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const DEFAULT_URL: &str = "http://127.0.0.1:7070";
const LOGIN_VERSION: u32 = 1;

/// A server and the key to it.
#[derive(Clone)]
pub struct Settings {
    pub(crate) url: Url,
    pub(crate) key: String,
}

#[derive(Serialize, Deserialize)]
struct Login {
    version: u32,
    url: String,
    key: String,
}

struct Sources {
    url: Option<String>,
    key: Option<String>,
    login: Option<PathBuf>,
}

impl Settings {
    pub fn new(url: &str, key: &str) -> Result<Self> {
        Self::with_key(parse_url(url)?, key)
    }

    /// Finds the settings as every Glac client does. `data_dir` is asked for the local server's
    /// folder only if the other sources do not suffice.
    pub fn discover(data_dir: impl FnOnce() -> Result<PathBuf>) -> Result<Self> {
        Sources {
            url: variable("GLAC_API_URL"),
            key: variable("GLAC_API_KEY"),
            login: login_path(),
        }
        .resolve(data_dir)
    }

    /// Keeps them for [`Self::discover`], in a file that only this user can read.
    pub fn save(&self) -> Result<PathBuf> {
        let path = login_path().ok_or_else(|| {
            Error::Settings("there is nowhere to keep the key; set HOME or XDG_CONFIG_HOME".into())
        })?;
        self.save_to(&path)?;
        Ok(path)
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    /// The URL's host, with its port if that is not the usual one.
    pub fn authority(&self) -> &str {
        self.url.authority()
    }

    pub fn url(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }

    pub(crate) fn is_loopback(&self) -> bool {
        self.url.host_str() == Some("localhost") || ip(&self.url).is_some_and(|ip| ip.is_loopback())
    }

    fn with_key(url: Url, key: &str) -> Result<Self> {
        let key = key.trim();
        if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            let message =
                "the API key is empty or holds spaces or unusual characters; copy it again";
            return Err(Error::Settings(message.into()));
        }
        Ok(Self { url, key: key.to_owned() })
    }

    fn save_to(&self, path: &Path) -> io::Result<()> {
        let folder = path.parent().expect("the file's path is built from a folder");
        fs_err::create_dir_all(folder)?;
        let login = Login { version: LOGIN_VERSION, url: self.url().into(), key: self.key.clone() };
        // A temporary file has mode 0600 from the start.
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(toml::to_string(&login).map_err(io::Error::other)?.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings").field("url", &self.url()).finish_non_exhaustive()
    }
}

impl Sources {
    fn resolve(self, data_dir: impl FnOnce() -> Result<PathBuf>) -> Result<Settings> {
        let given = self.url.as_deref().map(parse_url).transpose()?;
        if let (Some(url), Some(key)) = (&given, &self.key) {
            return Settings::with_key(url.clone(), key);
        }
        if let Some(login) = self.read_login()?
            && given.as_ref().is_none_or(|url| *url == login.url)
        {
            return Settings::with_key(login.url, self.key.as_ref().unwrap_or(&login.key));
        }

        let data_dir = data_dir()?;
        let local = Self::local_url(&data_dir)?;
        if let Some(url) = given.filter(|url| !is_alias(url, &local)) {
            return Err(Error::Settings(format!(
                "there is no key for {url}; set GLAC_API_KEY, or run `glac login {url}`"
            )));
        }
        let key = match self.key {
            Some(key) => key,
            None => fs_err::read_to_string(data_dir.join("admin.key")).map_err(|error| {
                let remedy = match error.kind() {
                    io::ErrorKind::PermissionDenied => "use sudo",
                    _ => "start a server with `glac serve`",
                };
                Error::Settings(format!(
                    "there is no API key ({error}); {remedy}, set GLAC_API_URL and GLAC_API_KEY, \
                     or run `glac login URL`"
                ))
            })?,
        };
        Settings::with_key(local, &key)
    }

    fn read_login(&self) -> Result<Option<Settings>> {
        let Some(path) = &self.login else { return Ok(None) };
        let text = match fs_err::read_to_string(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            text => text?,
        };
        // The parser's own complaint would quote a line, which may hold the key.
        match toml::from_str(&text) {
            Ok(Login { version: LOGIN_VERSION, url, key }) => Settings::new(&url, &key).map(Some),
            _ => Err(Error::Settings(format!(
                "{} is damaged or from a newer Glac; run `glac login URL` again, or remove it",
                path.display()
            ))),
        }
    }

    fn local_url(data_dir: &Path) -> Result<Url> {
        let text = match fs_err::read_to_string(data_dir.join("url")) {
            Ok(text) => text,
            Err(error) => match error.kind() {
                io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied => DEFAULT_URL.into(),
                _ => return Err(error.into()),
            },
        };
        let mut url = parse_url(&text)?;
        // A server that listens on every address is reached on loopback.
        let loopback: IpAddr = match ip(&url) {
            Some(IpAddr::V4(Ipv4Addr::UNSPECIFIED)) => Ipv4Addr::LOCALHOST.into(),
            Some(IpAddr::V6(Ipv6Addr::UNSPECIFIED)) => Ipv6Addr::LOCALHOST.into(),
            _ => return Ok(url),
        };
        url.set_ip_host(loopback).expect("an HTTP URL has a host");
        Ok(url)
    }
}

/// Whether `url` means the local server. The call then goes to the address that the server wrote
/// down, since `localhost` may also resolve to one where someone else listens.
fn is_alias(url: &Url, local: &Url) -> bool {
    let mut url = url.clone();
    if let (Some("localhost"), Some(ip)) = (url.host_str(), ip(local).filter(IpAddr::is_loopback)) {
        url.set_ip_host(ip).expect("an HTTP URL has a host");
    }
    url == *local
}

fn ip(url: &Url) -> Option<IpAddr> {
    url.host_str()?.trim_matches(['[', ']']).parse().ok()
}

fn parse_url(text: &str) -> Result<Url> {
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().is_none()
            && url.query().is_none()
            && url.fragment().is_none()
    };
    Url::parse(text.trim().trim_end_matches('/')).ok().filter(is_plain).ok_or_else(|| {
        Error::Settings(format!("{text:?} is not a server's URL; give one such as {DEFAULT_URL}"))
    })
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn login_path() -> Option<PathBuf> {
    let config = variable("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(config.or_else(|| Some(env::home_dir()?.join(".config")))?.join("glac/client.toml"))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn resolve(dir: &Path, url: Option<&str>, key: Option<&str>) -> Option<String> {
        let sources = Sources {
            url: url.map(Into::into),
            key: key.map(Into::into),
            login: Some(dir.join("client.toml")),
        };
        let settings = sources.resolve(|| Ok(dir.into()));
        settings.ok().map(|settings| format!("{} {}", settings.url(), settings.key))
    }

    #[test]
    fn a_key_from_a_file_goes_only_to_its_own_url() {
        let dir = tempfile::tempdir().unwrap();
        let dir = dir.path();
        fs_err::write(dir.join("admin.key"), "admin\n").unwrap();
        fs_err::write(dir.join("url"), "http://0.0.0.0:9000\n").unwrap();
        assert_eq!(resolve(dir, None, None).unwrap(), "http://127.0.0.1:9000 admin");

        let file = dir.join("client.toml");
        Settings::new("https://a.test/", "stored").unwrap().save_to(&file).unwrap();
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

        for (url, key, expected) in [
            (None, None, Some("https://a.test stored")),
            (None, Some("given"), Some("https://a.test given")),
            (Some("https://a.test:443"), None, Some("https://a.test stored")),
            (Some("http://localhost:9000"), None, Some("http://127.0.0.1:9000 admin")),
            (Some("https://b.test"), Some("given"), Some("https://b.test given")),
            (Some("https://b.test"), None, None),
            (Some("http://a.test"), None, None),
            (Some("http://127.0.0.1:9001"), None, None),
        ] {
            assert_eq!(resolve(dir, url, key).as_deref(), expected, "{url:?} {key:?}");
        }
    }
}
