"""Where each built-in name is registered, so that a run imports only what it uses.

A new built-in needs its names here, in the order in which they are listed. A test holds this to the modules.
"""

_NAMES = {
    "placement": {
        "placements.simple": ["first-fit", "best-fit", "random"],
        "placements.fgd": ["fgd", "pwr", "pwr-fgd"],
        "placements.gpu": ["dot-product", "gpu-best-fit", "gpu-packing", "gpu-clustering"],
        "placements.lean": ["lean"],
        "placements.consecutive": ["consecutive"],
        "placements.scarce": ["balanced", "weighted"],
        "policies.power.consolidate": ["awake-first"],
    },
    "policy": {
        "policies.batch.fcfs": ["fcfs", "sjf", "ljf", "once"],
        "policies.batch.backfill": ["greedy", "easy"],
        "policies.batch.conservative": ["conservative"],
        "policies.slurm.policy": ["slurm"],
        "policies.cloud.cheapest": ["cheapest"],
        "policies.elektron": [
            "first-fit",
            "bin-pack",
            "bin-packing",
            "max-min",
            "max-greedy-mins",
            "max-greedymins",
            "top-heavy",
            "bottom-heavy",
        ],
        "policies.planners.policies": ["moldable-2", "moldable-1.5", "heft", "moldable-search"],
        "policies.switch": ["switch"],
        "policies.power.carbon_shift": ["carbon-shift"],
        "policies.power.consolidate": ["consolidate"],
        "policies.power.deadline_cap": ["deadline-cap"],
    },
    "priority": {
        "policies.priorities": ["arrival", "shortest", "longest", "given", "deadline", "fair-share"],
        "policies.slurm.priority": ["multifactor"],
    },
    "gate": {"policies.limits": ["limits"], "policies.budget_gate": ["budget"]},
    "capper": {
        "cappers.budget": ["budget", "fixed"],
        "cappers.extrema": ["extrema", "progressive-extrema", "prog-extrema"],
    },
}

MODULE_OF = {
    (family, name): f"mesowatt_framework.{module}"
    for family, modules in _NAMES.items()
    for module, names in modules.items()
    for name in names
}
