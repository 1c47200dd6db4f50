"""The text inside a file, in whatever form people keep tables. For searching, not for parsing."""

import bz2
import gzip
import html
import io
import lzma
import re
import sqlite3
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from importlib.util import find_spec
from itertools import chain, takewhile, zip_longest
from pathlib import Path
from typing import IO, Any

_DEEPEST = 3
_MOST_MEMBERS = 2000
_BATCH = 256
_COMPRESSED: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_DAMAGED = (
    *(OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError),
    *(zipfile.BadZipFile, tarfile.TarError, sqlite3.Error),
)
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|[nrt])|_x000[9AD]_")
_TAG = re.compile(r"</?[A-Za-z][^<>]*>")
_SHARED_CELL = re.compile(r'<c [^<>]*t="s"[^<>]*><v>(\d{1,9})</v>')


class Reader:
    """Reads at most `limit` bytes in all, however far they would unpack."""

    def __init__(self, limit: int) -> None:
        self.left = limit

    def texts(self, file: IO[bytes], path: Path | None = None, depth: int = 0) -> Iterator[str]:
        """What is damaged or locked gives what could be read of it."""
        with suppress(*_DAMAGED):
            head = file.read(512)
            file.seek(0)
            unpack = next((how for mark, how in _COMPRESSED.items() if head.startswith(mark)), None)
            if depth > _DEEPEST:
                return
            if unpack:
                yield from self.texts(io.BytesIO(self._unpack(unpack(file))), depth=depth + 1)
            elif head.startswith(b"PK\x03\x04"):
                yield from self._zip(zipfile.ZipFile(file), depth)
            elif head[257:262] == b"ustar":
                with tarfile.open(fileobj=io.BytesIO(self._unpack(file))) as archive:
                    for member in archive:
                        if member.isfile() and (inner := archive.extractfile(member)):
                            yield from self.texts(inner, depth=depth + 1)
            elif head.startswith(b"SQLite format 3\0"):
                yield from self._database(file, path)
            else:
                if head.startswith(b"PAR1") and find_spec("pyarrow"):
                    yield from self._parquet(file)
                    file.seek(0)
                yield from _decoded(self._read(file))

    def _read(self, file: IO[bytes]) -> bytes:
        data = file.read(max(self.left, 0))
        self.left -= len(data)
        return data

    def _unpack(self, file: IO[bytes]) -> bytes:
        """What is only a wrapping costs little, so that enough is left to read what it holds."""
        data = file.read(max(self.left, 0))
        self.left -= len(data) // 8
        return data

    def _zip(self, archive: zipfile.ZipFile, depth: int) -> Iterator[str]:
        names, shared = archive.namelist()[:_MOST_MEMBERS], []
        if (strings := "xl/sharedStrings.xml") in names:
            items = self._unpack(archive.open(strings)).decode(errors="replace").split("<si>")
            shared = [_TAG.sub("", each) for each in items[1:]]

        def cell(found: re.Match[str]) -> str:
            text = shared[int(found[1]) % len(shared)]
            self.left -= len(text)
            return text if self.left > 0 else ""

        for name in names:
            with suppress(*_DAMAGED), archive.open(name) as member:
                if name.endswith(".xml"):
                    markup = self._read(member).decode(errors="replace")
                    yield _TAG.sub("\t", _SHARED_CELL.sub(cell, markup) if shared else markup)
                else:
                    yield from self.texts(io.BytesIO(self._unpack(member)), depth=depth + 1)

    def _database(self, file: IO[bytes], path: Path | None) -> Iterator[str]:
        place = f"{path.as_uri()}?immutable=1" if path else ":memory:"
        with closing(sqlite3.connect(place, uri=True)) as database:
            if not path:
                data = self._unpack(file)
                # A copy in memory cannot be opened while its header asks for a write-ahead log.
                database.deserialize(data[:18] + b"\1\1" + data[20:])
            database.text_factory = bytes
            tables = "select name from sqlite_master where type = 'table' and rootpage > 0"
            for (name,) in database.execute(tables).fetchall():
                quoted = name.decode().replace('"', '""')
                yield self._table(database.execute(f'select * from "{quoted}"'))

    def _parquet(self, file: IO[bytes]) -> Iterator[str]:
        from pyarrow import ArrowException, parquet

        unreadable = (*_DAMAGED, ArrowException, OverflowError, LookupError)

        def cells(column: Any) -> Any:
            with suppress(*unreadable):  # Python has no such time, as with nanoseconds.
                return column.to_pylist()
            return ()

        with suppress(*unreadable):
            batches = parquet.ParquetFile(file).iter_batches(_BATCH, use_threads=False)
            rows = (zip_longest(*map(cells, batch.columns), fillvalue="") for batch in batches)
            yield self._table(chain.from_iterable(rows))

    def _table(self, rows: Iterable[Iterable[object]]) -> str:
        lines = []
        for row in takewhile(lambda _: self.left > 0, rows):
            lines.append(
                b"\t".join(it if isinstance(it, bytes) else str(it).encode() for it in row)
            )
            self.left -= len(lines[-1]) + 1
        return b"\n".join(lines).decode(errors="replace")


def _decoded(data: bytes) -> Iterator[str]:
    """Every likely reading: a wrong one only finds nothing."""
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        yield data.decode("utf-32" if data[2:4] == b"\0\0" else "utf-16", "replace")
    elif data[:200].count(0) > len(data[:200]) / 3:
        yield data.replace(b"\0", b"").decode("cp1252", "replace")
    else:
        yield (text := data.decode(errors="replace"))
        if "\ufffd" in text:
            yield data.decode("cp1252", "replace")


def unescaped(text: str) -> str:
    """Without the escapes of JSON, source code and markup."""

    def letter(found: re.Match[str]) -> str:
        return chr(int(code, 16)) if (code := found[1] or found[2]) else "\n"

    text = re.sub(r"\\{2,}", r"\\", text)
    return _ESCAPE.sub(letter, html.unescape(re.sub(r"&#\d{9,}", " ", text)))
