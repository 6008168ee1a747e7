"""Collects the wheels for a target platform, including this package's own."""

import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from email import message_from_bytes
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from edge_islr.service.paths import find_data_path
from edge_islr.utils.errors import Failure
from edge_islr.utils.files import write_atomically

PACKAGES = ("edge_islr", "edge_islr_train", "edge_islr_calibrate")


@dataclass(frozen=True)
class Target:
    machine: str
    python: str
    glibc: int
    """The minor version of the target's glibc: 35 means 2.35."""

    def filter_requirements(self, requirements: Iterable[str], extras: Iterable[str]) -> list[Requirement]:
        """Return the requirements that apply on the target, without their environment markers."""
        environment = {
            "platform_machine": self.machine,
            "python_version": self.python,
            "python_full_version": f"{self.python}.0",
        }
        applicable = []
        for requirement in map(Requirement, requirements):
            marker, requirement.marker = requirement.marker, None
            if not marker or any(marker.evaluate(environment | {"extra": extra}) for extra in ["", *extras]):
                applicable.append(requirement)
        return applicable


def collect_wheels(directory: Path, target: Target, extras: Sequence[str]) -> None:
    """Download iteratively, because pip evaluates markers for this machine and misses the target's."""
    requested = set(map(str, target.filter_requirements(distribution("edge-islr").requires or [], extras)))
    while True:
        _download_wheels(directory, target, sorted(requested))
        metadata = [_read_metadata(wheel) for wheel in directory.glob("*.whl")]
        present = {name for name, _ in metadata}
        missing = {
            str(requirement)
            for _, requirements in metadata
            for requirement in target.filter_requirements(requirements, ())
            if canonicalize_name(requirement.name) not in present
        }
        if missing <= requested:
            break
        requested |= missing
    _pack_own_wheel(directory)


def _download_wheels(directory: Path, target: Target, requirements: list[str]) -> None:
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(target.glibc, 16, -1))]
    command = [sys.executable, "-m", "pip", "download", "--only-binary=:all:", "--no-input"]
    options = [
        f"--dest={directory}",
        f"--python-version={target.python}",
        *(f"--platform={tag}_{target.machine}" for tag in tags),
    ]
    result = subprocess.run([*command, *options, *requirements], capture_output=True, text=True)
    if result.returncode:
        reason = next(
            (line for line in result.stderr.splitlines()[::-1] if line.startswith("ERROR")), "pip failed"
        )
        raise Failure(f"Cannot gather wheels for Python {target.python} on {target.machine} ({reason}).")


def _read_metadata(wheel: Path) -> tuple[str, list[str]]:
    with zipfile.ZipFile(wheel) as archive:
        name = min((name for name in archive.namelist() if name.endswith(".dist-info/METADATA")), key=len)
        fields = message_from_bytes(archive.read(name))
    return canonicalize_name(fields["Name"]), fields.get_all("Requires-Dist", [])


def _pack_own_wheel(directory: Path) -> None:
    """Pack edge-islr from its installed files, since it is on no index and its source may be gone."""
    installed = distribution("edge-islr")
    sources = {spec.name: Path(spec.origin or "").parent for spec in map(find_spec, PACKAGES) if spec}
    sources |= {f"edge_islr/{name}": find_data_path(name) for name in ("configs", "systemd")}
    with tempfile.TemporaryDirectory(prefix="edge-islr-") as unpacked:
        for name, source in sources.items():
            for path in source.rglob("*"):
                if path.is_file() and "__pycache__" not in path.parts:
                    write_atomically(Path(unpacked, name, path.relative_to(source)), path.read_bytes())
        for name in ("METADATA", "WHEEL", "entry_points.txt", "licenses/LICENSE", "licenses/NOTICE"):
            path = Path(unpacked, f"edge_islr-{installed.version}.dist-info", name)
            write_atomically(path, (installed.read_text(name) or "").encode())
        command = [sys.executable, "-m", "wheel", "pack", unpacked, f"--dest-dir={directory}"]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            raise Failure(f"Cannot pack edge-islr as a wheel: {' '.join(result.stderr.split()[-40:])}")
