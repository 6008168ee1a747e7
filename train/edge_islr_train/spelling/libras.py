"""The LIBRAS manual alphabet and digits, as poses and movements of the synthetic right hand.

An orientation is (yaw, pitch, roll) in degrees from an upright hand whose palm faces the camera. Yaw turns
the palm to the signer's left, pitch then tilts the fingers toward the camera, and roll tilts them to the
signer's left. A path is x + iy in palm lengths, to the signer's left and down.
"""

from dataclasses import dataclass

import numpy as np

from edge_islr.core.skeleton import Array
from edge_islr_train.synthesis.hand import LOOSE_FIST, RELAXED, SHAPES

Vector = tuple[float, float, float]


@dataclass(frozen=True)
class Form:
    """One way to perform a character."""

    shapes: Array
    """(variants, 15) parameters of the synthetic hand."""
    orientation: Vector = (10, 0, 0)
    deviation: Vector = (20, 14, 11)
    """The standard deviation of `orientation` between signers."""
    recorded: str = ""
    """Recorded hands of the same handshape, as `language:label` keys. They are rotated to `orientation`."""
    thumbs: str = ""
    """Recorded hands whose thumbs replace those of `recorded`, for a handshape that nobody recorded."""
    rotation: tuple[Vector, ...] = ((0, 0, 0),)
    """The change of `orientation` at uniform phases."""
    path: tuple[complex, ...] = (0,)
    is_moving: bool = False
    """Whether the initial pose alone would be read as another character."""


def _edit_shape(name: str, *thumb_tips: Vector, **fingers: Vector) -> Array:
    """Return handshape `name` with other thumb positions, and other (knuckle, joint, spread) angles."""
    shapes = np.repeat(SHAPES[name][:1], max(len(thumb_tips), 1), axis=0)
    if thumb_tips:
        shapes[:, 12:] = thumb_tips
    for finger, angles in fingers.items():
        start = 3 * ("index", "middle", "ring", "pinky").index(finger)
        shapes[:, start : start + 3] = angles
    return shapes


def _bend_knuckles(shapes: Array, finger_count: int, bends: tuple[float, ...] = (0, 0.3, 0.6)) -> Array:
    """Return `shapes` with each of `bends` added to the knuckles of the first `finger_count` fingers."""
    mask = np.isin(np.arange(15), 3 * np.arange(finger_count))
    return np.concatenate([shapes + bend * mask for bend in bends])


def _scale_path(path: tuple[complex, ...], factor: complex) -> tuple[complex, ...]:
    return tuple(factor * point for point in path)


_CLOSED = (1.35, 1.7, 0)
_SPREAD_PINKY = (0.05, 0.05, -0.3)
_FOLDED_THUMBS = ((0.17, 0.15, 0.14), (0.0, 0.2, 0.1))
_TUCKED_THUMBS = ((-0.04, 0.19, 0.07), (0.01, 0.23, 0.06), (0.03, 0.32, 0.04), (0.07, 0.33, 0.04))

_B = _edit_shape("closed B", *_TUCKED_THUMBS[:2])
_C = np.vstack([_edit_shape("C", (0.07, 0.15, 0.27)), SHAPES["C"]])
_E = np.vstack([SHAPES["E"], _edit_shape("E", (0.0, 0.16, 0.09), (0.02, 0.22, 0.08))])
# The thumb is outside the bent index in F, and inside it in T.
_F = _edit_shape("F", (0.135, 0.32, 0.11), (0.135, 0.29, 0.1), index=(1.1, 0.35, 0), pinky=_SPREAD_PINKY)
_T = _edit_shape("F", (0.05, 0.33, 0.1), (0.075, 0.32, 0.1), index=(1.05, 0.4, 0.3), pinky=_SPREAD_PINKY)
_T = np.vstack([_T, _edit_shape("F", (0.07, 0.31, 0.11), index=(1.1, 0.35, 0), pinky=_SPREAD_PINKY)])
_G = _edit_shape("1", (0.12, 0.32, 0.03), (0.135, 0.3, 0.04))
_K = _edit_shape("K", (0.04, 0.32, 0.08), middle=(0.6, 0.15, -0.1))
_K = np.vstack([_K + bend * (np.arange(15) == 3) for bend in (0, 0.3, 0.6)])
_L = _edit_shape("L", (0.3, 0.19, 0.04), (0.27, 0.26, 0.04), (0.25, 0.25, 0.12), (0.33, 0.12, 0.05))
_M = _edit_shape("closed B", (-0.04, 0.2, 0.1), (0.04, 0.22, 0.1), pinky=_CLOSED)
_M_FOLDED = _edit_shape("closed B", *_FOLDED_THUMBS, pinky=(1.7, 0.9, -0.3))
_N_FOLDED = _edit_shape("H", *_FOLDED_THUMBS, ring=(1.7, 1.3, 0), pinky=(1.7, 1.3, -0.3))
_P_BENT = _bend_knuckles(_K[1:], 2, (0.5, 0.8))
_Q = _bend_knuckles(np.vstack([_G, _edit_shape("1", (0.2, 0.26, 0.06))]), 1)
_U = np.vstack([SHAPES["H"][:2], _edit_shape("H", index=(0.05, 0.05, -0.07), middle=(0.05, 0.05, 0.02))])
_V = np.vstack([SHAPES["V"], _edit_shape("V", index=(0.05, 0.05, 0.14), middle=(0.05, 0.05, -0.12))])
_X = np.vstack([SHAPES["X"], _edit_shape("X", index=(0.3, 0.8, 0))])
_Z = np.vstack([SHAPES["1"], SHAPES["bent 1"][:1]])
_Z_FORWARD = _bend_knuckles(_edit_shape("1", (0.02, 0.24, 0.15), (0.06, 0.23, 0.17)), 1, (0.7, 1.0, 1.3))
_THREE = np.vstack([SHAPES["W"], _edit_shape("W", *_TUCKED_THUMBS[1:])])
_FOUR = _edit_shape("4", *_TUCKED_THUMBS)
_FOUR = np.vstack([_FOUR, (_FOUR + _edit_shape("B", *_TUCKED_THUMBS)) / 2])
_FIVE = _edit_shape("bent V", (-0.01, 0.23, 0.125), (0.03, 0.22, 0.13))
_SIX = _bend_knuckles(_edit_shape("O", (0.14, 0.2, 0.24), (0.1, 0.18, 0.27)), 4, (0.3, 0.5))
_SIX_UPRIGHT = _bend_knuckles(_edit_shape("O", (0.1, 0.35, 0.14), (0.12, 0.32, 0.19)), 4, (0, 0.3))
_SEVEN = _edit_shape("1", (0.115, 0.34, 0.1), (0.11, 0.32, 0.13), index=(1.0, 0.2, 0))
_EIGHT = _edit_shape("S", (-0.01, 0.23, 0.125), (0.04, 0.24, 0.13), (0.1, 0.26, 0.1))

_HIDDEN_THUMBS = "asl:4 asl:K asl:S asl:A"  # The tracker guesses the position of a thumb behind the hand.
_PROFILE = (65, 0, 5)
_SIDEWAYS = (170, 0, 80)  # The back of the hand faces the camera, and the thumb side is up.
_DOWNWARD = (0, 150, 0)
_DOWNWARD_DEVIATION = (22, 22, 20)
# Knuckle bends and pitches that point the fingers down from a raised palm. The tracker exaggerates the bend.
_FOLDS = (((1.0, 1.4), 90), ((2.1, 2.6), 38))

_SHAKE = (0, 1, -0.3, 1, -0.3, 1, 0)
_H_ROTATION = ((0, 0, 0), (85, 5, 8), (160, 10, 15))
_J_ROTATIONS = (
    ((0, 0, 0), (15, 55, -15), (60, 105, 0), (130, 55, 70), (165, 15, 35)),
    ((0, 0, 0), (40, 45, -10), (90, 80, 40), (130, 30, 25), (140, 10, 0)),
)
_J_PATH = (0, 0.3j, 0.1 + 0.7j, 0.5 + 0.7j, 0.7 + 0.4j)
_X_ROTATION = ((0, 0, 0), (20, 50, 30), (-120, 10, -25))
_Z_PATH = (0, -1.4, 1.1j, -1.4 + 1.1j)
_Z_SHORT_PATH = _scale_path(_Z_PATH, 0.3)
_Z_ROLL = ((0, 0, 22), (0, 0, -22), (0, 35, 28), (0, 35, -28))
_Z_YAW = ((30, -15, 5), (-35, 0, -10), (20, 30, 0), (-35, 25, -15))

FORMS: dict[str, list[Form]] = {
    "A": [Form(SHAPES["A"], recorded="asl:A libras:A")],
    "B": [Form(_B, recorded="asl:B libras:B")],
    "C": [Form(_C, _PROFILE, recorded="asl:C libras:C")],
    "Ç": [
        Form(
            _C,
            _PROFILE,
            recorded="asl:C libras:C",
            rotation=tuple((yaw * phase, 0, roll * phase) for phase in _SHAKE),
            path=_scale_path(_SHAKE, travel),
            is_moving=True,
        )
        for yaw, roll, travel in ((0, 8, 0.55j), (-48, 0, 0.25), (-25, 14, 0.3 + 0.25j))
    ],
    "D": [Form(SHAPES["D"], (40, 0, 0), (28, 12, 11), "asl:D libras:D")],
    "E": [Form(_E, recorded="asl:E libras:E")],
    "F": [Form(_F, (15, 0, 0), recorded="asl:F asl:9 libras:F", thumbs="libras:A libras:F")],
    "G": [Form(_G, (0, 0, 0), recorded="asl:L asl:1 libras:G", thumbs="asl:A")],
    "H": [
        Form(_K, recorded="asl:K", rotation=_H_ROTATION, is_moving=True),
        Form(_K, (110, 5, 10), (25, 12, 10), "asl:K"),
    ],
    "I": [Form(SHAPES["I"], recorded="asl:I libras:I")],
    "J": [
        Form(SHAPES["I"], recorded="asl:I libras:I", rotation=rotation, path=_J_PATH, is_moving=True)
        for rotation in _J_ROTATIONS
    ],
    "K": [
        Form(_K, (20, 25, 5), recorded="asl:K", rotation=((0, 0, 0), (0, -25, 0)), path=(0, -1.2j)),
        Form(_K, recorded="asl:K libras:K"),
    ],
    "L": [Form(_L, (0, 0, 0), recorded="asl:L libras:L")],
    "M": [
        Form(_bend_knuckles(_M, 3), _DOWNWARD, _DOWNWARD_DEVIATION, "asl:W libras:M"),
        *(Form(_bend_knuckles(_M_FOLDED, 3, bends), (0, pitch, 0), (20, 18, 14)) for bends, pitch in _FOLDS),
    ],
    "N": [
        Form(_bend_knuckles(_U, 2), _DOWNWARD, _DOWNWARD_DEVIATION, "asl:U libras:U libras:N"),
        *(Form(_bend_knuckles(_N_FOLDED, 2, bends), (0, pitch, 0), (20, 18, 14)) for bends, pitch in _FOLDS),
    ],
    "O": [Form(SHAPES["O"], _PROFILE, recorded="asl:O asl:0 libras:O")],
    "P": [
        Form(_K, (90, 15, 80), (25, 25, 18), "asl:K asl:P"),
        Form(_K, (60, 35, 45), (25, 15, 12), "asl:K"),
        Form(_P_BENT, (70, 20, 15)),
    ],
    "Q": [Form(_Q, _DOWNWARD, _DOWNWARD_DEVIATION, "libras:G libras:Q asl:L")],
    "R": [Form(SHAPES["R"], recorded="asl:R libras:R")],
    "S": [Form(SHAPES["S"][:1], recorded="asl:S libras:S")],
    "T": [
        Form(_T, (15, 0, 0)),
        Form(_T, (15, 0, 0), recorded="asl:F asl:9 libras:F", thumbs="asl:K libras:K"),
    ],
    "U": [Form(_U, recorded="asl:U libras:U")],
    "V": [Form(_V, recorded="asl:V asl:2 libras:V")],
    "W": [Form(SHAPES["W"], recorded="asl:W asl:6 libras:W")],
    "X": [
        Form(_X, (70, 25, 45), (30, 20, 20), "asl:X", "", ((0, 0, 0), (25, -15, -10)), (0, -0.7 - 0.2j)),
        Form(_X, (100, 15, 35), (45, 20, 25), "asl:X libras:X"),
        Form(
            _X, (45, 10, 10), recorded="asl:X", rotation=_X_ROTATION, path=(0, 0.4 + 0.3j, 0), is_moving=True
        ),
    ],
    "Y": [
        Form(SHAPES["Y"], recorded="asl:Y libras:Y"),
        Form(SHAPES["Y"], (10, 45, 0), recorded="asl:Y", rotation=((0, 0, 0), (0, -45, 0)), path=(0, -0.4j)),
    ],
    "Z": [
        Form(_Z, (20, 30, 0), recorded="asl:1", path=_Z_PATH, is_moving=True),
        Form(_Z, (10, 25, 0), recorded="asl:1", rotation=_Z_ROLL, path=_Z_SHORT_PATH, is_moving=True),
        Form(_Z_FORWARD, (-20, 20, 0), rotation=_Z_YAW, path=_Z_SHORT_PATH, is_moving=True),
        Form(_Z_FORWARD, (35, 25, 15), (25, 18, 18)),
        Form(_Z, (35, 55, 45), recorded="asl:1 asl:G"),
    ],
    "0": [Form(SHAPES["O"], (65, 0, 8), (25, 14, 13), "asl:O asl:0 libras:O")],
    # The digits 1 to 4 have a cardinal form, and an upright form for quantities.
    "1": [
        Form(SHAPES["open A"], (150, 0, 72), (30, 20, 18), "asl:A asl:S", "asl:L asl:Y"),
        Form(SHAPES["1"], recorded="asl:1"),
    ],
    "2": [Form(_L, _SIDEWAYS, recorded="asl:L libras:L"), Form(_V, recorded="asl:2 asl:V")],
    "3": [
        Form(_THREE, _SIDEWAYS, recorded="asl:W asl:6", thumbs=_HIDDEN_THUMBS),
        Form(_THREE, recorded="asl:W asl:6"),
    ],
    "4": [
        Form(_FOUR, _SIDEWAYS, recorded="asl:4 asl:5", thumbs=_HIDDEN_THUMBS),
        Form(_FOUR, recorded="asl:4"),
    ],
    "5": [Form(_FIVE, (40, 5, 0), (35, 18, 18))],
    "6": [
        Form(_SIX, (100, 10, -60), (30, 25, 20)),
        Form(_SIX_UPRIGHT, (75, 0, -22), (30, 18, 15), "asl:O asl:0", "libras:A"),
    ],
    "7": [
        Form(_Q, (40, 135, -20), (35, 25, 25), "libras:G libras:Q"),
        Form(_SEVEN, (50, 10, 15), (35, 18, 20), "asl:X asl:Q", "asl:A libras:A"),
    ],
    "8": [Form(_EIGHT, recorded="asl:S libras:S")],
    "9": [Form(_SIX, (90, 10, 85), (28, 22, 22)), Form(_SIX, (90, 5, 52), (22, 15, 12))],
}
"""The avatar performs each character's first form."""

LOGIT_BIASES = {"0": -1.0}
"""Added to the trained logits. Without it, the development person's 6 and 9 are often read as 0.
At -2.5, the tracked avatar's 0 is read as 6.
"""

EXCLUDED_RECORDINGS = {"libras:G"}
"""These are not used as recorded. In this G, the thumb is as far from the index as in other signers' L."""

SHARED_ASL_LETTERS = "ABCDEIKLOPQRSUVWY"
"""These ASL letters also have the orientation of the LIBRAS letter, so they are used as recorded."""

_ANY_DEVIATION = (90, 55, 60)
_OPEN_SHAPES = ("5", "curved 5", "curved B", "B", "claw", "bent B", "flat C")
OTHER_FORMS = [
    Form(np.array([RELAXED, RELAXED, LOOSE_FIST]), (120, 30, 40), _ANY_DEVIATION),
    Form(np.vstack([SHAPES[name] for name in _OPEN_SHAPES]), (120, 30, 30), _ANY_DEVIATION, "asl:5"),
    Form(np.vstack(list(SHAPES.values())), (130, 30, 30), _ANY_DEVIATION),
    Form(np.vstack([SHAPES[name] for name in ("5", "curved 5", "horns")]), recorded="asl:5 asl:3"),
]
"""Handshapes that are no character: relaxed and open hands, and any handshape in any orientation."""
