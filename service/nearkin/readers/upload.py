"""A file that came with a request."""

import os
from dataclasses import dataclass
from pathlib import PurePath
from typing import IO


@dataclass(frozen=True)
class Upload:
    file: IO[bytes]
    name: str = ""
    media_type: str = ""
    charset: str | None = None

    @property
    def size(self) -> int:
        return self.file.seek(0, os.SEEK_END)

    @property
    def extension(self) -> str:
        return PurePath(self.name).suffix.lower()

    @property
    def is_json(self) -> bool:
        return self.media_type == "application/json" or self.extension == ".json"

    def rewound(self) -> IO[bytes]:
        self.file.seek(0)
        return self.file

    def path(self) -> str:
        """For a reader that opens files itself. The file has no name but this one."""
        descriptor = self.file.fileno()
        self.rewound().flush()
        return f"/dev/fd/{descriptor}"
