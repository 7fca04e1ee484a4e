"""The file format: a tree of JSON values and numeric arrays in an .npz. See docs/files.md."""

import hashlib
import json
import math
import os
import re
import zipfile
from typing import Any

import numpy as np

from . import _memory
from ._files import replacing
from ._inputs import is_finite
from ._types import Array, PathLike

FORMAT_VERSION = 2
MOST_ARRAYS = 20_000
MOST_HEADER_BYTES = 64 * 2**20
#: The zip reader indexes every entry before any can be checked, so the index has a limit too.
MOST_INDEX_BYTES = 100 * MOST_ARRAYS
#: How version 1.0 of the .npy format starts, and NumPy's header for plain numbers in C order.
#: NumPy's own reader compiles the header as Python, which takes longer than reading a small model.
NPY_MAGIC = b"\x93NUMPY\x01\x00"
NPY_HEADER = re.compile(
    rb"\{'descr': '([<>|][biuf]\d+)', 'fortran_order': False, 'shape': \(([\d, ]*)\), \} *\n"
)


def _bytes_of(values: Array) -> memoryview:
    return values.reshape(-1).view(np.uint8).data


def _checksum(text: str, archive: zipfile.ZipFile) -> str:
    """zipfile holds each entry to its CRC, so those stand for the arrays."""
    entries = (entry for entry in archive.infolist() if entry.filename != "header.npy")
    parts = sorted(f"{entry.filename} {entry.file_size} {entry.CRC}" for entry in entries)
    return hashlib.sha256("\n".join([text, *parts]).encode()).hexdigest()


def _checksum_of_version_1(text: str, arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, values in sorted(arrays.items()):
        digest.update(f"{name}{values.dtype.str}{values.shape}".encode())
        digest.update(_bytes_of(values))
    return digest.hexdigest()


def write(path: PathLike, kind: str, state: dict[str, Any]) -> None:
    arrays: dict[str, Any] = {}

    def refer(values: object) -> dict[str, str]:
        if not isinstance(values, np.ndarray) or values.dtype.kind not in "biuf":
            raise TypeError(f"A model file cannot hold {values!r}.")
        if not is_finite(values):
            raise ValueError("The model holds NaN or infinity, so it was not saved.")
        name = f"array_{len(arrays)}"
        arrays[name] = np.asarray(values, values.dtype.newbyteorder("<"), order="C")
        return {"array": name}

    text = json.dumps([kind, state], default=refer, allow_nan=False)
    if len(arrays) >= MOST_ARRAYS or len(text) > MOST_HEADER_BYTES:
        raise ValueError("The model has more parts or names than a file may hold.")
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, values in arrays.items():
            _write_array(archive, name, values)
        header = {"format": "fastbp", "version": FORMAT_VERSION, "sha256": _checksum(text, archive)}
        # `text` is the pair [kind, model], so the model need not be encoded again.
        model = text[len(json.dumps([kind])) : -1]
        encoded = f'{json.dumps(header | {"kind": kind})[:-1]}, "model":{model}}}'.encode()
        _write_array(archive, "header", np.frombuffer(encoded, np.uint8))


def _write_array(archive: zipfile.ZipFile, name: str, values: Array) -> None:
    """As `np.savez` does, without its copy of the values."""
    text = f"{{'descr': '{values.dtype.str}', 'fortran_order': False, 'shape': {values.shape}, }}"
    text += " " * (-(len(NPY_MAGIC) + 3 + len(text)) % 64) + "\n"
    entry = zipfile.ZipInfo(f"{name}.npy")
    entry.file_size = values.nbytes  # from which zipfile knows whether it needs 64 bits
    with archive.open(entry, "w") as member:
        member.write(NPY_MAGIC + len(text).to_bytes(2, "little") + text.encode())
        member.write(_bytes_of(values))


def _read_array(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Array:
    """Allocates only what the entry really holds, whatever its own header claims."""
    if entry.compress_type != zipfile.ZIP_STORED or entry.compress_size != entry.file_size:
        raise ValueError("it is compressed")
    data, first = archive.read(entry), len(NPY_MAGIC) + 2
    stop = first + int.from_bytes(data[first - 2 : first], "little")
    if not (data.startswith(NPY_MAGIC) and (header := NPY_HEADER.fullmatch(data, first, stop))):
        raise ValueError(f"{entry.filename} does not hold plain numbers")
    dtype = np.dtype(header[1].decode())
    shape = [int(size) for size in header[2].replace(b",", b" ").split()]
    if math.prod(shape) * dtype.itemsize != len(data) - stop:
        raise ValueError(f"{entry.filename} is not the size that it claims")
    return np.frombuffer(data, dtype, offset=stop).reshape(shape)


def _read_header(archive: zipfile.ZipFile) -> dict[str, Any]:
    if "header.npy" not in archive.namelist():
        raise ValueError("it has no fastbp header")
    entry = archive.getinfo("header.npy")
    if entry.file_size > MOST_HEADER_BYTES + 1024:
        raise ValueError("its header is too large")
    _memory.require(30 * entry.file_size, "Reading this file's header", "Free some memory.")
    header = json.loads(_read_array(archive, entry).tobytes())
    if header["format"] != "fastbp":
        raise ValueError("it has no fastbp header")
    if header["version"] not in (1, FORMAT_VERSION):
        raise ValueError(
            f"it has format version {header['version']!r}, and this fastbp reads up to "
            f"{FORMAT_VERSION}; upgrade fastbp if the file is newer"
        )
    return header


def read(file: Any) -> tuple[str, dict[str, Any]]:
    """The kind of model in an open file, and its state. Damage raises one of `DAMAGE`."""
    size = os.fstat(file.fileno()).st_size
    end = zipfile._EndRecData(file)  # type: ignore[attr-defined]
    if end and end[zipfile._ECD_SIZE] > MOST_INDEX_BYTES:  # type: ignore[attr-defined]
        raise ValueError("it has too many entries")
    with zipfile.ZipFile(file) as archive:
        entries = archive.infolist()
        if len(entries) > MOST_ARRAYS or sum(entry.compress_size for entry in entries) > size:
            raise ValueError("its entries do not fit in it")
        header = _read_header(archive)
        _memory.require(3 * size, "Loading this file", "Free some memory.")
        arrays = {
            entry.filename.removesuffix(".npy"): _read_array(archive, entry)
            for entry in entries
            if entry.filename != "header.npy"
        }
    text = json.dumps([header["kind"], header["model"]], allow_nan=False)
    is_old = header["version"] == 1
    checksum = _checksum_of_version_1(text, arrays) if is_old else _checksum(text, archive)
    if checksum != header["sha256"]:
        raise ValueError("its checksum does not match, so it was changed after saving")
    if not all(map(is_finite, arrays.values())):
        raise ValueError("it holds NaN or infinity")
    # Each array can be named once, so a small file cannot describe a huge model.
    kind, state = json.loads(
        text, object_hook=lambda item: arrays.pop(item["array"]) if set(item) == {"array"} else item
    )
    return kind, state


#: What the zip, array and JSON readers, and the models' own checks, raise for a bad file.
DAMAGE = (
    zipfile.BadZipFile,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)
