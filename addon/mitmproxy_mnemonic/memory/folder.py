"""Where things lie in the data folder. Cheap to import, so that the command starts quickly."""

from dataclasses import dataclass
from pathlib import Path

import platformdirs


def default_root() -> Path:
    return platformdirs.user_data_path("mnemonic", appauthor=False)


@dataclass(frozen=True)
class Folder:
    root: Path

    @property
    def archive(self) -> Path:
        return self.root / "archive.sqlite"

    @property
    def index(self) -> Path:
        return self.root / "index"

    @property
    def states(self) -> Path:
        """Our records of the server's saved state. The state files themselves lie in the server's folder."""
        return self.root / "states"

    @property
    def lock(self) -> Path:
        return self.root / "proxy.lock"
