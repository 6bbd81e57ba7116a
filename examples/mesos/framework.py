"""Runs twelve tasks of 40 W: python framework.py URL TOKEN_FILE"""

import sys
from pathlib import Path

from mesoshttp.client import MesosClient

NEEDS = {"cpus": 1, "mem": 256, "watts": 40}
waiting, finished = [f"job-{number}" for number in range(12)], set()


def on_offers(offers):
    for offer in offers:
        given = offer.get_offer()
        free = {each["name"]: each["scalar"]["value"] for each in given["resources"] if "scalar" in each}
        room = min(len(waiting), *(int(free.get(name, 0) // need) for name, need in NEEDS.items()))
        task = {
            "name": "job",
            "agent_id": given["agent_id"],
            "command": {"value": "sleep 10"},
            "resources": [{"name": k, "type": "SCALAR", "scalar": {"value": v}} for k, v in NEEDS.items()],
        }
        tasks = [task | {"task_id": {"value": waiting.pop()}} for _ in range(room)]
        offer.accept(tasks) if tasks else offer.decline()


def on_update(update):
    state, name = update["status"]["state"], update["status"]["task_id"]["value"]
    if state == "TASK_LOST":
        waiting.append(name)
    elif state == "TASK_FINISHED":
        finished.add(name)
    client.stop = len(finished) == 12


client = MesosClient([sys.argv[1]], frameworkName="python")
client.requests_auth = ("me", Path(sys.argv[2]).read_text().strip())
client.on(MesosClient.OFFERS, on_offers)
client.on(MesosClient.UPDATE, on_update)
client.register()
