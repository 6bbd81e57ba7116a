"""Headless Chromium, driven over WebDriver with a real mouse and keyboard."""

import base64
import json
import os
import re
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --no-proxy-server --hide-scrollbars"
)
ESCAPE = "\ue00c"
_open = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


@contextmanager
def chromium(downloads):
    with subprocess.Popen(["chromedriver", "--port=0"], stdout=subprocess.PIPE, text=True) as driver:
        try:
            port = next(
                m[1] for line in driver.stdout if (m := re.search(r"successfully on port (\d+)", line))
            )
            browser = Browser(f"http://127.0.0.1:{port}", downloads)
            try:
                yield browser
            finally:
                browser.call("", method="DELETE")
        finally:
            driver.terminate()


class Browser:
    def __init__(self, driver, downloads):
        self._session, self.downloads = f"{driver}/session", Path(downloads)
        options = {
            "args": FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0),
            "prefs": {"download.default_directory": str(downloads)},
        }
        wanted = {"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "ALL"}}
        self._session += "/" + self.call("", {"capabilities": {"alwaysMatch": wanted}})["sessionId"]
        self.resize(1400, 1000)

    def call(self, path, body=None, method="POST"):
        request = urllib.request.Request(self._session + path, json.dumps(body or {}).encode(), method=method)
        try:
            with _open(request, timeout=120) as response:
                return json.load(response)["value"]
        except urllib.error.HTTPError as error:
            raise AssertionError(json.load(error)["value"]["message"]) from None

    def devtools(self, command, **parameters):
        return self.call("/goog/cdp/execute", {"cmd": command, "params": parameters})

    def resize(self, width, height, scale=1):
        size = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self.devtools("Emulation.setDeviceMetricsOverride", **size)

    def open(self, url):
        self.call("/url", {"url": "about:blank"})
        self.call("/url", {"url": url})

    def evaluate(self, expression, *arguments):
        return self.call("/execute/sync", {"script": f"return {expression}", "args": arguments})

    def texts(self, selector):
        return self.evaluate("[...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)

    def rows(self, selector):
        script = (
            "[...document.querySelectorAll(arguments[0])].map(r => [...r.children].map(c => c.textContent))"
        )
        return self.evaluate(script, selector)

    def until(self, read, seconds=60):
        """What `read` gives, once that is true."""
        deadline = time.monotonic() + seconds
        while not (found := read()):
            assert time.monotonic() < deadline, (self.complaints(), self.evaluate("document.body.innerText"))
            time.sleep(0.05)
        return found

    def settled(self):
        """Waits until each run's charts and jobs, and any details, are there."""
        self.until(lambda: self.texts(".jobs :is(table, .note)") and not self.texts("[aria-busy=true]"))

    def point(self, selector, across=0.5, down=0.5):
        """A place in an element, by shares of its size, once it is in view."""
        self.until(lambda: self.texts(selector))
        script = """(e => (e.scrollIntoView({block: "nearest"}), e.getBoundingClientRect()))
            (document.querySelector(arguments[0]))"""
        box = self.evaluate(script, selector)
        return round(box["x"] + across * box["width"]), round(box["y"] + down * box["height"])

    def mouse(self, *steps):
        """Each is a point to move to, "pointerDown" or "pointerUp"."""
        actions = [
            {"type": step, "button": 0}
            if isinstance(step, str)
            else {"type": "pointerMove", "x": step[0], "y": step[1], "duration": 0}
            for step in steps
        ]
        self.call("/actions", {"actions": [{"type": "pointer", "id": "mouse", "actions": actions}]})

    def click(self, selector, *where):
        self.mouse(self.point(selector, *where), "pointerDown", "pointerUp")

    def drag(self, selector, start, end):
        self.mouse(self.point(selector, *start), "pointerDown", self.point(selector, *end), "pointerUp")

    def type(self, text):
        actions = [{"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")]
        self.call("/actions", {"actions": [{"type": "key", "id": "keyboard", "actions": actions}]})

    def complaints(self):
        """What the console has gained."""
        return [entry["message"] for entry in self.call("/se/log", {"type": "browser"})]

    def screenshot(self, path):
        Path(path).write_bytes(base64.b64decode(self.devtools("Page.captureScreenshot")["data"]))
