"""Updates a model's metadata and serialises the model, for both teaching and editing."""

from collections.abc import Collection, Mapping, Sequence

from pydantic import BaseModel, ConfigDict, TypeAdapter

from edge_islr.avatar.fitting import fit_detailed_trajectory, fit_trajectory
from edge_islr.avatar.trajectories import AvatarTrajectory
from edge_islr.features.encoder_input import ENCODER_FEATURE_SETTINGS
from edge_islr.model.exemplars import MAX_SIGNS, Exemplar, ExemplarSet
from edge_islr.model.model_file import ModelFile, ModelInfo, set_encoder, set_model_info
from edge_islr.model.signers import ANIMATION_SIGNER_ID
from edge_islr.model.window_lengths import choose_window_lengths
from edge_islr.utils.errors import BadInput

EMPTY_MODEL_INFO = ModelInfo.model_construct(
    labels=(),
    features=ENCODER_FEATURE_SETTINGS,
    training={"signer_ids": []},
)
_NETWORK_FIELDS = {"labels", "removed_outputs", "references", "features", "calibration", "trackers"}


class EmptyModelError(BadInput):
    """The change would leave a model with no sign, which the file format does not allow."""


class Rename(BaseModel):
    """An entry of a model's rename history, which feedback directories replay on their labels."""

    model_config = ConfigDict(frozen=True)

    old: str
    new: str
    is_join: bool = False


_RENAMES_ADAPTER = TypeAdapter(list[Rename])


def get_renames(info: ModelInfo) -> list[Rename]:
    """Return the model's renames, oldest first."""
    return _RENAMES_ADAPTER.validate_python(info.training.get("renames", []))


def get_current_label(info: ModelInfo, label: str) -> str:
    """Return the present label of the sign that was called `label`, unless a sign is called that now."""
    if label not in info.taught and label not in info.labels:
        for rename in get_renames(info):
            label = rename.new if label == rename.old else label
    return label


def get_taught_exemplars(info: ModelInfo, label: str) -> tuple[Exemplar, ...]:
    return info.taught[label].takes if label in info.taught else ()


def get_reference_exemplars(info: ModelInfo, label: str) -> tuple[Exemplar, ...]:
    return info.references[label].takes if label in info.references else ()


def get_all_exemplars(info: ModelInfo) -> dict[str, Sequence[Exemplar]]:
    return {
        label: [*get_taught_exemplars(info, label), *get_reference_exemplars(info, label)]
        for label in info.all_labels
    }


def set_taught_exemplars(
    info: ModelInfo,
    exemplars: Mapping[str, Sequence[Exemplar]],
    trajectories: Mapping[str, AvatarTrajectory] | None = None,
) -> ModelInfo:
    """Replace those labels' taught exemplars. Avatar trajectories not in `trajectories` are refitted."""
    taught = info.taught | {label: ExemplarSet(takes=tuple(group)) for label, group in exemplars.items()}
    if len(taught) > MAX_SIGNS:
        raise BadInput(
            f"That makes {len(taught)} taught signs, and the limit is {MAX_SIGNS}. Split the vocabulary."
        )
    animation_signers = {index for index, value in enumerate(info.signer_ids) if value == ANIMATION_SIGNER_ID}
    fitted = {
        label: (trajectories or {}).get(label)
        or fit_exemplar_trajectory(_select_public_exemplars(info, label, group), animation_signers)
        for label, group in exemplars.items()
    }
    motions = info.motions | {label: trajectory for label, trajectory in fitted.items() if trajectory}
    return info.model_copy(update={"taught": taught, "motions": motions})


def _select_public_exemplars(info: ModelInfo, label: str, taught: Sequence[Exemplar]) -> Sequence[Exemplar]:
    """The avatar is shown to everyone, so it follows feedback events only if `label` has nothing else."""
    without_events = [exemplar for exemplar in taught if not exemplar.event]
    return without_events or get_reference_exemplars(info, label) or taught


def fit_exemplar_trajectory(
    exemplars: Sequence[Exemplar], animation_signers: Collection[int] = ()
) -> AvatarTrajectory | None:
    """Follow the first exemplar from a lexicon, which is the frontal view, or else the average of all."""
    for exemplar in exemplars:
        if exemplar.signer in animation_signers:
            return fit_detailed_trajectory(exemplar.to_sequence())
    return fit_trajectory([exemplar.to_sequence() for exemplar in exemplars], ENCODER_FEATURE_SETTINGS)


def set_descriptions(info: ModelInfo, about: Mapping[str, str], display: Mapping[str, str]) -> ModelInfo:
    """Set those fields of `about`, and the display texts of the labels that the model has."""
    labels = set(info.all_labels)
    texts = {label: text for label, text in {**info.display, **display}.items() if label in labels}
    return info.model_copy(update={"about": info.about.model_copy(update=about), "display": texts})


def serialize_model(info: ModelInfo, network: ModelFile, encoder: bytes) -> bytes:
    """Return the file of a model with `info`, whose trained signs are those of the graph in `network`."""
    if not info.all_labels:
        raise EmptyModelError("That would leave the model with no sign. Keep one, or delete the file.")
    if info.labels:
        return set_model_info(set_encoder(network.path.read_bytes(), encoder), info)
    sequences = [sign.takes[0].to_sequence() for sign in info.taught.values()]
    fields = {name: getattr(info, name) for name in type(info).model_fields.keys() - _NETWORK_FIELDS} | {
        "window_seconds": choose_window_lengths(sequences),
        "training": {key: info.training[key] for key in ("signer_ids", "renames") if key in info.training},
    }
    return set_model_info(encoder, EMPTY_MODEL_INFO.model_copy(update=fields))
