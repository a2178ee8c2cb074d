"""The kernel's output, with all that its children and C libraries have written to it."""

import codecs
import os
import select
import threading

from ipykernel.iostream import OutStream


class Stream(OutStream):
    """ipykernel's own may end a cell with some of that unread, and splits characters."""

    _fid: int

    def _setup_stream_redirects(self, name: str) -> None:
        self._reading = threading.Lock()
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        super()._setup_stream_redirects(name)

    def _watch_pipe_fd(self) -> None:
        while select.select([self._fid], [], []) and self._should_watch and self.drain():
            pass

    def drain(self) -> bool:
        """Passes on what the pipe holds, and tells whether more can come."""
        with self._reading:
            if not select.select([self._fid], [], [], 0)[0]:
                return True
            data = os.read(self._fid, 1 << 20)
            self.write(self._decoder.decode(data))
            return bool(data)
