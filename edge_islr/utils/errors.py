"""Exceptions that are reported to the user as one message, without a traceback."""

import errno
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

log = logging.getLogger(__name__)


class Failure(Exception):
    """An error that is not caused by the input. The message names the cause and the fix."""

    exit_code = 1


class BadInput(Failure):
    """A file, option or device that the user specified cannot be used."""

    exit_code = 2


class CameraUnavailableError(BadInput):
    """A camera is absent or has stopped delivering frames. The condition may be transient."""


def get_bind_error_type(error_code: int | None) -> type[Failure]:
    """Return the exception type for a socket bind that failed with errno `error_code`.

    A port in use may be released, and an address may appear later during boot. Neither is BadInput, since
    systemd does not restart the service after its exit code.
    """
    return Failure if error_code in (errno.EADDRINUSE, errno.EADDRNOTAVAIL, errno.ENODEV) else BadInput


def summarize_error(error: BaseException) -> str:
    """Return a one-line summary of a library's exception, for use inside another message."""
    if isinstance(error, ValidationError):
        details = error.errors()[0]
        return ": ".join(filter(None, [".".join(map(str, details["loc"])), details["msg"]]))
    candidates = [getattr(error, "strerror", None), str(error).strip(), type(error).__name__]
    return next(filter(None, candidates)).splitlines()[0]


@contextmanager
def wrap_load_errors(model_path: Path) -> Iterator[None]:
    """Convert any exception from loading and warming up a network to BadInput that names `model_path`."""
    try:
        yield
    except Failure:
        raise
    except Exception as error:  # Each runtime has its own exception types.
        raise BadInput(
            f"{model_path} is a broken model ({summarize_error(error)}). Copy it again."
        ) from error


@dataclass(kw_only=True, eq=False)
class SkippedFiles:
    """Collects the errors of a batch's unreadable files, so that the batch can continue without them."""

    quiet: bool = False
    """If true, errors are logged by `log_deferred_errors`, and not as they are added."""
    errors: list[BadInput] = field(default_factory=list)

    def add_error(self, error: BadInput) -> None:
        self.errors.append(error)
        if not self.quiet:
            log.error("%s", error)

    def exit_if_any(self) -> None:
        if self.errors:
            raise SystemExit(BadInput.exit_code)

    def require_none(self) -> None:
        """Raise BadInput if any file was skipped. A model must not be built from part of its data set."""
        if self.errors:
            self.log_deferred_errors()
            raise BadInput(
                f"No model was written, because {len(self.errors)} of the files could not be read."
            )

    def log_deferred_errors(self) -> None:
        if self.quiet:
            for error in self.errors:
                log.error("%s", error)
