import json
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager
from urllib.parse import urlencode, urlsplit

from mesowatt.explorer.run import Watched

_open = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


def read_through(run):
    run = run if isinstance(run, Watched) else Watched(run)
    while run.advance():
        pass
    return run


class Client:
    def __init__(self, url):
        self.url = url
        self.origin, self.token = f"http://{urlsplit(url).netloc}", url.partition("?token=")[2]

    def get(self, path, **headers):
        """The status, the text and the headers."""
        try:
            with _open(urllib.request.Request(self.origin + path, headers=headers), timeout=200) as response:
                return response.status, response.read().decode(), response.headers
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read().decode(), error.headers

    def authorised(self, path):
        return self.get(path, Authorization=f"Bearer {self.token}")

    def ask(self, question, **parameters):
        status, text, _ = self.authorised(f"/api/{question}?{urlencode(parameters)}")
        assert status == 200, text
        return json.loads(text)


@contextmanager
def viewing(*arguments):
    """The command, which must end well on SIGTERM and write no traceback."""
    command = [sys.executable, "-m", "mesowatt", "view", *map(str, arguments), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            client = Client(process.stdout.readline().strip())
            assert client.token, process.stderr.read()
            client.pid = process.pid
            yield client
        finally:
            process.terminate()
            errors = process.communicate()[1]
        assert (process.returncode, "Traceback" in errors) == (0, False), errors
