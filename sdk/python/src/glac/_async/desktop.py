"""The screen, mouse and keyboard of a `glac/desktop` sandbox."""

from typing import Literal

from ..errors import DesktopError
from .sandbox import AsyncSandbox

NOT_FOUND = 127
VIEWER_PORT = 6080


class AsyncDesktop:
    """An X desktop, which starts at its first use. Positions are pixels from the top left."""

    def __init__(self, sandbox: AsyncSandbox) -> None:
        self.sandbox = sandbox

    async def size(self) -> tuple[int, int]:
        """The screen's width and height."""
        width, height = (await self._do("size")).split()
        return int(width), int(height)

    async def screenshot(self) -> bytes:
        """The whole screen, as a PNG."""
        return await self._do("screenshot")

    async def move(self, x: int, y: int) -> None:
        await self._do("move", x, y)

    async def click(
        self, x: int, y: int, *, button: Literal["left", "middle", "right"] = "left", count: int = 1
    ) -> None:
        await self._do("click", x, y, button, count)

    async def drag(self, from_x: int, from_y: int, to_x: int, to_y: int) -> None:
        await self._do("drag", from_x, from_y, to_x, to_y)

    async def scroll(
        self,
        x: int,
        y: int,
        direction: Literal["up", "down", "left", "right"] = "down",
        amount: int = 3,
    ) -> None:
        """Turns the wheel by `amount` notches, with the pointer at that position."""
        await self._do("scroll", x, y, direction, amount)

    async def type(self, text: str) -> None:
        await self._do("type", stdin=text)

    async def press(self, key: str, *more: str) -> None:
        """Presses keys in turn, by their X names, such as `Return` or `ctrl+l`."""
        await self._do("press", key, *more)

    async def launch(self, program: str, *args: str) -> None:
        """Starts a program, such as `browser` or `xterm`, and returns once its window is up."""
        await self._do("launch", program, *args)

    async def viewer_url(self, *, expires_in_seconds: int | None = None) -> str:
        """A link at which a person can watch and take over. The sandbox stays awake meanwhile."""
        await self._do("start")
        ports = (await self.sandbox.refresh()).awake_ports
        if VIEWER_PORT not in ports:
            await self.sandbox.update(awake_ports=[*ports, VIEWER_PORT])
        return await self.sandbox.url(
            VIEWER_PORT, token=True, expires_in_seconds=expires_in_seconds
        )

    async def _do(self, verb: str, *args: str | int, stdin: str | None = None) -> bytes:
        result = await self.sandbox.run(["glac-desktop", verb, *map(str, args)], stdin=stdin)
        if result.exit_code == NOT_FOUND:
            raise DesktopError(
                "this sandbox has no desktop; create it with the image `glac/desktop`"
            )
        if result.exit_code != 0:
            raise DesktopError(result.stderr.strip() or f"`{verb}` exited with {result.exit_code}")
        return result.stdout_bytes
