"""Evaluation protocols and fixed folds. The command line imports this at start-up, so it stays light."""

from dataclasses import dataclass
from typing import Literal

from edge_islr.utils.errors import BadInput

Protocol = Literal["lopo", "nested-lopo"]


@dataclass(frozen=True)
class Fold:
    """The signers that are held out of training."""

    test: tuple[str, ...] = ()
    validation: tuple[str, ...] = ()


def resolve_protocol(
    protocol: Protocol | None, test: list[str] | None, validation: list[str] | None
) -> Protocol | Fold | None:
    if protocol and (test or validation):
        raise BadInput("A protocol chooses its own signers. Give --protocol or --test-signer, not both.")
    if validation and not test:
        raise BadInput("--validation-signer needs --test-signer.")
    return Fold(tuple(test), tuple(validation or ())) if test else protocol
