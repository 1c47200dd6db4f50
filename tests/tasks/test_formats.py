"""Workbooks, Parquet, chats, files and several expected columns."""

import asyncio
import datetime
import json
import sys
import zipfile

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

import rsihub
from rsihub import FatalError, UsageError
from rsihub.builtin.scorers.number import Number
from rsihub.builtin.scorers.text import Exact
from rsihub.builtin.tables import limits
from rsihub.recipe.model import Plugin, Tasks
from rsihub.tasks import Grader, question, read_tasks
from rsihub.testing import prompts

HEADER = ["input", "expected"]


def read(path, **settings):
    scorer = Plugin(name="", settings={}, instance=Exact(), distribution="", version="")
    return [task for _, task in read_tasks(Tasks(path=path, scorer=scorer, **settings))]


def pairs(path, **settings):
    return [(task.input, task.expected) for task in read(path, **settings)]


@pytest.fixture
def workbook(tmp_path):
    def save(change=lambda sheet: None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        change(sheet)
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return save


@pytest.fixture
def lines(tmp_path):
    def save(*rows):
        (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
        return tmp_path / "t.jsonl"

    return save


def rewrite(path, old, new):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in data for data in parts.values())
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in parts.items():
            archive.writestr(name, data.replace(old, new))


def test_tasks_are_found_among_sheets_below_a_title_and_through_merged_cells(workbook):
    def merge(sheet):
        for cells in ("B1:C1", "C4:C6", "B7:B8", "C7:C8"):
            sheet.merge_cells(cells)

    rows = [["Tickets, March"], [], ["Input ", "EXPECTED"], ["a", "x"], ["b"], ["c"], ["d", "y"]]
    path = workbook(merge, Notes=[["a", "b"]] * 9, Data=[[None, *row] for row in rows])

    assert pairs(path) == [("a", "x"), ("b", "x"), ("c", "x"), ("d", "y")]


def test_two_sheets_that_fit_need_a_name(workbook):
    path = workbook(Old=[HEADER, ["a", "x"]], New=[HEADER, *[["b", "y"]] * 9])

    with pytest.raises(UsageError, match=r'"Old", "New"\. Name one'):
        read(path)
    with pytest.raises(UsageError, match='Did you mean "New"'):
        read(path, sheet="Neww")
    assert pairs(path, sheet="old") == [("a", "x")]


@pytest.mark.parametrize(
    ("value", "form", "text"),
    [
        ("007", "@", "007"),
        (7, "000", "007"),
        (3.0, "General", "3"),
        (0.1 + 0.2, "General", "0.3"),
        (-1.5, "0.00", "-1.50"),
        (1.505, "0.00", "1.505"),
        (0.07, "0%", "7%"),
        (1, "0%", "100%"),
        (4e15, "General", "4000000000000000"),
        (True, "General", "TRUE"),
        (datetime.date(2024, 3, 1), "dd/mm/yyyy", "2024-03-01"),
        (datetime.datetime(2024, 3, 1, 9, 30), "m/d/yy h:mm", "2024-03-01 09:30:00"),
    ],
)
def test_a_cell_is_the_text_that_a_person_would_type(workbook, value, form, text):
    def style(sheet):
        sheet["B2"].number_format = form

    assert pairs(workbook(style, S=[HEADER, ["a", value]])) == [("a", text)]


def test_a_formula_gives_its_result_and_a_fault_counts_only_in_a_used_column(workbook):
    path = workbook(S=[[*HEADER, "notes"], ["a", "=1+1", "#N/A"]])

    with pytest.raises(UsageError, match=r'row 2 of "S": "expected" is a formula that was never'):
        read(path)
    rewrite(path, b"</f><v />", b"</f><v>2</v>")
    assert pairs(path) == [("a", "2")]
    with pytest.raises(UsageError, match="holds the error #N/A"):
        read(path, expected="notes")


def test_a_row_past_the_end_of_a_sheet_is_refused(workbook):
    path = workbook(S=[HEADER, ["a", "x"], ["b", "y"]])
    rewrite(path, b'<row r="3"', b'<row r="99999999999"')

    with pytest.raises(UsageError, match="more rows than"):
        read(path)


def test_what_unpacks_past_the_limit_is_refused(workbook, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 2**20)
    columns = {"input": ["x" * 30_000] * 50, "expected": ["y"] * 50}
    parquet.write_table(pyarrow.table(columns), tmp_path / "t.parquet")

    for path in (
        workbook(S=[HEADER, *[["x" * 30_000 + str(n), "y"] for n in range(50)]]),
        tmp_path / "t.parquet",
    ):
        assert path.stat().st_size < 2**17
        with pytest.raises(UsageError, match="unpacks to over the limit of 1 MiB"):
            read(path)


def test_parquet_values_become_their_text(tmp_path):
    columns = {
        "input": [{"a": [1]}, {"a": []}],
        "expected": pyarrow.array([3.0, 0.1], "float32"),
        "day": [datetime.date(2024, 3, 1)] * 2,
        "image": [b"\xff", None],
    }
    parquet.write_table(pyarrow.table(columns), path := tmp_path / "t.parquet")

    assert pairs(path) == [('{"a": [1]}', "3"), ('{"a": []}', "0.1")]
    assert read(path, expected="day")[0].expected == "2024-03-01"
    with pytest.raises(UsageError, match='row 1: "image" holds bytes'):
        read(path, input="image")


@pytest.mark.parametrize(
    ("name", "library", "extra"),
    [("t.xlsx", "openpyxl", "excel"), ("t.parquet", "pyarrow", "parquet")],
)
def test_a_missing_reader_gives_its_install_command(tmp_path, monkeypatch, name, library, extra):
    monkeypatch.setitem(sys.modules, library, None)
    (tmp_path / name).touch()

    with pytest.raises(UsageError, match=rf'pip install "./rsihub-core\[{extra}\]"'):
        read(tmp_path / name)


def turns(*roles):
    return [{"role": role, "content": f"turn {number}"} for number, role in enumerate(roles)]


def test_a_last_assistant_turn_is_never_sent(lines):
    chat = turns("user", "assistant")
    own, given = read(lines({"messages": chat}, {"messages": chat, "expected": "other"}))

    assert own.messages == given.messages == tuple(json.loads(own.input)) == (chat[0],)
    assert (own.expected, given.expected) == ("turn 1", "other")
    assert question(own) == question(given)


def test_a_chat_reads_the_same_however_it_was_saved(lines):
    chat = turns("user", "assistant")
    loose = [{"weight": 1, "content": t["content"], "role": t["role"].title()} for t in chat]

    tasks = read(lines(*({"messages": each} for each in (chat, loose, repr(chat)))))

    assert {(task.digest, task.expected) for task in tasks} == {(tasks[0].digest, "turn 1")}


@pytest.mark.parametrize(
    ("chat", "message"),
    [
        (turns("system", "assistant"), "no user turn"),
        (turns("user", "bot"), 'turn 2 needs "content", and a "role"'),
        ([*turns("user"), {"role": "assistant", "tool_calls": [{}]}], "calls a tool"),
        (turns("user"), "expected answer is empty"),
    ],
)
def test_a_chat_that_cannot_be_scored_is_refused(lines, chat, message):
    with pytest.raises(UsageError, match=f"line 1: .*{message}"):
        read(lines({"messages": chat}))


def test_files_count_by_their_contents(lines, tmp_path):
    for name, data in {"a.pdf": b"1", "copy.pdf": b"1", "b.pdf": b"2"}.items():
        (tmp_path / name).write_bytes(data)
    cells = ["a.pdf", "copy.pdf", "b.pdf", "a.pdf; b.pdf", ["a.pdf", "b.pdf"]]

    a, copy, b, both, listed = read(lines(*({"f": f, "expected": 1} for f in cells)), files="f")

    assert a.question == copy.question != b.question
    assert question(a) == question(copy) != question(b)
    assert both.files == listed.files == a.files + b.files
    (tmp_path / "a.pdf").write_bytes(b"3")
    with pytest.raises(FatalError, match="has changed"):
        a.files[0].read()


@pytest.mark.parametrize("name", ["gone.pdf", ".env", "t.jsonl", "link.pdf", "."])
def test_a_table_cannot_attach_a_key_or_itself(lines, tmp_path, name):
    (tmp_path / ".env").write_bytes(b"KEY=1")
    (tmp_path / "link.pdf").symlink_to(".env")

    with pytest.raises(UsageError, match=r"line 1: .* (is no file|cannot be a task's file)"):
        read(lines({"f": name, "expected": 1}), files="f")


@pytest.mark.parametrize(
    ("scorer", "output", "scores"),
    [
        (Exact(), 'So: {"A": "1.50", "b": 2, "why": "}"}', [1, 1]),
        (Exact(), '<think>{"a": 9}</think>{"a": 1.50, "b": 3}', [1, 0]),
        (Exact(), '{"a": 1.50, "b": 2, "b": 3}', [1, 0]),
        (Exact(), '{"a": 1.50, "b": 2} or {"a": 1, "b": 2}', [0, 1]),
        (Exact(), "1.50, 2", [0, 0]),
        (Number(), '{"a": 1.5}', [1, 0]),
    ],
)
def test_each_expected_field_is_scored(lines, scorer, output, scores):
    (task,) = read(lines({"input": "q", "a": "1.50", "b": 2}), expected=("a", "b"))

    score = asyncio.run(Grader(scorer).score(task, output, None))

    assert (score.value, score.metrics) == (sum(scores) / 2, dict(zip("ab", scores, strict=True)))


def test_a_field_that_is_a_list_may_hold_any_letters(lines):
    (task,) = read(lines({"input": "q", "a": ["é", "東"], "b": 2}), expected=("a", "b"))

    assert asyncio.run(Grader(Exact()).score(task, '{"a": ["é", "東"], "b": 2}', None)).value == 1


def test_a_field_with_no_valid_score_is_not_averaged_into_one(experiment):
    rows = [{"input": each, "a": "2", "b": "0", "split": each} for each in rsihub.Split]
    made = experiment(
        rows=rows,
        files={"agent.sh": """echo '{"a": 1, "b": 1}'"""},
        tasks={"expected": ["a", "b"], "scorer": "s.py:Points"},
        evaluator={"retries": 0},
        operators={"mutate": prompts("x")},
    )
    made.write(
        "s.py", "class Points:\n by_field = True\n def score(_, t, o): return int(t.expected)"
    )

    with pytest.raises(rsihub.RSIHubError) as error:
        made.run(0)
    assert "value=2.0" in error.value.in_full()


def test_an_empty_field_is_named(lines):
    with pytest.raises(UsageError, match='line 1: in "b", the expected answer is empty'):
        read(lines({"input": "q", "a": "1", "b": ""}), expected=("a", "b"))
