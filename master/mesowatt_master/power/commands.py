"""Runs the user's commands that suspend and wake hosts, on the master's machine: a suspended host can run none."""

import asyncio
import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from subprocess import DEVNULL, STDOUT
from tempfile import TemporaryFile

from mesowatt_core.cluster import AgentSpec
from mesowatt_core.errors import InputError
from mesowatt_core.machine import Message, Note
from mesowatt_core.messages.local import HostCommand, HostCommandEnded
from mesowatt_core.units import SECOND_US
from mesowatt_master.config import MasterConfig

_PLACEHOLDER = re.compile(r"(?<![${])\{([\w.-]+)\}")  # a shell's ${name} is not ours
_PLAIN = re.compile(r"[\w.:@/+-]+")
_MOST_AT_ONCE = 32
_TAIL_BYTES = 300


def parse_command(flag: str, command: str | None, agents: Iterable[AgentSpec]) -> tuple[str, ...]:
    try:
        words = tuple(shlex.split(command or ""))
    except ValueError as error:
        raise InputError(f"{flag}: {str(error).lower()}") from None
    if command is not None and not words:
        raise InputError(f"{flag}: it is empty")
    for agent in agents:
        try:
            filled(words, agent.name, agent.attributes)
        except InputError as error:
            raise InputError(f"{flag} {error}") from None
    return words


def filled(words: Iterable[str], host: str, attributes: Mapping[str, str]) -> list[str]:
    """No shell reads the words. But one may be a script, so only plain text goes into part of a word."""
    values = {**attributes, "host": host}

    def value_of(found: re.Match[str]) -> str:
        if (value := values.get(found[1])) is None:
            raise InputError(f"has {found[0]}, and {host!r} has no such attribute")
        if value.startswith("-") or not (found[0] == found.string or _PLAIN.fullmatch(value)):
            raise InputError(f"could misread {value!r} in place of {found[0]}")
        return value

    return [_PLACEHOLDER.sub(value_of, word) for word in words]


class HostCommands:
    def __init__(self, config: MasterConfig, on_ended: Callable[[HostCommandEnded], None]) -> None:
        self._config = config
        self._on_ended = on_ended
        self._last: dict[str, asyncio.Task[None]] = {}  # by host, whose commands run in turn
        self._turns = asyncio.Semaphore(_MOST_AT_ONCE)

    def start(self, messages: Iterable[Message]) -> None:
        for command in messages:
            if isinstance(command, HostCommand):
                self._last[command.host] = asyncio.create_task(
                    self._run(command, self._last.get(command.host))
                )

    async def finish(self, log: Callable[[list[Note]], None]) -> None:
        """Wait for those that are under way, of which the master can no longer hear."""

        def on_ended(ended: HostCommandEnded) -> None:
            if ended.problem:
                log([Note("warning", "command failed", {"host": ended.host, "reason": ended.problem})])

        self._on_ended = on_ended
        await asyncio.gather(*self._last.values())

    async def _run(self, command: HostCommand, before: asyncio.Task[None] | None) -> None:
        if before:
            await before
        try:
            async with self._turns:
                problem = await self._problem_running(command)
        except InputError as error:
            problem = str(error)
        except (OSError, ValueError) as error:
            problem = f"could not be started: {error}"
        self._on_ended(HostCommandEnded(command.host, command.asleep, problem))

    async def _problem_running(self, command: HostCommand) -> str:
        config = self._config
        words = config.sleep_command if command.asleep else config.wake_command
        # The master's own MESOWATT_ variables may hold a token or a password.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("MESOWATT_")}
        with TemporaryFile() as output:
            process = await asyncio.create_subprocess_exec(
                *filled(words, command.host, command.attributes),
                stdin=DEVNULL,
                stdout=output,
                stderr=STDOUT,
                env=environment | {"MESOWATT_HOST": command.host},
            )
            try:
                status = await asyncio.wait_for(process.wait(), config.wake_timeout_us / SECOND_US)
            except TimeoutError:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.wait()
                return f"took over {config.wake_timeout_us / SECOND_US:g} s"
            output.seek(max(0, output.seek(0, os.SEEK_END) - _TAIL_BYTES))
            last_line = output.read().decode(errors="replace").strip().rpartition("\n")[2]
        return f"ended with status {status}: {last_line}".removesuffix(": ") if status else ""
