"""Regenerate the Python stubs from the .proto files. With --check, only say whether they are current."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from grpc_tools import protoc

ROOT = Path(__file__).resolve().parent
PACKAGE = ROOT / "mesowatt_protos"
PREAMBLE = "# mypy: ignore-errors\n"


def generate() -> dict[str, str]:
    """The text of every stub, by file name."""
    with TemporaryDirectory() as folder:
        outputs = [f"--{kind}_out={folder}" for kind in ("python", "pyi", "grpc_python")]
        if protoc.main(["protoc", f"-I{ROOT}", *outputs, *map(str, sorted(PACKAGE.glob("*.proto")))]):
            sys.exit("protoc failed")
        stubs = {path.name: path.read_text("utf-8") for path in Path(folder, PACKAGE.name).iterdir()}
    del stubs["common_pb2_grpc.py"]  # it has no service
    return {name: PREAMBLE + text for name, text in stubs.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    wanted = generate()
    present = {path.name: path.read_text("utf-8") for path in PACKAGE.glob("*_pb2*")}
    stale = sorted(name for name in wanted | present if wanted.get(name) != present.get(name))
    if check and stale:
        sys.exit(f"out of date: {', '.join(stale)}; run `python protos/generate.py`")
    for name in stale:
        if name in wanted:
            (PACKAGE / name).write_text(wanted[name], "utf-8", newline="\n")
        else:
            (PACKAGE / name).unlink()


if __name__ == "__main__":
    main()
