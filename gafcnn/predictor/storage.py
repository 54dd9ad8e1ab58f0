"""Tensors with JSON details in one safetensors file, with a format version and a checksum."""

import hashlib
import json
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from gafcnn.errors import GafcnnError
from gafcnn.files import atomic_write

FORMAT_VERSION = 1


def save_tensors(path: Path, tensors: dict[str, Tensor], details: dict[str, Any]) -> None:
    # Copies, because safetensors refuses tensors that share storage, as the optimiser's views do.
    tensors = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()
    }
    text = json.dumps(details)
    # One entry, since safetensors writes several in no fixed order, and equal runs should give equal files.
    envelope = {"format_version": FORMAT_VERSION, "sha256": _digest(tensors, text), "details": details}
    with atomic_write(path) as temporary:
        temporary.write_bytes(safetensors.torch.save(tensors, {"gafcnn": json.dumps(envelope)}))


def load_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            envelope = json.loads((file.metadata() or {})["gafcnn"])
            if envelope["format_version"] > FORMAT_VERSION:
                raise GafcnnError(f"{path} was saved by a newer gafcnn. Upgrade to open it.")
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if envelope["sha256"] != _digest(tensors, json.dumps(envelope["details"])):
            raise damaged(path, "its checksum does not match")
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise damaged(path, "it cannot be read") from error
    except OSError as error:
        raise GafcnnError(f"Cannot read {path}: {error}.") from error
    return tensors, envelope["details"]


def damaged(path: Path, reason: str) -> GafcnnError:
    return GafcnnError(f"{path} is damaged or is not a gafcnn checkpoint: {reason}.")


def _digest(tensors: dict[str, Tensor], text: str) -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].numpy().tobytes())
    return digest.hexdigest()
