"""A group's answers to the master's control of power: sleep on request, and caps that lapse."""

from mesowatt_agents.node import Node
from mesowatt_agents.runner import TaskRunner
from mesowatt_core.messages.agent import SHORTEST_WAKE_US, SetCaps, SetSleep, SleepChange


def on_set_sleep(runner: TaskRunner, told: SetSleep) -> None:
    if told.serial <= runner.last_serial:
        return
    runner.last_serial = told.serial
    node, now_us = runner.nodes[told.host], runner.now_us
    if told.asleep and not (node.tasks or node.staged):
        put_to_sleep(runner, node)
    elif node.asleep and not told.asleep:
        node.asleep, node.ready_us = False, now_us + node.spec.wake_time_us
        runner.unsettled[node] = None
        if (after_us := node.spec.sleep_after_us) is not None:
            runner.timers.add(node, node.ready_us + max(after_us, SHORTEST_WAKE_US))
    runner.report.sleep.append(SleepChange(told.host, now_us, node.asleep, told.serial, node.ready_us))


def put_to_sleep(runner: TaskRunner, node: Node) -> None:
    node.asleep, node.due_us = True, None
    node.model, runner._starts_at_once = None, False  # the short paths know nothing of sleep
    runner.unsettled[node] = None


def lapse_caps(runner: TaskRunner) -> None:
    """Every agent takes its deepest cap, under a serial that no command has."""
    last_serial, runner.last_serial = runner.last_serial, -1
    runner.on_set_caps(SetCaps(0, {name: node.spec.idle_watts for name, node in runner.nodes.items()}))
    runner.last_serial = last_serial
