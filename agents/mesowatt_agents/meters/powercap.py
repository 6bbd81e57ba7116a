"""Linux's powercap files for RAPL, as the kernel's Documentation/power/powercap describes them."""

from dataclasses import dataclass
from pathlib import Path

from mesowatt_core.errors import InputError


class Counter:
    """One zone's energy, carried on past the point where the kernel's counter starts again."""

    def __init__(self, zone: Path) -> None:
        self._file = zone / "energy_uj"
        self._range_uj = read_number(zone / "max_energy_range_uj")
        self._last_uj = read_number(self._file)
        self._total_uj = 0

    def total_uj(self) -> int:
        now_uj = read_number(self._file)
        self._total_uj += now_uj - self._last_uj + (self._range_uj if now_uj < self._last_uj else 0)
        self._last_uj = now_uj
        return self._total_uj


@dataclass(frozen=True)
class Limit:
    """A package's long-term power limit, and how it was found."""

    file: Path
    max_uw: int
    found_uw: int
    switch: Path | None  # the zone's `enabled`, if its limits were found switched off


def find_zones(root: Path) -> tuple[list[Path], list[Path]]:
    """The packages' zones and the DRAM's.

    Together they count nothing twice: `core` and `uncore` are parts of a package, `psys` is the whole
    platform, and intel-rapl-mmio shows the same packages again.
    """
    zones = {
        zone.name: zone for zone in (*root.glob("intel-rapl:*/intel-rapl:*"), *root.glob("intel-rapl:*"))
    }
    names = {zone: _read(zone / "name") for zone in sorted(zones.values())}
    packages = [zone for zone, name in names.items() if name.startswith("package-")]
    if not packages:
        raise InputError(
            f"{root}: no RAPL package here. It needs Linux on an Intel or AMD processor with the "
            "intel_rapl_msr module loaded; virtual machines seldom have it."
        )
    return packages, [zone for zone, name in names.items() if name == "dram"]


def find_limit(package: Path) -> Limit | None:
    """None where the package can only be measured, as AMD's can, or does not say what its maximum is."""
    named = (file for file in package.glob("constraint_*_name") if _read(file) == "long_term")
    prefix = next(named, Path("constraint_0_name")).name.removesuffix("name")
    file, switch = package / f"{prefix}power_limit_uw", package / "enabled"
    try:
        max_uw, found_uw = read_number(package / f"{prefix}max_power_uw"), read_number(file)
        switched_off = switch.exists() and not read_number(switch)
    except InputError:
        return None
    return Limit(file, max_uw, found_uw, switch if switched_off else None) if max_uw else None


def read_number(file: Path) -> int:
    text = _read(file)
    if not text.isdecimal():
        raise InputError(f"{file}: expected a whole number, found {text[:40]!r}")
    return int(text)


def _read(file: Path) -> str:
    try:
        return file.read_text().strip()
    except PermissionError:
        raise InputError(
            f"{file}: no permission to read it. Run the agent as root, or let its user read that file."
        ) from None
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None
