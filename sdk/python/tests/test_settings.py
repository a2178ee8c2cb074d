import os

import pytest
from proxy import answer

from glac import SettingsError
from glac._settings import discover


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A machine with a local server, and no other settings."""
    for name in "GLAC_API_URL", "GLAC_API_KEY", "GLAC_CONFIG":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("GLAC_DATA_DIR", str(tmp_path))
    (tmp_path / "admin.key").write_text("admin\n")
    (tmp_path / "url").write_text("http://0.0.0.0:9000\n")
    (tmp_path / "glac").mkdir()
    return tmp_path


def log_in(home, text='version = 1\nurl = "https://a.test"\nkey = "stored"'):
    (home / "glac" / "client.toml").write_text(text)


def found(url=None, key=None):
    settings = discover(url, key)
    return f"{settings.url} {settings.key}"


def test_each_source_gives_way_to_the_one_before(home, monkeypatch):
    assert found() == "http://127.0.0.1:9000 admin"
    log_in(home)
    assert found() == "https://a.test stored"
    monkeypatch.setenv("GLAC_API_KEY", "variable")
    assert found() == "https://a.test variable"
    monkeypatch.setenv("GLAC_API_URL", "https://b.test/glac/")
    assert found() == "https://b.test/glac variable"
    assert found("https://c.test", "argument") == "https://c.test argument"


def test_a_key_from_a_file_goes_only_to_its_own_url(home):
    log_in(home)
    assert found("https://A.test:443/") == "https://a.test stored"
    assert found("http://localhost:9000") == "http://127.0.0.1:9000 admin"
    for url in "https://b.test", "http://a.test", "http://127.0.0.1:9001":
        with pytest.raises(SettingsError, match=f"no key for {url}"):
            found(url)


def test_the_servers_file_names_the_data_folder(home, monkeypatch):
    monkeypatch.delenv("GLAC_DATA_DIR")
    monkeypatch.setenv("GLAC_CONFIG", str(home / "glac.toml"))
    with pytest.raises(SettingsError, match=r"glac\.toml"):
        found()
    (home / "glac.toml").write_text(f"data_dir = '{home}'")
    (home / "url").write_text("http://[::]:9000")
    assert found() == "http://[::1]:9000 admin"


def test_a_missing_key_names_the_remedies(home):
    (home / "admin.key").unlink()
    with pytest.raises(SettingsError, match=r"glac serve.*GLAC_API_KEY.*glac login"):
        found()


@pytest.mark.parametrize("text", ['key = "hunter2', 'version = 2\nurl = "a"\nkey = "hunter2"'])
def test_a_damaged_login_is_named_and_not_quoted(home, text):
    log_in(home, text)
    with pytest.raises(SettingsError, match=r"client\.toml") as caught:
        found()
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "url",
    ["", "a.test", "ftp://a.test", "http://", "http://a?b", "http://a:x"],
)
def test_a_bad_url_is_refused(home, url):
    with pytest.raises(SettingsError, match="not a server's URL"):
        found(url, "key")


def test_a_password_in_the_url_is_refused_and_not_quoted(home):
    with pytest.raises(SettingsError, match="no user or password") as caught:
        found("http://me:hunter2@a.test", "key")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("key", ["", "two words", "clé", "a\r\nb"])
def test_a_bad_key_is_refused_and_never_replaced_by_the_operators(home, key):
    with pytest.raises(SettingsError, match="copy it again"):
        found(key=key)


@pytest.fixture
def proxied(proxy, monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("all_proxy", proxy.url)


def test_loopback_ignores_proxy_variables(proxied, proxy, connect, shared):
    with connect().sandboxes.handle(shared).terminal("echo direct") as terminal:
        assert "direct" in "".join(output.text for output in terminal)
    assert not proxy.seen("")


def test_another_host_goes_through_the_proxy_unless_it_is_exempt(
    proxied, proxy, connect, monkeypatch
):
    proxy.fail("GET http://glac.test/healthz", answer(200, {"status": "ok", "version": "proxy"}))
    assert connect(url="http://glac.test").health().version == "proxy"
    monkeypatch.setenv("no_proxy", "glac.test")
    assert discover("http://glac.test:7070", "key").proxy is None
