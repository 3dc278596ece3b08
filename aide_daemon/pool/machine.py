"""The hardware as the operating system reports it, whatever the builds can use of it."""

import platform
import re
from dataclasses import dataclass
from pathlib import Path

import psutil

from aide_daemon.pool.devices import total_memory

GPU_VENDORS = {"0x10de": "NVIDIA", "0x1002": "AMD", "0x8086": "Intel"}
DISPLAY_CLASS = "0x03"


@dataclass(frozen=True)
class Card:
    vendor: str
    driver: str | None  # the kernel's


@dataclass(frozen=True)
class Machine:
    cores: int
    cpu_flags: frozenset[str]
    memory: int
    free_memory: int
    cards: tuple[Card, ...]
    vulkan_drivers: tuple[str, ...]


def inspect_machine(root: Path = Path("/")) -> Machine:
    cards = [
        Card(vendor, (slot / "driver").resolve().name if (slot / "driver").exists() else None)
        for slot in sorted(root.glob("sys/bus/pci/devices/*"))
        if _read(slot / "class").startswith(DISPLAY_CLASS)
        and (vendor := GPU_VENDORS.get(_read(slot / "vendor")))
    ]
    if (platform.system(), platform.machine()) == ("Darwin", "arm64"):
        cards.append(Card("Apple", "Metal"))
    flags = next((line for line in _read(root / "proc/cpuinfo").splitlines() if line.startswith("flags")), "")
    drivers = (file for folder in ("usr/share", "etc") for file in root.glob(f"{folder}/vulkan/icd.d/*.json"))
    return Machine(
        cores=psutil.cpu_count(logical=False) or 1,
        cpu_flags=frozenset(flags.partition(":")[2].split()),
        memory=total_memory(),
        free_memory=psutil.virtual_memory().available,
        cards=tuple(cards),
        vulkan_drivers=tuple(sorted({file.name.partition("_icd")[0] for file in drivers})),
    )


def cpu_name() -> str:
    named = re.search(r"model name\s*: (.+)", _read(Path("/proc/cpuinfo")))
    return named[1] if named else platform.machine()


def _read(path: Path) -> str:
    return path.read_text().strip() if path.is_file() else ""
