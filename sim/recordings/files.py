"""Paths to the files behind them: folders are walked, and zip and gzip are unpacked within the limits."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePath
from typing import IO, cast

from controller.errors import InputError
from sim.recordings.limits import ALWAYS_UNPACKED_BYTES, MAX_ARCHIVE_MEMBERS, MAX_EXPANSION, MAX_FILE_BYTES

DATA_SUFFIXES = {".csv", ".tsv", ".txt", ".dat", ".nem12", ".xml", ".xlsx", ".xls", ".ods", ".gz", ".zip"}
ZIP_MAGIC, GZIP_MAGIC, XLS_MAGIC = b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0"
WORKBOOK_MEMBERS = {"xl/workbook.xml", "content.xml"}
MAX_ARCHIVE_DEPTH = 2  # The CER trial comes as zips in a zip.
BLOCK_CHARS = 16 * 2**20
UNREADABLE = (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class Source:
    path: PurePath
    """For a member of an archive, the archive's path and then the member's."""
    open: Callable[[], IO[bytes]]
    max_bytes: int
    is_named: bool
    """The user named it, as opposed to its folder or archive."""
    is_workbook: bool = False

    @property
    def stem(self) -> str:
        name = self.path
        while name.suffix.lower() in DATA_SUFFIXES:
            name = name.with_suffix("")
        return name.name

    def blocks(self, chars: int = BLOCK_CHARS) -> Iterator[str]:
        """The text in pieces of whole lines."""
        total = 0
        with reading(self.path), io.TextIOWrapper(self.open(), encoding="utf-8-sig", errors="replace") as text:
            while block := text.read(chars) + text.readline(BLOCK_CHARS):
                total += len(block)
                _check_size(self.path, total, self.max_bytes)
                yield block

    def text(self) -> str:
        return "".join(self.blocks())

    def in_memory(self) -> io.BytesIO:
        with reading(self.path), self.open() as stream:
            return io.BytesIO(stream.read())


@contextmanager
def reading(path: PurePath) -> Iterator[None]:
    try:
        yield
    except UNREADABLE as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None


def sources_in(path: Path) -> list[Source]:
    with reading(path):
        if not path.is_dir():
            return list(_unpacked(_on_disk(path, is_named=True)))
        files = sorted(file for file in path.rglob("*") if _is_data(file.relative_to(path)) and file.is_file())
        return [source for file in files for source in _unpacked(_on_disk(file, is_named=False))]


def _is_data(path: PurePath) -> bool:
    is_hidden = any(part.startswith((".", "~$", "__MACOSX")) for part in path.parts)
    return path.suffix.lower() in DATA_SUFFIXES and not is_hidden


def _on_disk(path: Path, is_named: bool) -> Source:
    if path.is_file():
        size = path.stat().st_size
        _check_size(path, size, MAX_FILE_BYTES)
        return Source(path, lambda: path.open("rb"), _unpacking_allowance(size), is_named)
    with path.open("rb") as pipe:  # A pipe can be read only once.
        piped = b"".join(_within_limit(path, pipe))
    return Source(path, partial(io.BytesIO, piped), _unpacking_allowance(len(piped)), is_named)


def _within_limit(path: Path, stream: IO[bytes]) -> Iterator[bytes]:
    total = 0
    while block := stream.read(BLOCK_CHARS):
        total += len(block)
        _check_size(path, total, MAX_FILE_BYTES)
        yield block


def _unpacking_allowance(packed_bytes: int) -> int:
    return max(ALWAYS_UNPACKED_BYTES, MAX_EXPANSION * packed_bytes)


def _unpacked(source: Source, depth: int = 0) -> Iterator[Source]:
    with reading(source.path):
        with source.open() as stream:
            magic = stream.read(4)
        if magic == ZIP_MAGIC:
            yield from _members(source, depth)
        elif magic.startswith(GZIP_MAGIC):
            yield replace(source, open=lambda: cast(IO[bytes], _Gunzipped(source)))
        else:
            yield replace(source, is_workbook=magic == XLS_MAGIC)


class _Gunzipped(gzip.GzipFile):
    """Gzip states no size that can be trusted, so the expansion is watched while text is read."""

    def __init__(self, source: Source) -> None:
        self._path, self._packed = source.path, source.in_memory()
        super().__init__(fileobj=self._packed)

    def read1(self, size: int = -1) -> bytes:
        _check_expansion(self._path, self.tell(), _unpacking_allowance(self._packed.tell()))
        return super().read1(size)


def _members(source: Source, depth: int) -> Iterator[Source]:
    archive = zipfile.ZipFile(source.in_memory())
    members = archive.infolist()
    if len(members) > MAX_ARCHIVE_MEMBERS or depth == MAX_ARCHIVE_DEPTH:
        raise InputError(
            f"{source.path}: an archive may hold {MAX_ARCHIVE_MEMBERS:,} files and lie in one other archive. Unpack it."
        )
    total_bytes = sum(member.file_size for member in members)
    _check_expansion(source.path, total_bytes, source.max_bytes)
    if WORKBOOK_MEMBERS & set(archive.namelist()):
        _check_size(source.path, total_bytes, source.max_bytes)
        yield replace(source, is_workbook=True)
        return
    for member in sorted(members, key=lambda member: member.filename):
        path = source.path / member.filename.lstrip("/")
        if _is_data(PurePath(member.filename)):
            _check_size(path, member.file_size, source.max_bytes)
            share = source.max_bytes * member.file_size // max(total_bytes, 1)
            yield from _unpacked(Source(path, partial(archive.open, member), share, is_named=False), depth + 1)


def _check_size(path: PurePath, size: int, max_bytes: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES // 2**30} GiB a file. Split it.")
    _check_expansion(path, size, max_bytes)


def _check_expansion(path: PurePath, size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise InputError(f"{path}: unpacks to over {MAX_EXPANSION} times its size, which is the limit for an archive.")
