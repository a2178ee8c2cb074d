"""Which server to call, and with which key.

The URL and the key each come from the first of: the caller, the environment, the file that
`glac login` writes, the data folder of the local server. A key from a file belongs to the URL
beside it and is sent to no other.
"""

import ipaddress
import os
import re
import tomllib
import urllib.request
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from .errors import SettingsError

DEFAULT_URL = "http://127.0.0.1:7070"
DEFAULT_DATA_DIR = "/var/lib/glac"
DEFAULT_CONFIG = "/etc/glac/glac.toml"
LOGIN_VERSION = 1


@dataclass(frozen=True)
class Settings:
    url: str
    key: str = field(repr=False)

    @property
    def proxy(self) -> str | None:
        """The proxy that the environment names for this server. Loopback never has one."""
        url = httpx.URL(self.url)
        if _is_loopback(url.host) or urllib.request.proxy_bypass(url.netloc.decode()):
            return None
        proxies = urllib.request.getproxies()
        proxy = proxies.get(url.scheme) or proxies.get("all")
        return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def discover(url: str | None, key: str | None) -> Settings:
    # An empty argument is a mistake, and must not fall back on the operator's key.
    url = _variable("GLAC_API_URL") if url is None else url
    key = _variable("GLAC_API_KEY") if key is None else key
    given = None if url is None else _parse_url(url)
    key = None if key is None else _parse_key(key)
    if given and key:
        return Settings(given, key)

    login = _read_login()
    if login and given in (None, login.url):
        return Settings(login.url, key or login.key)

    data_dir = _data_dir()
    local = _local_url(data_dir)
    if given and not _is_alias(given, local):
        raise SettingsError(
            f"there is no key for {given}; set GLAC_API_KEY, or run `glac login {given}`"
        )
    return Settings(local, key or _local_key(data_dir))


def _read_login() -> Settings | None:
    config = Path(_variable("XDG_CONFIG_HOME") or "")
    if not config.is_absolute():
        config = Path(os.path.expanduser("~/.config"))
    path = config / "glac" / "client.toml"
    try:
        login = tomllib.loads(path.read_text("utf-8"))
    except FileNotFoundError:
        return None
    except OSError as error:
        raise SettingsError(f"cannot read the saved login: {error}") from error
    except ValueError:
        # The parser's own complaint may hold the key.
        login = {}
    match login:
        case {"version": version, "url": str(url), "key": str(key)} if version == LOGIN_VERSION:
            return Settings(_parse_url(url), _parse_key(key))
    raise SettingsError(
        f"{path} is damaged or from a newer Glac; run `glac login URL` again, or remove it"
    )


def _data_dir() -> Path:
    if folder := _variable("GLAC_DATA_DIR"):
        return Path(folder)
    named = _variable("GLAC_CONFIG")
    path = Path(named or DEFAULT_CONFIG)
    try:
        return Path(tomllib.loads(path.read_text("utf-8")).get("data_dir", DEFAULT_DATA_DIR))
    except (OSError, TypeError, ValueError) as error:
        if not named and isinstance(error, FileNotFoundError | PermissionError):
            return Path(DEFAULT_DATA_DIR)
        raise SettingsError(f"cannot read `data_dir` from {path}: {error}") from error


def _local_url(data_dir: Path) -> str:
    try:
        url = httpx.URL(_parse_url((data_dir / "url").read_text("utf-8")))
    except (FileNotFoundError, PermissionError):
        return DEFAULT_URL
    except (OSError, ValueError) as error:
        raise SettingsError(f"cannot read the local server's URL: {error}") from error
    # A server that listens on every address is reached on loopback.
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(url.host, url.host)
    return str(url.copy_with(host=host))


def _local_key(data_dir: Path) -> str:
    try:
        return _parse_key((data_dir / "admin.key").read_text("utf-8", "replace"))
    except OSError as error:
        denied = isinstance(error, PermissionError)
        remedy = "use sudo" if denied else "start a server with `glac serve`"
        raise SettingsError(
            f"there is no API key ({error}); {remedy}, set GLAC_API_URL and GLAC_API_KEY, "
            "or run `glac login URL`"
        ) from None


def _is_alias(url: str, local: str) -> bool:
    """Whether `url` means the local server.

    The call then goes to the address that the server wrote down, since `localhost` may also
    resolve to one where someone else listens.
    """
    parsed, host = httpx.URL(url), httpx.URL(local).host
    if parsed.host == "localhost" and _is_loopback(host):
        parsed = parsed.copy_with(host=host)
    return str(parsed) == local


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _parse_url(text: str) -> str:
    try:
        url = httpx.URL(text.strip().rstrip("/"))
    except httpx.InvalidURL:
        url = httpx.URL()
    is_http = url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 65536
    if re.match(r"[^/]*//[^/]*@", text):
        raise SettingsError("a server's URL holds no user or password; give the key separately")
    if not is_http or "?" in text or "#" in text:
        raise SettingsError(f"{text!r} is not a server's URL; give one such as {DEFAULT_URL}")
    return str(url)


def _parse_key(text: str) -> str:
    if not re.fullmatch(r"[!-~]+", key := text.strip()):
        raise SettingsError(
            "the API key is empty or holds spaces or unusual characters; copy it again"
        )
    return key


def _variable(name: str) -> str | None:
    return os.environ.get(name) or None
