"""From what a script or a notebook passes to what the commands would have been given."""

import dataclasses
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from mesowatt.atomic import write_all
from mesowatt.experiment.prepare import ClusterLike, WorkloadLike
from mesowatt.formats import parse_cluster, parse_workload
from mesowatt.formats.given import is_frame, plain
from mesowatt.options import Options
from mesowatt_core.cluster import Cluster
from mesowatt_core.errors import InputError, suggestion
from mesowatt_core.jobs import Workload

if TYPE_CHECKING:
    from mesowatt.experiment.objects import Names

SERIES = ("carbon", "electricity_price", "pue")
PARTS = ("placement", "priority", "gate")  # keywords that go into the policy's spec


def workload_from(given: Any) -> WorkloadLike:
    return given if isinstance(given, Path | str | Workload) else parse_workload(plain(given))


def cluster_from(given: Any) -> ClusterLike:
    if given is None or isinstance(given, Path | str | Cluster):
        return given
    data = plain(given)
    return parse_cluster({"agents": data} if isinstance(data, list) else data)


def options_from(given: Mapping[str, Any]) -> Options:
    """Options from keywords, where a path or a number may stand for text, and one item for a list."""
    fields = {field.name: field for field in dataclasses.fields(Options)}
    values = {}
    for name, value in given.items():
        if name not in fields:
            raise InputError(f"unknown option {name!r}; {suggestion(name, [*fields, *PARTS])}")
        values[name] = value = plain(value)
        if fields[name].default == ():
            values[name] = tuple(map(str, [value] if isinstance(value, str) else value))
        elif name in SERIES and value is not None:
            values[name] = str(value)
        elif fields[name].type is int and type(value) is float and value.is_integer():
            values[name] = int(value)  # as from a row of a DataFrame
    return Options(**values)


class Arguments:
    """Use with `with`. Gives classes and objects their names, and data their files.

    The files go into `folder`, or into a temporary one. `sent` says that other processes will need the objects.
    """

    def __init__(self, folder: Path | None = None, sent: bool = False) -> None:
        self._folder, self._sent = folder, sent
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._names: Names | None = None

    def options(self, keywords: Mapping[str, Any], stored: bool = True) -> Options:
        """Unless they are to be `stored`, objects get no plugin file."""
        given = dict(keywords)
        parts = {name: value for name in PARTS if (value := given.pop(name, None)) is not None}
        if parts.keys() - {"gate"} and "policy" not in given:
            raise InputError(f"{next(iter(parts))} needs a queue, such as policy='easy'")
        given["policy"] = self._with_parts(self.spec_of(given.get("policy", Options.policy), "policy"), parts)
        if given.get("capper") is not None:
            given["capper"] = self.spec_of(given["capper"], "capper")
        options = options_from(
            given | {name: self.series(given[name], name) for name in SERIES if name in given}
        )
        return dataclasses.replace(options, plugin=options.plugin + self.plugins()) if stored else options

    def _with_parts(self, spec: str, parts: dict[str, Any]) -> str:
        if not parts:
            return spec
        head, _, rest = spec.partition(":")
        if "placement" in parts:
            if "+" in head:
                raise InputError(f"policy {spec!r} has a placement already")
            name, _, own = self.spec_of(parts.pop("placement"), "placement").partition(":")
            head, rest = f"{head}+{name}", ",".join(filter(None, (rest, own)))
        for kind, value in parts.items():
            several = value if isinstance(value, list | tuple) else [value]
            rest += f",{kind}={'+'.join(self.spec_of(each, kind) for each in several)}" * bool(several)
        return f"{head}:{rest.lstrip(',')}".removesuffix(":")

    def spec_of(self, given: Any, kind: str) -> str:
        if isinstance(given, str):
            return str(given)
        from mesowatt.experiment.objects import Names

        self._names = self._names or Names()
        return self._names.spec_of(given, kind)

    def series(self, given: Any, name: str) -> Any:
        """A pandas Series or DataFrame becomes a CSV file. Its times are a column, or else its index."""
        if not hasattr(given, "to_csv"):
            return given
        indexed = not is_frame(given) or given.index.name is not None or given.index.dtype.kind == "M"
        table = given if is_frame(given) else given.to_frame(name if given.name is None else given.name)
        text = table.to_csv(index=indexed, index_label=table.index.name or "time")
        return self.file(name, ".csv", text.encode())

    def plugins(self) -> tuple[str, ...]:
        """The file with all the objects so far, if there are any."""
        if not (self._names and self._names.named):
            return ()
        return (self.file("objects", ".py", self._names.plugin(self._sent)),)

    def file(self, stem: str, suffix: str, content: bytes, sources: tuple[str, ...] = ()) -> str:
        """Named by its content, so that a study knows when it has changed. It is as private as its `sources`."""
        if self._folder is None:
            self._scratch = tempfile.TemporaryDirectory(prefix="mesowatt-")
            self._folder = Path(self._scratch.name)
        path = self._folder.absolute() / f"{stem}-{sha256(content).hexdigest()[:8]}{suffix}"
        self._folder.mkdir(parents=True, exist_ok=True)
        write_all({path: content}, [each for each in map(Path, sources) if each.is_file()])
        return str(path)

    def close(self) -> None:
        if self._names:
            self._names.close()
        if self._folder:
            with suppress(ValueError):  # loading a plugin put it there
                sys.path.remove(str(self._folder.resolve()))
        if self._scratch:
            self._scratch.cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
