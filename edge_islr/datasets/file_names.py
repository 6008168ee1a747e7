"""Derives labels from file names: recording numbers, and names that are not in UTF-8."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence

from edge_islr.core.labels import get_canonical_key

LEGACY_ENCODING = "latin-1"
MAX_FIRST_NUMBER = 2  # A word's recordings are numbered from at most this, unlike `gate_12` and `gate_14`.
MAX_RECORDING_NUMBER = 99

_NUMBERED_NAME = re.compile(
    r"(?P<word>.*?[^\d _.#(-])(?:[ _.-]+(?:v|take|rep)[ _-]?|[ _.#(-]+|(?<=[^\d _.#(-]{3}))"
    r"(?P<number>\d{1,6})\)?",
    re.IGNORECASE,
)
# After one of these words, a number identifies the sign or the signer, and does not count recordings.
_GENERIC_NAME = re.compile(
    r"n[uú]m(ber|ero)?|d[ií]gito?|sign|sinal|se[nñ]a|gloss|word|class|label|signer|person|user|subject"
    r"|v[ií]deo|vid|clip|take|rec(ording)?|sample|img|mov|file|seq(uence)?",
    re.IGNORECASE,
)


def decode_file_name(name: str) -> str:
    """Decode each component of a path that is not valid UTF-8 as Latin-1, as old Windows archives give."""
    return "/".join(
        os.fsencode(part).decode(LEGACY_ENCODING) if re.search("[\udc80-\udcff]", part) else part
        for part in name.split("/")
    )


def infer_labels(stems: Sequence[str]) -> list[str]:
    """Return each file's label: its stem, without the number in names such as WORD_1, WORD-02 or WORD (3)."""
    parsed = [_parse_stem(stem) for stem in stems]
    groups = defaultdict(list)
    for word, number in parsed:
        groups[get_canonical_key(word)].append((word, number))
    labels = {}
    for key, group in groups.items():
        word, first_number = min(group, key=lambda entry: entry[1] or 0)
        if (first_number or 0) <= MAX_FIRST_NUMBER and any(number is not None for _, number in group):
            labels[key] = word
    # One numbered name among plain ones is no naming scheme, and its number is part of the label.
    if sum(len(groups[key]) for key in labels) < 2:
        return list(stems)
    return [labels.get(get_canonical_key(word), stem) for stem, (word, _) in zip(stems, parsed, strict=True)]


def is_word(label: str) -> bool:
    """Whether `label` could name a sign, unlike `p1`, `clip` or `20240131_0915`."""
    return len(label) > 1 and not re.search(r"\d", label) and not _GENERIC_NAME.fullmatch(label)


def _parse_stem(stem: str) -> tuple[str, int | None]:
    match = _NUMBERED_NAME.fullmatch(stem)
    if not match or int(match["number"]) > MAX_RECORDING_NUMBER or _GENERIC_NAME.fullmatch(match["word"]):
        return stem, None
    return match["word"], int(match["number"])
