"""The SDK's half of the desktop's protocol. `large/` has the real one."""

from urllib.parse import urlsplit

import pytest

from glac import DesktopError

STAND_IN = r"""#!/bin/sh
case $1 in
  size) echo 1280 800;;
  screenshot) printf '\211PNG';;
  launch) echo "there is no program $2" >&2; exit 1;;
  *) echo "$*|$(cat)" >>/tmp/log;;
esac
"""


def test_each_action_reaches_the_desktop_as_its_verb(flavour, create):
    sbx = create(awake_ports=[22])
    sbx.files.write("/usr/local/bin/glac-desktop", STAND_IN, mode=0o755)
    desktop = flavour.desktop(sbx)

    assert (desktop.size(), desktop.screenshot()) == ((1280, 800), b"\x89PNG")
    with pytest.raises(DesktopError, match="there is no program absent"):
        desktop.launch("absent")
    desktop.move(1, 2)
    desktop.click(3, 4, button="right", count=2)
    desktop.drag(1, 2, 3, 4)
    desktop.scroll(5, 6, "up", 7)
    desktop.type("-é $HOME")
    desktop.press("ctrl+l", "Return")
    link = urlsplit(desktop.viewer_url())

    assert sbx.files.read("/tmp/log").splitlines() == [
        "move 1 2|",
        "click 3 4 right 2|",
        "drag 1 2 3 4|",
        "scroll 5 6 up 7|",
        "type|-é $HOME",
        "press ctrl+l Return|",
        "start|",
    ]
    assert link.hostname.startswith(f"6080-{sbx.id}.")
    assert link.query.startswith("sandbox_token=")
    assert sbx.refresh().awake_ports == [22, 6080]


def test_the_wrong_image_is_named(flavour, sbx):
    with pytest.raises(DesktopError, match="glac/desktop"):
        flavour.desktop(sbx).screenshot()
