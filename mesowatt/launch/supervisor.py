"""Starts a run's processes, starts again those that are killed, and sees that all of them end."""

import time
from collections.abc import Callable, Iterable
from contextlib import closing
from queue import Empty, Queue

from mesowatt.experiment import run_folder
from mesowatt.interrupts import Interrupts
from mesowatt.launch import locate
from mesowatt.launch.children import Child, Exited, News
from mesowatt.launch.display import Display
from mesowatt.launch.output import Collector
from mesowatt.launch.redial import Redial
from mesowatt.launch.reports import Ended, Listening, Logged, Output, Progress, Sandboxes
from mesowatt.logs import Log
from mesowatt_core.errors import InputError, MesowattError
from mesowatt_core.machine import Note
from mesowatt_core.messages.common import Shutdown
from mesowatt_core.messages.status import Status
from mesowatt_protos.access import Address

START_S = 180.0  # for all to reach the master
STOP_S = 20.0  # for a child that was asked to stop, whose tasks have their own grace
TICK_S = 0.2
MOST_UNREAD = 100_000  # lines, as of --explain into a pager; then the children wait


class Supervisor:
    def __init__(
        self,
        held: run_folder.Claim,
        master: Child,
        peers_for: Callable[[Address], Iterable[Child]],
        restarts: int,
        log_level: str,
        display: Display,
        interrupts: Interrupts,
        awaits_outsiders: bool = False,
    ) -> None:
        self._awaits_outsiders = awaits_outsiders
        self._run, self._lock = held.folder, held.lock
        self._master = master
        self._peers: list[Child] = []
        self._peers_for = peers_for
        self._restarts = restarts
        self._redials: dict[Child, Redial] = {}
        self._lost: dict[Child, MesowattError] = {}  # the SSH hosts that are due another try, and why
        self._dismissed: set[Child] = set()
        self._collector = Collector(held.folder, held.mask)
        self._said: set[str] = set()
        self._log_level = log_level
        self._display = display
        self._news: Queue[News] = Queue(MOST_UNREAD)
        self.started = self._stopping = False
        self._signals = interrupts
        self._warnings: list[str] = []  # for the trace, until a master has taken them
        self._outcome: Shutdown | None = None
        self._failures: list[MesowattError] = []

    def run(self) -> Shutdown:
        """Returns how the run ended, or raises why it broke. Either way, no child is left."""
        self._signals.react = lambda: None  # the first ends the run in order; a second does not wait
        try:
            self._start(self._master)
            self._wait_for_the_start()
            self._wait(lambda: self._over or bool(self._failures))
        finally:
            self._stop_all()
            self._signals.react = self._signals.raise_if_repeated
        if self._failures:
            bad_input = all(isinstance(failure, InputError) for failure in self._failures)
            raise (InputError if bad_input else MesowattError)(self._failures_as_text())
        if self._outcome and self._outcome.reason == "error":
            raise MesowattError(self._outcome.message)
        if not (self._outcome or self._interrupts):
            raise MesowattError(f"the master ended before the run did; see {self._run / run_folder.LOGS}")
        return self._outcome or Shutdown("interrupted")

    @property
    def _interrupts(self) -> int:
        return self._signals.count or self._display.reader_left

    @property
    def _over(self) -> bool:
        return bool(self._interrupts) or not self._master.process

    def _wait_for_the_start(self) -> None:
        def awaited() -> list[Child]:
            return [peer for peer in self._peers if peer.process and not peer.connected]

        def settled() -> bool:
            # After a failure the other hosts have their say too, so that all bad ones are named at once.
            failed = bool(self._failures) and not any(peer.host for peer in awaited())
            ours_are_there = self._awaits_outsiders and bool(self._peers) and not awaited()
            return self.started or self._over or failed or ours_are_there

        if not self._wait(settled, START_S):
            late = ", ".join(map(str, awaited())) or "the master"
            self._failures.append(MesowattError(f"no word from {late} in {START_S:g} s"))

    def _stop_all(self) -> None:
        """The master goes first: it closes the trace, and dismisses the peers that it can reach."""
        self._stopping, interrupts = True, max(self._interrupts, 1)
        self._master.ask_to_stop(self._failures_as_text())
        self._end([self._master], interrupts)
        for peer in self._peers:
            peer.ask_to_stop()
            if peer in self._redials and not peer.connected:
                peer.kill()  # or ssh would go on dialling a host that is down
        self._end(self._peers, interrupts)
        if self._outcome:
            locate.clear(self._run)

    def _end(self, children: list[Child], interrupts: int) -> None:
        def gone() -> bool:
            return not any(child.process for child in children)

        self._wait(lambda: gone() or self._interrupts > interrupts, STOP_S)
        for child in children:
            child.kill()
        self._wait(gone, STOP_S)

    def _wait(self, done: Callable[[], bool], most_s: float = float("inf")) -> bool:
        give_up_at_s = time.monotonic() + most_s
        while not done():
            if time.monotonic() > give_up_at_s:
                return False
            if self._lost and not (self._stopping or self._outcome):
                self._redial()
            try:
                self._hear(*self._news.get(timeout=TICK_S))
            except Empty:
                continue
        return True

    def _hear(self, child: Child, news: object) -> None:
        match news:
            case Listening(address) if not (self._peers or self._stopping):
                self._peers = list(self._peers_for(Address.parse(address)))
                self._display.waiting(address, len(self._peers))
                for peer in self._peers:
                    self._start(peer)
            case Progress(status) if _has_started(status) and not (self._failures or child.host):
                self.started = True
                self._display.show(status)
                self._pass_warnings()
            case Ended() if child.host:
                self._dismissed.add(child)
            case Ended(outcome):
                self._outcome = outcome
            case Logged(notes):
                with closing(Log(self._run / run_folder.LOGS / f"{child.name}.log", self._log_level)) as log:
                    log.write(notes)
            case Sandboxes(folder):
                self._collector.record(
                    child.name, Note("info", "sandboxes", {"ssh": child.host, "folder": folder})
                )
            case Output() as output:
                self._collect(child, output)
            case Exited(status):
                child.process = None
                self._on_exit(child, status)
            case str(line) if not child.host:
                self._display.relay(line)
            case str(line) if child.connected or line.startswith("warning: "):
                self._display.relay(f"{child.host}: {line}")

    def _on_exit(self, child: Child, status: int) -> None:
        failure = child.failure(status)
        killed = child.was_killed(status)
        if self._stopping or self._outcome:
            if child.last_words and not (child.is_agent or self._failures or self._interrupts):
                self._failures.append(failure)  # a framework knows better than the master why it broke
        elif self.started and child.host and child not in self._dismissed and self._plan_redial(child):
            self._lost[child] = failure
        elif status == 0 and (child.connected or child is self._master):
            return
        elif killed and self.started and not child.host and child.starts <= self._restarts:
            self._display.warn(f"{failure}; starting it again")
            self._start(child)
        elif self.started and child.is_agent and (killed or child.host):
            self._warn(f"{failure}; the run goes on without it")
        else:
            self._failures.append(failure)

    def _plan_redial(self, child: Child) -> bool:
        now_s, since_s = time.monotonic(), child.connected_at_s
        redial = self._redials.setdefault(child, Redial(self._restarts))
        return redial.plan(now_s, None if since_s is None else now_s - since_s, child.last_words)

    def _redial(self) -> None:
        for child in [each for each in self._lost if self._redials[each].due_s <= time.monotonic()]:
            failure, redial = self._lost.pop(child), self._redials[child]
            if redial.is_news:
                redial.is_news = False
                self._display.warn(f"{failure}; trying again until it is back")
            self._start(child)

    def _collect(self, child: Child, output: Output) -> None:
        try:
            if not (note := self._collector.take(output, child.agent, child.host)):
                return
            self._collector.record(child.name, note)
            problem = "is too long to copy whole" if note.fields["bytes_left"] else ""
        except OSError as error:
            problem = f"could not be copied ({error.strerror})"
        if problem:
            where = f"{run_folder.LOGS}/{child.name}.log says where it is"
            self._warn(f"some output of tasks on {child.host} {problem}; {where}")

    def _warn(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self._warnings.append(message)
            self._display.warn(message)
            self._pass_warnings()

    def _pass_warnings(self) -> None:
        self._warnings = [each for each in self._warnings if not self._master.pass_warning(each)]

    def _start(self, child: Child) -> None:
        child.start(self._news, self._lock)
        alive = [(each.name, each.process) for each in (self._master, *self._peers)]
        locate.post(self._run, locate.PIDS_FILE, {name: process.pid for name, process in alive if process})

    def _failures_as_text(self) -> str:
        return "\n".join(dict.fromkeys(map(str, self._failures)))


def _has_started(status: Status) -> bool:
    return status.phase == "running" or bool(status.frameworks)
