"""Saved models: a JSON description beside safetensors weights. Nothing is pickled."""

from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path

import msgspec
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from nmndsl.errors import DataError
from nmndsl.files import PathLike, read_text
from nmndsl.outputs import Output, replace_output
from nmndsl.storage.fingerprints import fingerprint_encoder

FORMAT_VERSION = 1
DESCRIPTION, WEIGHTS = "model.json", "model.safetensors"


class _Envelope(msgspec.Struct):
    format: int
    task: str = ""
    model: msgspec.Raw = msgspec.Raw(b"null")


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str]) -> None:
    # `save_file` would report a full disk as a SafetensorError, and ignore the umask.
    content = save({name: tensor.contiguous() for name, tensor in tensors.items()}, metadata)
    with replace_output(path, Output.TENSORS) as temporary_path:
        temporary_path.write_bytes(content)


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Return copies. safetensors' tensors map the file, and Windows cannot replace a mapped one."""
    try:
        with safe_open(path, "pt") as stored:
            names = stored.keys()
            tensors = {name: stored.get_tensor(name).clone() for name in names}
            return tensors, stored.metadata() or {}
    except FileNotFoundError:
        raise DataError(f"{path}: No such file") from None
    except SafetensorError as error:
        raise DataError(f"{path}: the file is damaged or cut short ({error})") from None


def get_trainable_weights(model: nn.Module) -> dict[str, Tensor]:
    """The parameters with `requires_grad`. A shared parameter appears once."""
    return {
        name: parameter.detach()
        for name, parameter in model.named_parameters()
        if parameter.requires_grad
    }


def load_weights(model: nn.Module, weights: Mapping[str, Tensor], source: PathLike) -> None:
    parameters = get_trainable_weights(model)
    for name in sorted(parameters.keys() | weights.keys()):
        if name not in parameters:
            raise DataError(f"{source}: the model has no `{name}`; pass the kernels that it added")
        if name not in weights:
            raise DataError(f"{source}: tensor `{name}` is missing")
        actual_shape, expected_shape = tuple(weights[name].shape), tuple(parameters[name].shape)
        if actual_shape != expected_shape:
            raise DataError(
                f"{source}: tensor `{name}` has shape {actual_shape}, expected {expected_shape}"
            )
    with torch.no_grad():
        for name, parameter in parameters.items():
            parameter.copy_(weights[name])


def save_checkpoint(
    directory: PathLike, task: str, description: msgspec.Struct, weights: Mapping[str, Tensor]
) -> None:
    """Both files are written in full before either is replaced."""
    directory = Path(directory)
    directory.mkdir(parents=True, exist_ok=True)
    model = msgspec.json.encode(description)
    envelope = msgspec.json.encode(_Envelope(FORMAT_VERSION, task, msgspec.Raw(model)))
    with replace_output(directory / DESCRIPTION, Output.DESCRIPTION) as temporary_path:
        temporary_path.write_bytes(msgspec.json.format(envelope) + b"\n")
        write_tensors(directory / WEIGHTS, weights, {"description": _hash_description(model)})


def load_checkpoint[Description: msgspec.Struct](
    directory: PathLike, task: str, schema: type[Description]
) -> tuple[Description, dict[str, Tensor]]:
    path = Path(directory) / DESCRIPTION
    if not path.is_file():
        raise DataError(f"{directory}: not a trained model, as it has no {DESCRIPTION}")
    try:
        envelope = msgspec.json.decode(read_text(path), type=_Envelope)
        if envelope.format != FORMAT_VERSION:
            raise DataError(
                f"{path}: this is format {envelope.format}, and this release reads format "
                f"{FORMAT_VERSION}; upgrade nmndsl"
            )
        if envelope.task != task:
            raise DataError(
                f"{directory}: expected a trained {task}, found a trained {envelope.task}"
            )
        description = msgspec.json.decode(envelope.model, type=schema)
    except msgspec.DecodeError as error:
        raise DataError(f"{path}: {error}") from None
    weights, metadata = read_tensors(path.with_name(WEIGHTS))
    if metadata.get("description") != _hash_description(envelope.model):
        raise DataError(f"{directory}: {WEIGHTS} was not saved with this {DESCRIPTION}")
    return description, weights


def check_encoder(
    model_directory: PathLike, encoder: str, expected_fingerprint: str | None
) -> None:
    """Refuse a local encoder whose files differ from those that the model was trained with."""
    if expected_fingerprint and fingerprint_encoder(encoder) != expected_fingerprint:
        problem = "has changed" if Path(encoder).exists() else "has been moved or deleted"
        raise DataError(
            f"{encoder} {problem} since {model_directory} was trained with it; "
            "restore it or train again"
        )


def _hash_description(json: bytes | msgspec.Raw) -> str:
    return sha256(msgspec.json.encode(msgspec.json.decode(json), order="sorted")).hexdigest()
