"""`mesowatt policies`."""

import json
from typing import Annotated, Any

import typer

from mesowatt.cli.options import JsonOption

_HEADINGS = {
    "policy": "Policies: -p NAME[:key=value,...]",
    "queue": "Queues: -p QUEUE+PLACEMENT[:key=value,...]; a bare queue means +first-fit",
    "placement": "Placements",
    "priority": "Priorities: -p QUEUE:priority=NAME[:key=value,...]",
    "gate": "Gates: -p POLICY:gate=NAME[:key=value,...]; join several with +",
    "capper": "Cappers: --capper NAME[:key=value,...]",
}


def policies(
    plugin: Annotated[list[str] | None, typer.Option(metavar="FILE.py", help="List this file's too.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List the policies, placements and cappers, with their options."""
    from mesowatt.experiment.plugins import load_plugins
    from mesowatt.terminal import printable
    from mesowatt_framework.api.registry import everything

    load_plugins(plugin or ())
    listed: list[dict[str, Any]] = [
        {
            "kind": each.kind,
            "name": each.names[0],
            "aliases": each.names[1:],
            "summary": each.summary,
            "options": {name: _default(option) for name, option in each.options.items()},
        }
        for each in everything()
    ]
    if as_json:
        print(json.dumps(listed, indent=2))
        return
    width = max(len(each["name"]) for each in listed)
    for kind, heading in _HEADINGS.items():
        print(heading)
        for each in (each for each in listed if each["kind"] == kind):
            also = f" Also called {', '.join(each['aliases'])}." if each["aliases"] else ""
            print(printable(f"  {each['name']:{width}}  {each['summary']}{also}"))
            if each["options"]:
                options = ", ".join(f"{name}={default}" for name, default in each["options"].items())
                print(printable(f"  {'':{width}}    options: {options}"))
        print()


def _default(option: Any) -> str:
    if option.default is option.empty:
        return "(required)"
    if isinstance(option.default, bool):
        return str(option.default).lower()
    return "(none)" if option.default in (None, "") else str(option.default)
