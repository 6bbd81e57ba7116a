"""Has `why` and `diff` answered by a process of their own, so that the page stays quick while they read a trace."""

import asyncio
import json
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec import to_builtins

from mesowatt_core.errors import InputError, MesowattError

_MOST_OPEN = 2
_LONGEST_ANSWER = 2**28


class Questions:
    def __init__(self) -> None:
        self._process: asyncio.subprocess.Process | None = None
        self._scratch: TemporaryDirectory[str] | None = None
        self._turn = asyncio.Lock()

    async def ask(self, **question: Any) -> Any:
        async with self._turn:
            if not self._process or self._process.returncode is not None:
                self._scratch = self._scratch or TemporaryDirectory(
                    prefix="mesowatt-", ignore_cleanup_errors=True
                )
                self._process = await asyncio.create_subprocess_exec(
                    *(sys.executable, "-P", "-m", __name__),
                    stdin=asyncio.subprocess.PIPE,
                    stdout=asyncio.subprocess.PIPE,
                    env=os.environ | {"TMPDIR": self._scratch.name},  # so that nothing stays if it is killed
                    limit=_LONGEST_ANSWER,
                    start_new_session=True,  # Ctrl-C is for the server
                )
            assert self._process.stdin and self._process.stdout
            self._process.stdin.write(json.dumps(question).encode() + b"\n")
            if not (line := await self._process.stdout.readline()):
                await self._process.wait()
                raise InputError("The process that works this out has ended. The terminal may say why.")
        answer = json.loads(line)
        if "error" in answer:
            raise InputError(answer["error"])
        return answer["answer"]

    async def close(self) -> None:
        if self._process and self._process.returncode is None:
            self._process.kill()
            await self._process.wait()
        if self._scratch:
            self._scratch.cleanup()


class _Answers:
    def __init__(self) -> None:
        self._histories: dict[str, Any] = {}

    def _history(self, path: str) -> Any:
        """Each line is read once, however often a live run is asked about."""
        from mesowatt.analysis.tail import Replaced
        from mesowatt.analysis.why.history import History

        history = self._histories.pop(path, None)
        for key in list(self._histories)[: 1 - _MOST_OPEN]:
            self._histories.pop(key).close()
        try:
            history = history and history.read()
        except Replaced:
            history = None
        self._histories[path] = history or History(Path(path)).read()
        return self._histories[path]

    def answer(self, traces: list[str], job: str | None = None, framework: str | None = None) -> Any:
        from mesowatt.analysis.why.history import read_history
        from mesowatt.analysis.why.job import explain_job
        from mesowatt.analysis.why.waits import totals

        if len(traces) > 1:
            from mesowatt.analysis.diff import diff
            from mesowatt.analysis.views import open_database

            return diff(open_database(Path(traces[0])), open_database(Path(traces[1])))
        if job is None:
            return to_builtins([*totals(read_history(Path(traces[0]), every_job=True))])
        return explain_job(self._history(traces[0]), job, framework)


def _serve() -> None:
    answers = _Answers()
    for line in sys.stdin.buffer:
        try:
            reply = {"answer": answers.answer(**json.loads(line))}
        except (MesowattError, OSError) as error:
            reply = {"error": str(error)}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    _serve()
