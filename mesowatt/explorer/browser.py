"""Opens the page in the user's browser."""

import asyncio
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from mesowatt.explorer.server import Server

_NEVER_CAME_S = 10
_GONE_S = 5  # an open page asks at least every two seconds, unless the browser has put its tab to sleep


def has_display() -> bool:
    """Without one, `webbrowser` would fill the terminal with a text browser."""
    if sys.platform in ("darwin", "win32"):
        return "SSH_CONNECTION" not in os.environ
    return any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))


def open_page(server: Server) -> None:
    """In a process apart, since a browser may block its caller and write on its terminal."""
    nowhere = subprocess.DEVNULL
    command = [sys.executable, "-I", "-m", "webbrowser", "-t", server.url_for_one_use]
    opener = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True)
    threading.Thread(target=opener.wait, daemon=True).start()


@contextmanager
def serving(server: Server) -> Iterator[None]:
    """In a thread, while the caller does something else."""
    loop, stop = asyncio.new_event_loop(), asyncio.Event()
    thread = threading.Thread(target=loop.run_until_complete, args=[server.serve(stop)])
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()
        loop.close()


def wait_while_open(server: Server) -> None:
    """Until the page is closed, or Ctrl-C. It soon ends if no page ever came."""
    began = time.monotonic()
    with suppress(KeyboardInterrupt):
        while time.monotonic() < (
            server.last_request_s + _GONE_S if server.last_request_s else began + _NEVER_CAME_S
        ):
            time.sleep(0.2)
