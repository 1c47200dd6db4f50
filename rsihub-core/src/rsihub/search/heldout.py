"""Finding gate and sealed rows in the files that an agent or an operator could read."""

import io
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from itertools import compress, count, islice
from pathlib import Path

import attrs

from rsihub.archive.trees import Content
from rsihub.base.records import Split, Task
from rsihub.search.contents import Reader, unescaped
from rsihub.search.seed import DEPENDENCY_FOLDERS

_WORD = re.compile(r"[^\W_]+|[+*=]")
_FIELD_END = re.compile(r'[\n":]')
_CELL_END = re.compile(r"""[\n\r\t,;:|"'<>()\[\]{}]| [-=]+ """)
_TABLE = re.compile(
    r"\.([ct]sv|(nd)?jsonl?|xls.?|ods|parquet|sqlite3?|db|sql|zip|t?gz|bz2|xz|tar)$", re.I
)
_MEDIA = re.compile(r"\.(png|jpe?g|gif|webp|mp[34]|wav|so|pyc|safetensors|gguf|onnx|npy)$", re.I)
_MOST_FILES = 20_000
_MOST_BYTES = 64 << 20
_MOST_OF_A_TABLE = 16 << 20
_MOST_OF_ANOTHER = 1 << 20
_MOST_LOOKS = 30
_MOST_SHORT_LOOKS = 5
_MOST_NAMED = 5
_FEWEST_WEAK_ROWS = 3


def _words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


@attrs.frozen(eq=False)
class _Row:
    fields: tuple[str, ...]
    """The parts of the input that are its own and no template's, in plain words."""
    answer: tuple[str, ...]
    cells: frozenset[str]
    """For a short input: it and its answer must be whole cells, and not words of a sentence."""
    is_telling: bool
    """Whether the input is too long to be met by chance."""
    reach: int
    """How many words from its key the rest of the row may lie."""


@attrs.define
class _Sightings:
    asked: set[_Row] = attrs.field(factory=set)
    answered: set[_Row] = attrs.field(factory=set)


class HeldOut:
    """A file holds held-out rows if it has a long input beside its answer, or else half of the
    long inputs, or half of the short ones each beside its answer. Answers alone are no rows.
    """

    def __init__(self, tasks: Mapping[Split, Sequence[Task]]) -> None:
        held_out = [*tasks[Split.GATE], *tasks[Split.SEALED]]
        fields = [_fields(task) for task in (*held_out, *tasks[Split.TRAIN])]
        shared = Counter(field for each in fields for field in each)
        usage = Counter(word for field in shared for word in field.split())
        self._rows: defaultdict[tuple[str, ...], list[_Row]] = defaultdict(list)
        self._train = [task.input for task in tasks[Split.TRAIN]]
        for task, parts in zip(held_out, fields, strict=False):
            if own := [each for each in parts if shared[each] <= max(1, len(fields) // 2)]:
                anchor = max(own, key=lambda each: (-shared[each], len(each))).split()
                self._rows[_rarest_run(anchor, usage)].append(_row(task, own))
        self._key_sizes = sorted(set(map(len, self._rows)))

    def in_files(
        self, folder: Path, files: Mapping[str, Content], *, stored: bool = False
    ) -> Iterator[str]:
        """A problem for each file, of a seed that is or was in `folder`, that holds rows."""
        remedy = "Add it to experiment.reset." if stored else None
        sources = {folder / name: each.data for name, each in files.items()}
        return self._problems(sources, remedy)

    def in_grants(self, grants: Iterable[Path], hidden: Iterable[Path]) -> Iterator[str]:
        unseen = {os.path.realpath(path) for path in hidden}
        for grant in dict.fromkeys(map(os.path.realpath, grants)):
            files = islice(_readable(grant, unseen), _MOST_FILES)
            yield from self._problems(dict.fromkeys(files), None)

    def _problems(self, files: Mapping[Path, bytes | None], remedy: str | None) -> Iterator[str]:
        remedy = remedy or "Remove them, or add the file to `hide` in [tasks]."
        for path, rows in islice(self._holders(files), _MOST_NAMED):
            yield (
                f"{path} holds {rows} of the gate and sealed rows, where the agent or an operator "
                f"could read them, so a gain would prove nothing. {remedy}"
            )

    def _holders(self, files: Mapping[Path, bytes | None]) -> Iterator[tuple[Path, int]]:
        left = _MOST_BYTES
        for path in sorted(files, key=lambda each: (not _TABLE.search(each.name), len(each.parts))):
            if left <= 0 or not self._rows or _MEDIA.search(path.name):
                continue
            limit = min(left, _MOST_OF_A_TABLE if _TABLE.search(path.name) else _MOST_OF_ANOTHER)
            reader, seen, data = Reader(limit), _Sightings(), files[path]
            with suppress(OSError), path.open("rb") if data is None else io.BytesIO(data) as file:
                for text in reader.texts(file, path if data is None else None):
                    self._search(text, seen)
            left -= limit - reader.left
            if rows := self._proven(seen):
                yield path, rows

    def _proven(self, seen: _Sightings) -> int:
        if not seen.asked:
            return 0
        asked, answered = seen.asked - self._inside_train, seen.answered - self._inside_train
        long = {row for row in asked if row.is_telling}
        is_proof = (
            bool(long & answered)
            or len(long) >= max(_FEWEST_WEAK_ROWS, self._sizes[True] / 2)
            or len(answered) >= max(_FEWEST_WEAK_ROWS, self._sizes[False] / 2)
        )
        return len(long | answered) if is_proof else 0

    @cached_property
    def _sizes(self) -> Counter[bool]:
        return Counter(row.is_telling for rows in self._rows.values() for row in rows)

    @cached_property
    def _inside_train(self) -> set[_Row]:
        """A file that quotes a train task would seem to hold these."""
        seen = _Sightings()
        for text in self._train:
            self._search(text, seen)
        return seen.asked

    def _search(self, text: str, seen: _Sightings) -> None:
        # A backslash is an escape in one file and a letter of the input in another.
        for reading in {text, unescaped(text)}:
            words, used = _words(reading), set[int]()
            cells = cache(partial(_cells, reading))
            for key, places in self._places(words).items():
                for row in self._rows[key]:
                    # Where a short input abounds, as a number may, its answer is near by chance.
                    if row.is_telling or (
                        len(places) <= _MOST_SHORT_LOOKS and row.cells <= cells()
                    ):
                        for at in places[:_MOST_LOOKS]:
                            if row not in seen.answered:
                                _look(row, words, at, used, seen)

    def _places(self, words: list[str]) -> dict[tuple[str, ...], list[int]]:
        places = defaultdict(list)
        for size in self._key_sizes:
            runs = zip(*(islice(words, start, None) for start in range(size)), strict=False)
            for at in compress(count(), map(self._rows.__contains__, runs)):
                places[tuple(words[at : at + size])].append(at)
        return places


def _cells(text: str) -> frozenset[str]:
    return frozenset(" ".join(_words(cell)) for cell in set(_CELL_END.split(text))) - {""}


def _look(row: _Row, words: list[str], at: int, used: set[int], seen: _Sightings) -> None:
    """`used` holds the places of the answers that other rows have claimed."""
    start, end = max(0, at - row.reach), at + row.reach
    near = f" {' '.join(words[start:end])} "
    # In a binary file, a length or a tag may touch a field.
    if not all((field if row.is_telling else f" {field} ") in near for field in row.fields):
        return
    seen.asked.add(row)
    size = len(row.answer)
    for place in range(start, end):
        if place not in used and tuple(words[place : place + size]) == row.answer:
            if size or row.is_telling:
                seen.answered.add(row)
            used.update(() if row.is_telling else [place])
            return


def _fields(task: Task) -> list[str]:
    """An input may have been put together from several columns of its source."""
    fields = (" ".join(_words(part)) for part in _FIELD_END.split(task.input))
    return list(dict.fromkeys(filter(None, fields)))


def _row(task: Task, fields: list[str]) -> _Row:
    text, answer = " ".join(fields), _words(task.expected or "")
    is_sentence = len(task.input.split()) >= 4 and len(text) >= 24
    is_telling = is_sentence or sum(unicodedata.east_asian_width(c) == "W" for c in text[:99]) >= 10
    reach = len(_words(task.input)) + len(answer) + (100 if is_telling else 8)
    longest = sorted(fields, key=len, reverse=True)[:8]
    own = (part for part in _FIELD_END.split(task.input) if " ".join(_words(part)) in fields)
    cells = frozenset() if is_telling else _cells("\n".join([*own, task.expected or ""]))
    return _Row(tuple(longest), tuple(answer[:12]), cells, is_telling, reach)


def _rarest_run(words: list[str], usage: Counter[str]) -> tuple[str, ...]:
    """Up to three words, by which a row is looked up: few other rows may share them."""
    starts = range(max(1, len(words) - 2))
    at = min(starts, key=lambda start: sorted(usage[word] for word in words[start : start + 3]))
    return tuple(words[at : at + 3])


def _readable(grant: str, unseen: set[str]) -> Iterator[Path]:
    """Nearest first. A link leads to another grant or to nothing."""
    places = [] if unseen.intersection(map(str, Path(grant).parents)) else [grant]
    for place in places:
        name = os.path.basename(place)
        if place in unseen or os.path.islink(place) or name in {".git", *DEPENDENCY_FOLDERS}:
            continue
        if os.path.isfile(place):
            yield Path(place)
        elif len(places) < 5 * _MOST_FILES and place not in ("/proc", "/sys", "/dev"):
            with suppress(OSError), os.scandir(place) as entries:
                places += sorted(entry.path for entry in islice(entries, 5 * _MOST_FILES))
