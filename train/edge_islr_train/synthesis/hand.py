"""A 3D right hand, and the handshapes that most sign languages share.

The hand's own axes are its thumb side, its finger direction and its palm normal.
Lengths are in shoulder widths from the wrist.

A shape is 15 numbers: for each finger from the index on, the bend at the knuckle, the bend at the middle
joint and the spread toward the thumb, in radians; and then the position of the thumb's tip.
"""

import numpy as np

from edge_islr.core.skeleton import Array
from edge_islr_train.synthesis.geometry import compute_norm, normalize_vectors

KNUCKLES = np.array([[0.068, 0.262, 0], [0.008, 0.268, -0.008], [-0.045, 0.25, 0], [-0.093, 0.218, 0.012]])
BONES = np.array([[0.108, 0.066, 0.056], [0.12, 0.075, 0.06], [0.11, 0.07, 0.057], [0.086, 0.054, 0.05]])
_THUMB_BASE = np.array([0.085, 0.065, 0.035])
_THUMB_LENGTH = 0.27
_THUMB_BEND_DIRECTION = np.array([1, -0.15, -0.1])  # the side to which a bent thumb's joints stand out
_JOINT_BENDS = np.array([[1, 1, 1], [0, 1, 1.6]])  # the last joint follows the middle one

# A finger's bend at the knuckle and at the middle joint.
_FINGERS = {
    "|": (0.05, 0.05),  # straight
    "b": (1.15, 0.15),  # bent at the knuckle
    "a": (0.75, 0.1),  # at an angle
    "c": (0.4, 0.7),  # curved
    "o": (0.75, 1.0),  # rounded to meet the thumb
    "h": (0.15, 1.25),  # hooked
    "e": (0.35, 1.75),  # curled at the middle joint alone
    "m": (1.2, 1.2),  # folded over the thumb
    ".": (1.35, 1.7),  # closed
    "r": (0.25, 0.3),  # relaxed
}
_SPREADS = {
    "joined": (-0.03, 0, 0.03, 0.05),
    "loose": (0.08, 0, -0.08, -0.2),
    "spread": (0.22, 0, -0.2, -0.48),
    "v": (0.22, -0.2, -0.05, -0.05),
    "crossed": (-0.25, 0.18, 0, 0),
}
_THUMBS = {
    "out": (0.3, 0.19, 0.04),
    "open": (0.23, 0.26, 0.06),
    "beside": (0.115, 0.305, 0.06),
    "across": (-0.01, 0.23, 0.125),
    "tucked": (-0.04, 0.19, 0.07),
    "opposed": (0.08, 0.21, 0.24),
    "between": (0.04, 0.3, 0.1),
}

# Named as in the American manual alphabet. Each has its fingers, its spread, the positions that signers give
# the thumb (a number is the fingertip that it touches), its relative frequency, and its handshape changes.
_INVENTORY: dict[str, tuple[str, str, tuple[str | int, ...], float, tuple[str, ...]]] = {
    "B": ("||||", "joined", ("beside", "open", "open", "out"), 14, ("bent B", "open A", "flat O")),
    "closed B": ("||||", "joined", ("tucked", "beside"), 3, ("bent B",)),
    "bent B": ("bbbb", "joined", ("beside", "open", "out"), 4, ("B", "open A")),
    "flat C": ("aaaa", "joined", ("opposed",), 2, ("flat O",)),
    "curved B": ("rrrr", "joined", ("beside", "open"), 3, ("A", "flat O")),
    "5": ("||||", "spread", ("out",), 8, ("S", "flat O", "claw", "F", "8")),
    "curved 5": ("rrrr", "spread", ("out", "opposed"), 3, ("S", "flat O")),
    "claw": ("cccc", "spread", ("out", "opposed"), 4, ("S", "5", "flat O")),
    "4": ("||||", "spread", ("tucked",), 1.5, ("E",)),
    "C": ("cccc", "joined", ("opposed",), 4, ("S", "O")),
    "O": ("oooo", "joined", (0, 1), 2, ("5", "C")),
    "flat O": ("bbbb", "joined", (1,), 4, ("5", "curved 5", "A")),
    "S": ("....", "joined", ("across", "across", "beside"), 7, ("5", "1", "claw", "V", "H")),
    "A": ("....", "joined", ("beside",), 4, ("5", "open A")),
    "open A": ("....", "joined", ("out", "open"), 4, ("A", "B")),
    "E": ("eeee", "joined", ("tucked",), 1, ("5",)),
    "M": ("mmm.", "joined", ("tucked",), 0.6, ("B",)),
    "N": ("mm..", "joined", ("tucked",), 0.6, ("H",)),
    "T": ("m...", "joined", ("between",), 1, ("L",)),
    "1": ("|...", "joined", ("across", "across", 1), 13, ("X", "S", "bent 1")),
    "bent 1": ("a...", "joined", ("across", "beside"), 2, ("1",)),
    "D": ("|ooo", "joined", (1,), 1.2, ("O",)),
    "X": ("h...", "joined", ("across",), 3, ("1",)),
    "baby O": ("o...", "joined", (0,), 3, ("L", "1", "G")),
    "G": ("b...", "joined", ("opposed",), 1.5, ("baby O",)),
    "L": ("|...", "joined", ("out",), 2.5, ("baby O", "bent L")),
    "bent L": ("c...", "joined", ("out", "opposed"), 1.5, ("baby O", "L")),
    "V": ("||..", "v", ("across", 2), 4, ("bent V", "H")),
    "bent V": ("hh..", "v", ("across", "out"), 2, ("V",)),
    "H": ("||..", "joined", ("across", 2, "open"), 4, ("N", "V")),
    "R": ("||..", "crossed", ("across", 2), 1.5, ("V",)),
    "K": ("|b..", "loose", ("between",), 2, ("V",)),
    "3": ("||..", "v", ("out",), 1.5, ("bent V", "beak")),
    "beak": ("bb..", "joined", (0,), 0.6, ("3",)),
    "W": ("|||.", "spread", (3,), 1, ("M",)),
    "F": ("o|||", "spread", (0,), 3.5, ("5",)),
    "8": ("|o||", "spread", (1,), 0.7, ("5",)),
    "open 8": ("|b||", "spread", ("out", "open"), 2, ("8",)),
    "I": ("...|", "loose", ("across",), 1.8, ("S",)),
    "Y": ("...|", "spread", ("out",), 2.5, ("open A",)),
    "horns": ("|..|", "loose", ("across", "out"), 0.8, ("S",)),
}


def compute_landmarks(shapes: Array, bones: Array = BONES, knuckles: Array = KNUCKLES) -> Array:
    """Return (..., 21, 3) landmarks in MediaPipe's order, from (..., 15) `shapes`."""
    batch = shapes.shape[:-1]
    fingers = shapes[..., :12].reshape(*batch, 4, 3)
    bends = fingers[..., :2] @ _JOINT_BENDS
    spread = fingers[..., 2:]
    along, forward = (np.cos(bends) * bones).cumsum(-1), (np.sin(bends) * bones).cumsum(-1)
    hand = np.zeros((*batch, 21, 3))
    joints = np.zeros((*batch, 4, 4, 3))
    # Closing fingers draw together, toward the base of the thumb.
    joints[..., 1:, 0] = along * np.sin(spread) + forward * (0.03 - knuckles[:, :1]) * 1.5
    joints[..., 1:, 1], joints[..., 1:, 2] = along * np.cos(spread), forward
    hand[..., 5:, :] = (joints + knuckles[:, None]).reshape(*batch, 16, 3)
    reach = shapes[..., 12:] - _THUMB_BASE
    span = compute_norm(reach)
    thumb_bend = normalize_vectors(
        _THUMB_BEND_DIRECTION - (reach @ _THUMB_BEND_DIRECTION)[..., None] * reach / span**2
    )
    thumb_bend = thumb_bend * np.sqrt(np.maximum(_THUMB_LENGTH**2 - span**2, 0.002)) * 0.36
    hand[..., 1:5, :] = _THUMB_BASE + np.array([[0], [0.39], [0.72], [1]]) * reach[..., None, :]
    hand[..., 2:4, :] += thumb_bend[..., None, :]
    return hand


def _build_variants(fingers: str, spread: str, thumbs: tuple[str | int, ...]) -> Array:
    angles = np.column_stack([[_FINGERS[finger] for finger in fingers], _SPREADS[spread]]).ravel()
    tips = compute_landmarks(np.r_[angles, _THUMBS["out"]])[8::4] + np.array([0.008, -0.015, 0.005])
    return np.array(
        [[*angles, *(_THUMBS[thumb] if isinstance(thumb, str) else tips[thumb])] for thumb in thumbs]
    )


SHAPES = {name: _build_variants(*entry[:3]) for name, entry in _INVENTORY.items()}
"""(variants, 15) for each handshape. Its variants differ in the thumb."""
FREQUENCIES = {name: entry[3] for name, entry in _INVENTORY.items()}
CHANGES = {name: entry[4] for name, entry in _INVENTORY.items()}
RELAXED, LOOSE_FIST = (_build_variants(fingers, "loose", ("beside",))[0] for fingers in ("rrrr", "oooo"))
CONTACT_FINGERTIPS = {
    name: 4 if name == "open A" else 20 if name in ("I", "Y") else 12 if name in ("open 8", "K") else 8
    for name in _INVENTORY
}
"""The fingertip with which each handshape touches."""
