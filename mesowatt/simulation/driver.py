"""Runs an experiment in virtual time."""

from collections.abc import Callable, Generator, Sequence
from functools import partial
from itertools import count

from msgspec.structs import replace

from mesowatt.experiment.prepare import Experiment, FrameworkPlan
from mesowatt.simulation.faults import Injector
from mesowatt.simulation.kernel import AGENTS, FRAMEWORKS, THE_MASTER, Kernel, Pauses, Process
from mesowatt.simulation.outages import Outages
from mesowatt.simulation.sampling import Sampler
from mesowatt_agents.machine import AgentGroup
from mesowatt_core.cluster import AgentSpec
from mesowatt_core.errors import InputError, MesowattError
from mesowatt_core.events import Event
from mesowatt_core.machine import LOCAL, Inbox, Interrupt, LaunchNote, Machine, Note, Step
from mesowatt_core.messages.common import Shutdown
from mesowatt_framework.api.view import View
from mesowatt_framework.machine import Framework
from mesowatt_master.machine import Master


class Simulation:
    def __init__(
        self,
        experiment: Experiment,
        on_events: Callable[[Sequence[Event]], None],
        on_notes: Callable[[Process, Sequence[Note | LaunchNote]], None] = lambda process, notes: None,
    ) -> None:
        self.experiment = experiment
        self.kernel = Kernel(on_events, on_notes)
        self.restarts: dict[Process, Callable[[], Machine]] = {}  # how to start each client afresh
        self.interrupted = False  # a signal handler sets it
        self.deciding: Framework | None = None  # whose view the caller of `passes` holds
        self._incarnations = count(1)
        self._lossless = not experiment.options.fault
        faults = experiment.faults
        struck = {host for fault in faults for host in fault.hosts}
        longest_outage_us = sum(fault.for_us or 0 for fault in faults) + 1  # one may follow on from another
        config = experiment.master
        self.master_config = replace(
            config,
            agent_wait_us=max(config.agent_wait_us, longest_outage_us),
            draw_is_known=True,
            acknowledge_every=32 if self._lossless else 1,
        )
        self.master = self.kernel.add("master", THE_MASTER, Master(self.master_config))
        # Agents share a process, and so their messages, unless faults may strike them one by one.
        agents = experiment.cluster.agents
        apart = [spec for spec in agents if spec.name in struck]
        together = [spec for spec in agents if spec.name not in struck]
        self.groups = [self._client("agents", AGENTS, partial(self._group, together, bool(config.elastic)))]
        self.hosts = {
            spec.name: self._client("agents", AGENTS, partial(self._group, [spec])) for spec in apart
        }
        self.groups += self.hosts.values()
        self.frameworks = {
            plan.name: self._client(plan.log_name, FRAMEWORKS, partial(self._framework, plan))
            for plan in experiment.frameworks
        }
        for plan in experiment.frameworks:
            if plan.capper:
                Sampler(self.kernel, self.groups, self.frameworks[plan.name])
        self.outages = Outages(self.kernel, self.master, self.restarts, config.unreachable_after_us)
        if faults:
            Injector(self.outages, self.hosts, agents).inject(faults, experiment.options.seed)

    @property
    def outcome(self) -> Shutdown | None:
        master = self.master.machine
        return master.outcome if isinstance(master, Master) else None

    def run(self) -> Shutdown:
        """Raises what a policy raised, after the trace has been closed with it."""
        self._require_no_open_pass()
        for process, _ in self._instants():
            raise RuntimeError(f"{process.name} pauses, and nobody is there to step it")
        return self._result()

    def passes(self, *frameworks: str) -> Generator[View, None, None]:
        """Run with the caller as the policy of the named frameworks, or of all. It ends and raises as `run` does.

        The run stands still while the caller holds a view, and asking for the next one ends the pass. Only
        `schedule` is replaced: the framework's own policy is still prepared, and says whether it needs the whole
        pool. To blame an error on the policy, `throw` it. An iterator that is closed or dropped early ends the
        run as interrupted, and what was decided in the open pass never happens.
        """
        self._require_no_open_pass()
        if unknown := [name for name in frameworks if name not in self.frameworks]:
            raise InputError(f"there is no framework {unknown[0]!r}; there are {', '.join(self.frameworks)}")
        for name, process in self.frameworks.items():
            process.pauses = not frameworks or name in frameworks
            if process.pauses and isinstance(process.machine, Framework):
                process.machine.config.policy.watches = True  # type: ignore[attr-defined]
        instants, abandoned = self._instants(), False
        paused = next(instants, None)
        while paused:
            process, inbox = paused
            framework, error = process.machine, None
            assert isinstance(framework, Framework)
            view = framework.begin_pass(self.kernel.now_us, inbox)
            if view is not None and not abandoned:
                self.deciding = framework
                try:
                    yield view
                except GeneratorExit:
                    # The master must hear this first, or it would take the idle policy for a stalled one.
                    self.kernel.deliver(self.master, LOCAL, [Interrupt()])
                    abandoned = True
                except (Exception, SystemExit) as thrown:
                    error = thrown
                self.deciding = None
            paused = _resume(instants, framework.end_pass(error))
        if not abandoned:
            self._result()

    def _require_no_open_pass(self) -> None:
        if self.deciding:
            raise RuntimeError("the simulation stands in a pass; go on with its iterator, or close that")

    def _instants(self) -> Pauses:
        kernel, master = self.kernel, self.master
        while not self.outcome:
            if self.interrupted:
                kernel.deliver(master, LOCAL, [Interrupt()])
            if kernel.advance():
                yield from kernel.instant(self._goes_on)
            else:
                self._raise_failure()
                kernel.deliver(master, LOCAL, [Interrupt("nothing more can happen, yet the run is not over")])

    def _goes_on(self) -> bool:
        master = self.master.machine
        return not self.interrupted and isinstance(master, Master) and master.outcome is None

    def _result(self) -> Shutdown:
        self._raise_failure()
        outcome = self.outcome
        assert outcome is not None
        if outcome.reason == "error":
            raise MesowattError(outcome.message)
        return outcome

    def _raise_failure(self) -> None:
        for process in self.restarts:
            if isinstance(process.machine, Framework | AgentGroup) and process.machine.failure:
                raise process.machine.failure

    def _client(self, name: str, phase: int, start: Callable[[], Machine]) -> Process:
        process = self.kernel.add(name, phase, start())
        self.restarts[process] = start
        self.kernel.connect(process, self.master)
        return process

    def _group(self, agents: Sequence[AgentSpec], hosts_instances: bool = False) -> AgentGroup:
        incarnation = str(next(self._incarnations))
        return AgentGroup(agents, incarnation, hosts_instances=hosts_instances, lossless=self._lossless)

    def _framework(self, plan: FrameworkPlan) -> Framework:
        return Framework(replace(plan.build(), lossless=self._lossless))


def _resume(instants: Pauses, step: Step) -> tuple[Process, Inbox] | None:
    try:
        return instants.send(step)
    except StopIteration:
        return None
