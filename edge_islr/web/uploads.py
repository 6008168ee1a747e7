"""Receives uploaded videos into memory files, so that no image reaches the disk, even after a crash."""

import os
import re
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from aiohttp import BodyPartReader, web

from edge_islr.daemon.libc import create_memory_file
from edge_islr.teaching.errors import RequestRefused
from edge_islr.utils.errors import summarize_error

MAX_FILES = 20
MAX_MEGABYTES = 200
MAX_BYTES = MAX_MEGABYTES * 1_000_000 + 100_000  # Includes the multipart headers and boundaries.


@dataclass(frozen=True)
class Upload:
    name: str
    path: Path
    """A path under /proc that this user's other processes can open."""

    @property
    def label(self) -> str:
        """The name without its extension, and without the number that a file manager gives to a copy."""
        return re.sub(r"( ?\(\d+\))?\.[^.]*$", "", self.name)


async def receive_videos(request: web.Request, open_files: ExitStack) -> list[Upload]:
    """Read a multipart request's files, which exist until `open_files` is closed."""
    if request.content_length is None or request.content_type != "multipart/form-data":
        raise web.HTTPBadRequest(text="Send the videos as multipart/form-data, with a Content-Length.")
    if "Content-Encoding" in request.headers:  # The server would decompress it without a size limit.
        raise web.HTTPBadRequest(text="Send the videos with no Content-Encoding.")
    if request.content_length > MAX_BYTES:
        raise RequestRefused("videos_too_large", megabytes=MAX_MEGABYTES)
    uploads: list[Upload] = []
    try:
        async for part in await request.multipart():
            if len(uploads) == MAX_FILES:
                raise RequestRefused("too_many_videos", files=MAX_FILES)
            if not (isinstance(part, BodyPartReader) and part.filename):
                raise ValueError("each part must be a file with a name")
            file = open_files.enter_context(open(create_memory_file("video"), "wb"))  # noqa: SIM115
            while chunk := await part.read_chunk(1 << 18):
                file.write(chunk)
            file.flush()
            uploads.append(Upload(unquote(part.filename), Path(f"/proc/{os.getpid()}/fd/{file.fileno()}")))
    except ValueError as error:
        raise web.HTTPBadRequest(text=f"That request is malformed: {summarize_error(error)}.") from error
    return uploads
