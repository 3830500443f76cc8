"""A file that came with a request."""

import os
from dataclasses import dataclass
from pathlib import PurePath
from typing import IO


@dataclass(frozen=True)
class Upload:
    """Holds an open file, and what the request said about it."""

    file: IO[bytes]
    name: str = ""
    media_type: str = ""
    charset: str | None = None

    @property
    def size(self) -> int:
        """Measures the file in bytes, which moves its position to the end."""
        return self.file.seek(0, os.SEEK_END)

    @property
    def extension(self) -> str:
        """Gives the name's extension in lower case, with its dot."""
        return PurePath(self.name).suffix.lower()

    def rewound(self) -> IO[bytes]:
        """Gives the file, positioned at its start."""
        self.file.seek(0)
        return self.file

    def path(self) -> str:
        """Gives a path for a reader that opens files itself. The file has no other name."""
        descriptor = self.file.fileno()
        self.rewound().flush()
        return f"/dev/fd/{descriptor}"
