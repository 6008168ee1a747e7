"""The error of a refused request from an app or an operator's page, and validation of form fields."""

import logging
from collections.abc import Iterable

from edge_islr.core.labels import MAX_NAME_LENGTH, get_canonical_key, normalize_name, validate_line
from edge_islr.model.exemplars import NOT_SIGNING
from edge_islr.utils.errors import BadInput, summarize_error

log = logging.getLogger(__name__)


class RequestRefused(BadInput):
    """The pages have a text for each `cause`, and substitute `values` into it."""

    def __init__(self, cause: str, message: str = "", **values: object) -> None:
        super().__init__(cause, message)  # Unpickling in another process calls __init__ with `args`.
        self.cause = cause
        self.values = values

    def __str__(self) -> str:
        return str(self.args[1] if self.args[1] else self.cause)

    def to_dict(self) -> dict[str, str]:
        return {"cause": self.cause, "message": str(self)}

    def to_notice(self) -> dict[str, object]:
        """Return the console's form, without the message, since that names files and commands."""
        return {"code": self.cause, **self.values}


def to_refusal(error: Exception) -> RequestRefused:
    """Return `error` if it is a refusal. Otherwise log it, and wrap it with the cause `failed`."""
    if isinstance(error, RequestRefused):
        return error
    log.error("A request failed: %s", summarize_error(error))
    return RequestRefused("failed", summarize_error(error))


def validate_form_text(text: str, field: str, limit: int = MAX_NAME_LENGTH) -> str:
    """Return the normalised `text` of the form's `field`. Raises RequestRefused if it is invalid."""
    if field != "display" and get_canonical_key(text) == NOT_SIGNING:
        raise RequestRefused("text_reserved", field=field)
    if field == "signer" and not normalize_name(text):
        raise RequestRefused("signer_empty", field=field)
    try:
        return validate_line(text, limit, field)
    except BadInput as error:
        length = len(normalize_name(text))
        code = "text_empty" if not length else "text_too_long" if length > limit else "text_invalid"
        raise RequestRefused(code, field=field, length=length, limit=limit) from error


def find_known_spelling(name: str, known_names: Iterable[str]) -> str | None:
    """Return the known name that differs from `name` at most in letter case, spaces or invisible marks."""
    key = get_canonical_key(name)
    matches = [other for other in known_names if get_canonical_key(other) == key]
    return name if name in matches else next(iter(matches), None)
