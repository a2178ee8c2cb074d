import os
import struct
from urllib.parse import urlsplit

import httpx
import pytest
from support import eventually

from glac import DesktopError


@pytest.fixture(scope="module")
def screen(share):
    return share(image="glac/desktop", limits={"memory_bytes": 2 << 30})


@pytest.fixture
def sbx(glac, screen):
    return glac.sandboxes.handle(screen)


@pytest.fixture
def desktop(flavour, sbx):
    return flavour.desktop(sbx)


def test_a_screenshot_is_a_png_of_the_whole_screen(desktop):
    png = desktop.screenshot()
    assert png.startswith(b"\x89PNG")
    assert struct.unpack(">II", png[16:24]) == desktop.size() == (1280, 800)


def test_keys_reach_the_window_that_was_launched(desktop, sbx, path):
    desktop.launch("xterm")
    desktop.type(f"echo \"$(id -un)\" 'a&b' >{path}; exit")
    desktop.press("Return")
    assert eventually(lambda: sbx.run(["cat", path]).stdout) == "user a&b\n"


def test_the_pointer_goes_where_it_is_sent(desktop, sbx):
    def pointer():
        return sbx.run("xdotool getmouselocation", env={"DISPLAY": ":0"}).stdout.split()[:2]

    desktop.move(10, 20)
    assert pointer() == ["x:10", "y:20"]
    desktop.click(30, 40)
    assert pointer() == ["x:30", "y:40"]
    desktop.drag(30, 40, 50, 60)
    assert pointer() == ["x:50", "y:60"]
    desktop.scroll(70, 80, "down", 2)
    assert pointer() == ["x:70", "y:80"]


def test_a_program_that_is_not_there_is_named(desktop):
    with pytest.raises(DesktopError, match="no-such-program"):
        desktop.launch("no-such-program")


def test_the_viewers_link_opens_a_page(desktop, sbx):
    _, host, path, query, _ = urlsplit(desktop.viewer_url())
    url = f"{os.environ['GLAC_API_URL']}{path}?{query}"
    page = httpx.get(url, headers={"Host": host}, trust_env=False, timeout=None)
    assert (page.status_code, "vnc.html" in page.text) == (200, True)
    assert 6080 in sbx.refresh().awake_ports
