"""The policy of one enrollment: when recordings are merged into, replace or rename an existing sign."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from edge_islr.core.clips import Clip
from edge_islr.teaching.errors import RequestRefused, find_known_spelling, validate_form_text
from edge_islr.teaching.inventory import Inventory
from edge_islr.teaching.transaction import SignEnrollment

_REPLACE_SCOPES: dict[str, Literal["none", "own", "all"]] = {
    "add": "none",
    "replace_own": "own",
    "replace": "all",
}


@dataclass
class Question:
    """A conflict for the user to resolve. The caller sets `answer` before it advances the iterator."""

    code: Literal["name_known", "movement_known"]
    choices: list[str]
    values: dict[str, str]
    """Values for the page's message template."""
    answer: str = ""


@dataclass
class EnrollmentSession:
    """Collects one signer's `signs` for `ModelTransaction.teach_signs`.

    It performs no I/O. Each method is a generator that yields a `Question` for each conflict.
    """

    inventory: Inventory
    signer: str
    """May be empty, for videos of unidentified signers."""
    signs: list[SignEnrollment] = field(default_factory=list)
    skipped_files: list[dict[str, object]] = field(default_factory=list)
    """The name and the error of each video that cannot be used."""

    def __post_init__(self) -> None:
        self.signer = validate_form_text(self.signer, "signer") if self.signer.strip() else ""
        known_signer = find_known_spelling(self.signer, self.inventory.signers)
        if known_signer not in (None, self.signer):
            raise RequestRefused("signer_spelling", field="signer", other=known_signer)

    def add_sign(
        self, label: str, clips: Iterable[Clip] = (), *, can_skip: bool = False
    ) -> Iterator[Question]:
        """Append a sign to `signs`. If `label` exists, ask whether to keep or replace its recordings."""
        known_label = find_known_spelling(label, self.inventory.labels)
        if not known_label:
            self.signs.append(SignEnrollment(label, list(clips)))
            return
        signers = {row.signer for row in self.inventory.get_rows(known_label)}
        choices = _list_enabled_choices(
            add=True,
            replace_own=self.signer in signers - {""} and len(signers) > 1,
            replace=known_label in self.inventory.info.taught or bool(signers),
            skip=can_skip,
        )
        question = Question("name_known", choices, {"label": known_label, "signer": self.signer})
        yield question
        if question.answer != "skip":
            self.signs.append(SignEnrollment(known_label, list(clips), _REPLACE_SCOPES[question.answer]))

    def add_videos(self, videos: Sequence[tuple[str, str, Clip | RequestRefused]]) -> Iterator[Question]:
        """Add a sign for each distinct label in `videos`: (file name, label, result of `track_videos`)."""
        clips_by_label: dict[str, list[Clip]] = {}
        for file_name, raw_label, result in videos:
            try:
                label = validate_form_text(raw_label, "file")
                if isinstance(result, RequestRefused):
                    raise result
                clips_by_label.setdefault(find_known_spelling(label, clips_by_label) or label, []).append(
                    result
                )
            except RequestRefused as error:
                self.skipped_files.append({"file": file_name, **error.to_notice()})
        for label, clips in clips_by_label.items():
            yield from self.add_sign(label, clips, can_skip=len(videos) > 1)

    def resolve_matches(self, matching_labels: Sequence[str | None]) -> Iterator[Question]:
        """Ask about each sign that the model classifies as another, given `find_matching_labels`' result."""
        signs = tuple(self.signs)
        for sign, match in zip(signs, matching_labels, strict=True):
            if match is None or match == sign.label:
                continue
            # A label that this session also teaches, or already renames, must keep its name.
            is_available = all(match not in (other.label, other.rename_from) for other in signs)
            choices = _list_enabled_choices(
                same_rename=is_available and match in self.inventory.info.taught and sign.replaces == "none",
                same_add=is_available,
                keep_both=True,
                skip=len(signs) > 1,
            )
            question = Question("movement_known", choices, {"label": sign.label, "other": match})
            yield question
            if question.answer == "same_rename":
                sign.rename_from = match
            elif question.answer == "same_add":
                if sign.label in self.inventory.labels:  # The sign that was recorded again joins `match`.
                    sign.rename_from = sign.label
                    sign.replaces_renamed = True
                sign.label = match
            elif question.answer == "skip":
                self.signs = [other for other in self.signs if other is not sign]


def _list_enabled_choices(**choices: bool) -> list[str]:
    return [choice for choice, is_enabled in choices.items() if is_enabled]
