"""Policies and their parts that a script gives as classes or objects.

Each gets a name for as long as it is in use, so that the rest of Mesowatt sees only specs. Other processes, and
`rerun`, get them from a plugin file that holds their pickles.
"""

import base64
import copy
import inspect
import pickle
import re
import sys
import threading
from collections import Counter
from contextlib import suppress
from importlib import import_module
from itertools import chain, count
from types import ModuleType
from typing import Any

from mesowatt.experiment.watch import PACKAGES
from mesowatt_core.errors import InputError
from mesowatt_framework.api.registry import is_taken, name_of, register, unregister

_INSTALLED = re.compile(r"(site|dist)-packages")
_lock = threading.RLock()
_users: Counter[tuple[str, str]] = Counter()  # of each name that was given here, by kind and name
_makers: dict[tuple[str, str], type] = {}

_PLUGIN = '''"""Classes and objects that were given from Python. Loading their pickles runs code."""

from mesowatt.experiment.objects import restore

'''


def is_part(value: object) -> bool:
    return isinstance(getattr(value, "KIND", None), str)


class Names:
    """The names that one run or study uses. `close` gives them back."""

    def __init__(self) -> None:
        self.named: list[tuple[str, Any]] = []  # each object as it was when it was given
        self._held: list[tuple[str, str]] = []
        self._known: dict[int, tuple[object, str]] = {}

    def spec_of(self, given: Any, kind: str) -> str:
        """`kind` is policy, placement, priority, gate or capper."""
        if isinstance(given, str):
            return given
        if not is_part(given):
            raise InputError(
                f"{kind}: give a name, or a class or object that extends {kind.title()}, not {given!r:.60}"
            )
        if (found := "policy" if given.KIND == "queue" else given.KIND) != kind:
            raise InputError(f"{kind}: {_class_of(given).__name__} is a {found}, so give it as {found}=")
        if id(given) not in self._known:
            with _lock:
                self._known[id(given)] = given, self._name(given)
        name = self._known[id(given)][1]
        placement = getattr(given, "placement", None) if given.KIND == "queue" else None
        return f"{name}+{self.spec_of(placement, 'placement')}" if is_part(placement) else name

    def _name(self, given: Any) -> str:
        kind, own = given.KIND, _class_of(given)
        name = name_of(given) if given is own else None
        if name and own.__module__.startswith("mesowatt_framework."):
            return name
        if name is None:
            given = given if given is own else _snapshot(given)
            stem = re.sub(r"\W+", "-", own.__name__)
            if is_taken(kind, stem) and (kind, stem) not in _users:
                stem = f"my-{stem}"
            names = chain([stem], (f"{stem}-{number}" for number in count(2)))
            name = next(each for each in names if not is_taken(kind, each))
            _makers[kind, name], _users[kind, name] = _register(name, given), 0
        if (kind, name) in _users:
            _users[kind, name] += 1
            self._held.append((kind, name))
        self.named.append((name, given))
        return name

    def plugin(self, needed: bool) -> bytes:
        """Unless it is `needed`, what cannot be pickled is refused only by a process that loads the file."""
        lines = []
        for name, given in self.named:
            try:
                text, problem = base64.b64encode(_pickled(given)).decode(), ""
            except Exception as error:
                text, problem = "", f"{name} cannot be pickled for another process: {error}"
                if needed:
                    raise InputError(f"{problem}; make such things in its prepare(view)") from None
            lines.append(f"restore({given.KIND!r}, {name!r}, {text!r}, {problem!r})\n")
        return (_PLUGIN + "".join(lines)).encode()

    def close(self) -> None:
        with _lock:
            while self._held:
                _users[key := self._held.pop()] -= 1
                if not _users[key]:
                    del _users[key], _makers[key]
                    unregister(*key)


def restore(kind: str, name: str, text: str, problem: str) -> None:
    """Called by the plugin file. The process that wrote it has the original."""
    if is_taken(kind, name):
        if (kind, name) in _users and name_of(_makers[kind, name]) is None:
            raise InputError(f"a plugin has registered another {kind} as {name!r}; rename one of them")
        return
    if problem:
        raise InputError(problem)
    _register(name, pickle.loads(base64.b64decode(text)))


def _class_of(given: Any) -> type:
    return given if isinstance(given, type) else type(given)


def _snapshot(given: Any) -> Any:
    name = type(given).__name__
    if any(
        "SlurmConf" in str(each.annotation) for each in inspect.signature(type(given)).parameters.values()
    ):
        raise InputError(f"{name} takes its settings from the cluster, so give the class and not an object")
    try:
        return copy.deepcopy(given)
    except Exception as error:
        raise InputError(
            f"each run gets its own copy of the {name}, which cannot be made: {error}; "
            "make such things in its prepare(view)"
        ) from None


def _register(name: str, given: Any) -> type:
    if not isinstance(given, type):
        original, inherited = given, ("KIND", "__doc__", "_default_priority", "_default_placement")
        members = {key: getattr(given, key) for key in inherited if hasattr(given, key)}
        given = type(name, (), members | {"__new__": lambda _: copy.deepcopy(original)})
    own = given.__doc__
    register(name)(given)
    given.__doc__ = own  # a dataclass invents one, and then the next study would take the class for another
    return _class_of(given)


def _pickled(given: Any) -> bytes:
    """With the code of the user's own modules, which another process may not find, or may find changed."""
    cloudpickle = import_module("cloudpickle")
    with _lock:
        own = _own_modules(cloudpickle.list_registry_pickle_by_value())
        for module in own:
            cloudpickle.register_pickle_by_value(module)
        try:
            with suppress(Exception):  # such as for a whole library that is installed as editable
                return bytes(cloudpickle.dumps(given))
        finally:
            for module in own:
                cloudpickle.unregister_pickle_by_value(module)
        return bytes(cloudpickle.dumps(given))


def _own_modules(but: set[str]) -> list[ModuleType]:
    return [
        module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType and module.__name__ == name and name not in but
        if (top := name.partition(".")[0]) not in PACKAGES and top not in sys.stdlib_module_names
        if (file := str(vars(module).get("__file__"))).endswith(".py") and not _INSTALLED.search(file)
    ]
