"""A stand-in for /sys/class/powercap, laid out as the kernel lays out two sockets."""

RANGE_UJ = 262_143_328_850
PACKAGES = ("intel-rapl:0", "intel-rapl:1")


def fake_powercap(folder):
    """Packages of 100 W and 150 W, each with DRAM and cores; a platform zone; and a second view of one."""
    root = folder / "class"
    root.mkdir()

    def zone(path, name, **files):
        made = folder / "devices" / path
        made.mkdir(parents=True)
        files = {"name": name, "energy_uj": 5_000_000, "max_energy_range_uj": RANGE_UJ, "enabled": 1} | files
        for file, value in files.items():
            (made / file).write_text(f"{value}\n")
        (root / made.name).symlink_to(made)

    for number, (package, watts) in enumerate(zip(PACKAGES, (100, 150), strict=True)):
        zone(
            package,
            f"package-{number}",
            constraint_0_name="long_term",
            constraint_0_max_power_uw=watts * 10**6,
            constraint_0_power_limit_uw=watts * 10**6,
            constraint_1_name="short_term",
            constraint_1_max_power_uw=0,
            constraint_1_power_limit_uw=180_000_000,
        )
        zone(f"{package}/{package}:0", "core")
        zone(f"{package}/{package}:1", "dram", constraint_0_power_limit_uw=0)
    zone("intel-rapl:2", "psys")
    zone("intel-rapl-mmio:0", "package-0")
    return root


def limits_uw(root):
    return [int((root / package / "constraint_0_power_limit_uw").read_text() or 0) for package in PACKAGES]
