"""The folder in which `berth up` keeps its database, its broker's messages and its secret key."""

import fcntl
import json
import os
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import platformdirs

from dashboard.owner import DEMO, DataOwner
from scheduler_core.errors import BadInput


@dataclass(frozen=True)
class DataFolder:
    path: Path

    @classmethod
    def current(cls, owner: DataOwner = DEMO) -> "DataFolder":
        """The folder that BERTH_DATA_DIR names, or else the default folder of that cluster."""
        if given := os.environ.get("BERTH_DATA_DIR"):
            return cls(Path(given).expanduser().absolute())
        return cls(platformdirs.user_data_path("berth") / owner.folder_name)

    @property
    def database(self) -> Path:
        return self.path / "berth.sqlite3"

    @property
    def broker(self) -> Path:
        return self.path / "broker"

    @property
    def secret_key(self) -> str:
        """Empty until the folder is created. Django signs nothing with an empty key."""
        return _read(self.path / "secret-key")

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            # SQLite gives its other files the mode of this one, which will hold sessions and password hashes.
            self.database.touch(mode=0o600)
            if not self.secret_key:
                (key := self.path / "secret-key").touch(mode=0o600)
                key.write_text(secrets.token_urlsafe(50))
        except OSError as error:
            raise BadInput(f"Cannot use {self.path} as the data folder: {error.strerror}.") from None

    def claim(self, owner: DataOwner) -> None:
        """Records which cluster the folder belongs to, and refuses any other."""
        file = self.path / "cluster.json"
        try:
            known = DataOwner(**json.loads(file.read_text())) if file.exists() else owner
        except (ValueError, TypeError):
            raise BadInput(f"{file} is damaged. Delete it if the folder belongs to {owner}.") from None
        owner = owner.take_over(known, self.path, "Choose another --data-dir.")
        draft = file.with_suffix(".draft")
        draft.write_text(json.dumps(owner._asdict()))
        draft.replace(file)

    def lock(self) -> IO[str]:
        """Keeps other launchers out for as long as the returned file is open."""
        file = (self.path / "lock").open("w")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            raise BadInput(f"Another Berth is using {self.path}. Stop it, or choose another --data-dir.") from None
        return file


def _read(file: Path) -> str:
    return file.read_text().strip() if file.is_file() else ""
