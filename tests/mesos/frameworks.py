"""One framework on either of two real clients: python -m tests.mesos.frameworks CLIENT ADDRESS FOLDER

It runs 200 tasks, as many at a time as FOLDER/allowed says, and keeps a journal by which it survives being killed.
The first attempt at task 0 never ends, so that there is something to lose with an agent.
"""

import json
import sys
import threading
from contextlib import suppress
from pathlib import Path

TASKS = 200
FILTERS = {"refuse_seconds": 0.1}


class Scheduler:
    def __init__(self, folder):
        self.token = (folder / "run/live/token").read_text().strip()
        self.id, self.attempts, self.live, self.finished, self.unsure = None, {}, {}, set(), set()
        self._allowed, self._journal = folder / "allowed", (folder / "journal").open("a+", buffering=1)
        self._journal.seek(0)
        for line in self._journal:
            self._apply(*json.loads(line))

    def note(self, *entry):
        print(json.dumps(entry), file=self._journal)
        self._apply(*entry)

    def _apply(self, what, name, agent_id=None):
        number = name.partition(".")[0]
        if what == "id":
            self.id, self.unsure = name, set(self.live)
        elif what == "launched":
            self.live[name], self.attempts[number] = agent_id, self.attempts.get(number, 0) + 1
        elif self.live.pop(name, None) and what == "TASK_FINISHED":
            self.finished.add(number)

    def to_reconcile(self):
        return [
            {"task_id": {"value": name}, "agent_id": self.live[name]}
            for name in self.unsure & self.live.keys()
        ]

    def tasks_for(self, offer):
        cpus = sum(each["scalar"]["value"] for each in offer["resources"] if each["name"] == "cpus")
        busy = self.finished | {name.partition(".")[0] for name in self.live}
        due = [number for number in map(str, range(int(self._allowed.read_text()))) if number not in busy]
        tasks = []
        for number in due[: int(cpus)]:
            name = f"{number}.{self.attempts.get(number, 0)}"
            self.note("launched", name, offer["agent_id"])
            task = {"name": "work", "task_id": {"value": name}, "agent_id": offer["agent_id"]}
            task["resources"] = [{"name": "cpus", "type": "SCALAR", "scalar": {"value": 1}}]
            tasks.append(task | {"command": {"value": "serve" if name == "0.0" else "sleep 0.3"}})
        return tasks

    def on_status(self, status):
        """Returns whether all are finished."""
        self.unsure.discard(status["task_id"]["value"])
        if status["state"] not in ("TASK_STAGING", "TASK_STARTING", "TASK_RUNNING"):
            self.note(status["state"], status["task_id"]["value"])
        return len(self.finished) == TASKS


def on_mesoshttp(scheduler, address):
    from mesoshttp.client import MesosClient

    def on_offers(offers):
        client.get_driver().reconcile(scheduler.to_reconcile())
        for offer in offers:
            tasks = scheduler.tasks_for(offer.get_offer())
            offer.accept(tasks, {"filters": FILTERS}) if tasks else offer.decline({"filters": FILTERS})

    def on_update(update):
        client.stop = scheduler.on_status(update["status"])

    MesosClient.WAIT_TIME = 0.2
    client = MesosClient([f"http://{address}"], scheduler.id, "mesoshttp", max_reconnect=1000)
    client.requests_auth = ("tester", scheduler.token)
    client.set_failover_timeout(600)
    client.on(MesosClient.SUBSCRIBED, lambda _: scheduler.note("id", client.frameworkId))
    client.on(MesosClient.OFFERS, on_offers)
    client.on(MesosClient.UPDATE, on_update)
    client.register()


def on_pymesos(scheduler, address):
    import pymesos

    done = threading.Event()

    class Callbacks(pymesos.Scheduler):
        """An error in a callback would stop the driver, and the master may die during any call."""

        def registered(self, driver, *_):
            scheduler.note("id", driver.framework_id)

        reregistered = registered

        def resourceOffers(self, driver, offers):
            with suppress(OSError):
                if unsure := scheduler.to_reconcile():
                    driver.reconcileTasks(unsure)
                for offer in offers:
                    driver.launchTasks(offer["id"], scheduler.tasks_for(offer), FILTERS)

        def statusUpdate(self, driver, status):
            finished = scheduler.on_status(status)
            with suppress(OSError):
                driver.acknowledgeStatusUpdate(status)
            if finished:
                done.set()

    info = {"user": "tester", "name": "pymesos", "checkpoint": True}
    info |= {"id": {"value": scheduler.id}} if scheduler.id else {}
    driver = pymesos.MesosSchedulerDriver(
        Callbacks(),
        info,
        address,
        implicit_acknowledgements=False,
        principal="tester",
        secret=scheduler.token,
    )
    driver.start()
    done.wait()
    driver.stop()
    driver.join()


if __name__ == "__main__":
    client, address, folder = sys.argv[1:]
    {"mesoshttp": on_mesoshttp, "pymesos": on_pymesos}[client](Scheduler(Path(folder)), address)
