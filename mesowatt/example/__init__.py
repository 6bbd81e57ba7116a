"""The bundled example, which `demo` runs and `init` copies. Its figures are invented."""

from pathlib import Path

FOLDER = Path(__file__).parent
WORKLOAD = FOLDER / "workload.json"
CLUSTER = FOLDER / "cluster.toml"
POLICY = FOLDER / "policy.py"
