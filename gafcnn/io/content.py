"""A file's bytes: size limits, decompression and decoding."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from gafcnn.errors import GafcnnError

MAX_BYTES = 4 * 2**30
MAX_EXPANSION = 200  # real tables shrink 3 to 30 times
ALWAYS_UNPACKED_BYTES = 256 * 2**20
ENCODING_ADVICE = "Set dataset.encoding to the file's, such as cp932, gb18030, cp1251 or cp1250."

Content = Path | bytes


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report an unreadable or damaged file as the user's to fix."""
    try:
        yield
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise GafcnnError(f"Cannot read {path}: {reason.rstrip('.')}.") from error


def read_bytes(source: Content, count: int = -1) -> bytes:
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        return file.read(count)


def check_file(path: Path) -> None:
    if not path.is_file():
        raise GafcnnError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    if (size := path.stat().st_size) > MAX_BYTES:
        raise GafcnnError(f"{path} is {size / 2**30:.1f} GiB; the limit is {MAX_BYTES / 2**30:g} GiB.")


def check_unpacked(size: int, path: Path) -> None:
    limit = min(MAX_BYTES, max(ALWAYS_UNPACKED_BYTES, MAX_EXPANSION * path.stat().st_size))
    if size > limit:
        raise GafcnnError(f"{path} unpacks to more than {limit / 2**20:,.0f} MiB, the limit for a file of its size.")


def decompress(path: Path) -> Content:
    """The file's content if it is compressed, or else its path."""
    magic = read_bytes(path, 10)
    stream: Any
    if magic.startswith(b"\x1f\x8b"):
        stream = gzip.GzipFile(path)
    elif magic.startswith(b"BZh") and magic.endswith(b"1AY&SY"):
        stream = bz2.BZ2File(path)
    elif magic.startswith(b"\xfd7zXZ"):
        stream = lzma.LZMAFile(path)  # noqa: SIM115
    elif magic.startswith(b"\x28\xb5\x2f\xfd"):
        stream = pa.input_stream(path, compression="zstd")
    elif magic.startswith(b"PK\x03\x04"):
        stream = _open_only_member(path)
    else:
        return path
    content = io.BytesIO()
    with stream:
        while block := stream.read(2**22):
            content.write(block)
            check_unpacked(content.tell(), path)
    return content.getvalue()


def _open_only_member(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise GafcnnError(f"{path} holds {len(names)} files. Unpack it and name the one to read.")
        try:
            return archive.open(names[0])
        except RuntimeError as error:  # a password, or a method that zipfile lacks
            raise GafcnnError(f"Cannot unpack {path}: {error}.") from error


def decode(content: bytes, name: str, remembered: str | None = None) -> tuple[str, str]:
    """The text and its encoding: Unicode, or else the one that the training file was given, or else Windows-1252."""
    from charset_normalizer import from_bytes

    # Tables look nothing like prose, so the smallest sample is scored: the first encoding that decodes it all wins.
    encodings = ["utf_8", "utf_16", remembered or "cp1252"]
    match = from_bytes(content, cp_isolation=encodings, steps=1, chunk_size=1, threshold=10).best()
    if match is None:
        raise GafcnnError(f"{name} is not text in UTF-8, UTF-16 or {remembered or 'Windows-1252'}. {ENCODING_ADVICE}")
    return str(match).removeprefix(codecs.BOM_UTF8.decode()), match.encoding


def as_utf8(source: Content, encoding: str, name: str) -> bytes:
    try:
        return read_bytes(source).decode(encoding).encode()
    except LookupError as error:
        raise GafcnnError(f"There is no encoding '{encoding}'. {ENCODING_ADVICE}") from error
    except UnicodeError as error:
        raise GafcnnError(f"{name} is not text in {encoding}. {ENCODING_ADVICE}") from error
