"""Unpacks gzip, within a limit of size."""

import gzip
import tempfile
import zlib
from typing import IO

from nearkin.errors import TooLarge, Unreadable
from nearkin.runtime.tasks import checkpoint

GZIP_SIGNATURE = b"\x1f\x8b"
_CHUNK = 2**20


def gunzip(packed: IO[bytes], limit: int) -> IO[bytes]:
    """Unpacks into a temporary file, which the caller closes. It stops at `limit` bytes."""
    packed.seek(0)
    file = tempfile.SpooledTemporaryFile(_CHUNK)  # noqa: SIM115
    try:
        with gzip.GzipFile(fileobj=packed, mode="rb") as stream:
            while chunk := stream.read(_CHUNK):
                checkpoint()
                if file.tell() + len(chunk) > limit:
                    raise TooLarge(
                        f"The gzip data unpacks to more than {limit:,} bytes. Send the table in "
                        "`parts`, or raise NEARKIN_MAX_BODY.",
                        code="body_too_large",
                    )
                file.write(chunk)
    except BaseException as error:
        file.close()
        if isinstance(error, gzip.BadGzipFile | EOFError | zlib.error):
            raise Unreadable("This is no whole gzip data. Was it cut short?") from None
        raise
    file.seek(0)
    return file
