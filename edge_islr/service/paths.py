"""The paths of an installed service's files."""

import re
from dataclasses import dataclass
from pathlib import Path

from edge_islr.utils.errors import BadInput

USER = DEFAULT_NAME = "edge-islr"
CONFIG_DIRECTORY = Path("/etc/edge-islr")
STATE_DIRECTORY = Path("/var/lib/edge-islr")
CACHE_DIRECTORY = Path("/var/cache/edge-islr")
NETWORKS_DIRECTORY = STATE_DIRECTORY / "networks"  # Holds MediaPipe's wheel, which restores a damaged cache.


@dataclass(frozen=True)
class InstallPaths:
    """A service's paths at run time. `resolve_under_root` maps one to its path at install time."""

    name: str = DEFAULT_NAME
    root: Path = Path("/")

    @classmethod
    def from_camera_name(cls, camera: str | None, root: Path) -> "InstallPaths":
        if camera is not None and not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,40}", camera):
            raise BadInput(f"{camera!r} cannot name a service. Use lower-case letters, digits and dashes.")
        return cls(f"{DEFAULT_NAME}-{camera}" if camera else DEFAULT_NAME, root.absolute())

    def list_other_services(self) -> list["InstallPaths"]:
        units = self.resolve_under_root(self.unit).parent.glob(f"{DEFAULT_NAME}*.service")
        return [InstallPaths(unit.stem, self.root) for unit in sorted(units) if unit.stem != self.name]

    @property
    def is_disk_image(self) -> bool:
        return self.root != Path("/")

    def resolve_under_root(self, path: Path) -> Path:
        return self.root / path.relative_to("/")

    @property
    def unit(self) -> Path:
        return Path(f"/etc/systemd/system/{self.name}.service")

    @property
    def config(self) -> Path:
        return CONFIG_DIRECTORY / f"{self.name}.yaml"

    @property
    def keys(self) -> Path:
        return CONFIG_DIRECTORY / f"{self.name}-keys.json"

    @property
    def subscriber_keys(self) -> Path:
        return CONFIG_DIRECTORY / f"{self.name}-subscribers"

    @property
    def certificate(self) -> Path:
        return CONFIG_DIRECTORY / f"{self.name}-camera.pem"

    @property
    def model(self) -> Path:
        return STATE_DIRECTORY / f"{self.name}.onnx"

    @property
    def handshape_model(self) -> Path:
        return STATE_DIRECTORY / f"{self.name}.handshapes.onnx"

    @property
    def recordings(self) -> Path:
        return STATE_DIRECTORY / f"{self.name}-takes"

    @property
    def feedback(self) -> Path:
        return STATE_DIRECTORY / f"{self.name}-feedback"


def find_data_path(name: str) -> Path:
    """Locate a path in `configs` or `systemd`: inside an installed package, or beside it in a clone."""
    package = Path(__file__).parents[1]
    return package / name if (package / name).exists() else package.parent / name
