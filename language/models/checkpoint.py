"""Reads a safetensors file a piece at a time. The safetensors package cannot give bfloat16 to NumPy."""

import json
import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_LARGEST_HEADER = 100_000_000


class Checkpoint:
    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            size = int.from_bytes(file.read(8), "little")
            if size > _LARGEST_HEADER:
                raise ValueError(f"{path.name} is not a safetensors file")
            header = json.loads(file.read(size))
        self._start = 8 + size
        self._tensors = {name.removeprefix("bert.").removeprefix("roberta."): header[name] for name in header}

    def __contains__(self, name: str) -> bool:
        return name in self._tensors

    def shape(self, name: str) -> list[int]:
        return list(self._tensors[name]["shape"])

    def read(self, name: str, first: int = 0, rows: int | None = None) -> NDArray[np.float32]:
        tensor = self._tensors[name]
        stored = np.dtype(_STORED_AS[tensor["dtype"]])
        total, *rest = tensor["shape"]
        rows = min(rows or total, total - first)
        offset = self._start + tensor["data_offsets"][0] + first * math.prod(rest) * stored.itemsize
        values = np.fromfile(self._path, stored, rows * math.prod(rest), offset=offset).reshape(rows, *rest)
        if tensor["dtype"] == "BF16":
            return (values.astype(np.uint32) << 16).view(np.float32)
        return values.astype(np.float32)
