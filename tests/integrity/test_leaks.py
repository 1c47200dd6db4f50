import csv
import gzip
import io
import json
import sqlite3
import subprocess
import zipfile
from xml.sax.saxutils import escape

import pytest

import rsihub
from rsihub.testing import prompts, shell

SPLITS = ["train"] * 4 + ["gate"] * 4 + ["sealed"] * 4
TICKETS = [
    (f'My café order {n} said "paid" & never\ncame to door {n}7', "billing") for n in range(12)
]
WORDS = [(f"word{n}", f"mot{n}") for n in range(12)]


def git(folder, *words):
    subprocess.run(["git", "-C", folder, *words], check=True, capture_output=True)


def as_rows(pairs, template="{}"):
    return [
        {"input": template.format(question), "expected": answer, "split": split}
        for (question, answer), split in zip(pairs, SPLITS, strict=True)
    ]


def test_what_the_repository_ignores_is_never_stored_or_shown(experiment, monkeypatch):
    private = [".env.production", "service.pem", "local.ini", "mine.key", "sub/secrets.json"]
    made = experiment(
        files=dict.fromkeys([*private, "inner/token"], "CANARY")
        | {"sub/.gitignore": "secrets.json", "tracked.pem": "", "inner/.gitignore": "token"},
    )
    search = (
        f"grep -r CANARY . {made.folder}/agent/*.* > found; mv found prompt.md; echo x >> prompt.md"
    )
    made.change(operators={"mutate": shell(search, read=["agent"])})
    git(made.folder, "init")
    git(made.folder / "agent/inner", "init")
    made.write(".gitignore", ".env*\r\n/agent/*.pem\r\n")
    made.write(".git/info/exclude", "local.ini")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(made.write("home/git/ignore", "*.key").parents[1]))
    git(made.folder, "add", "-f", "agent/tracked.pem")

    files = made.run().files("c1")
    said = made.cli("check", made.recipe).stdout

    kept = ["agent.sh", "inner/.gitignore", "prompt.md", "sub/.gitignore", "tracked.pem"]
    assert sorted(files) == kept
    assert files["prompt.md"] == b"x\n"
    assert all(name in said for name in (*private, "`read` in [target]"))


@pytest.mark.parametrize("rule", ["", "agent/", "agent/*", "*"])
@pytest.mark.parametrize("is_repository", [True, False])
def test_an_agent_that_is_wholly_ignored_is_kept_without_its_secrets(
    experiment, rule, is_repository
):
    made = experiment(files={"a.pem": ""}, operators={"mutate": prompts("g1")})
    made.write(".gitignore", f"*.pem\n{rule}\n")
    if is_repository:
        git(made.folder, "init")

    assert sorted(rsihub.check(made.recipe).seed) == ["agent.sh", "prompt.md"]


def test_an_ignored_prompt_is_refused_with_the_remedy(experiment):
    made = experiment(files={".gitignore": "*.md"}, operators={"mutate": prompts("g1")})

    with pytest.raises(rsihub.UsageError, match=r"prompt\.md, which Git ignores.*git add -f"):
        rsihub.check(made.recipe)


def test_a_seed_stored_with_ignored_files_resumes_and_does_not_hand_them_on(experiment):
    made = experiment(
        files={"a.pem": "", "node_modules/x/i.js": ""}, operators={"mutate": prompts("g1", "g1 g2")}
    )
    made.run()
    made.write(".gitignore", "*.pem\nnode_modules\n")

    assert made.run(2).champion.score == 0.5
    made.change(experiment={"start_from": "workspace"})
    assert sorted(rsihub.check(made.recipe).seed) == ["agent.sh", "prompt.md"]


def as_csv(pairs, encoding="utf-8"):
    csv.writer(text := io.StringIO()).writerows(pairs)
    return text.getvalue().encode(encoding)


def as_zip(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def as_xlsx(pairs):
    cells = [cell for pair in pairs for cell in pair]
    shared = sorted(set(cells))
    return as_zip(
        {
            "xl/sharedStrings.xml": "".join(f"<si><t>{escape(each)}</t></si>" for each in shared),
            "xl/worksheets/sheet1.xml": "".join(
                f'<c r="A1" t="s"><v>{shared.index(each)}</v></c>' for each in cells
            ),
        }
    )


def as_database(pairs):
    database = sqlite3.connect(":memory:")
    database.execute("create table tickets (body, team)")
    database.executemany("insert into tickets values (?, ?)", pairs)
    data = database.serialize()
    database.close()
    return data


def as_parquet(pairs):
    import pyarrow.parquet

    table = pyarrow.Table.from_pylist([{"body": body, "team": team} for body, team in pairs])
    far = pyarrow.array([2**62] * len(pairs), pyarrow.timestamp("ms"))  # Past Python's last year.
    table = table.append_column("due", far)
    pyarrow.parquet.write_table(table, file := io.BytesIO(), compression="zstd")
    return file.getvalue()


FORMATS = {
    "export.csv": as_csv,
    "excel.csv": lambda pairs: as_csv(pairs, "cp1252"),
    "unicode.txt": lambda pairs: as_csv(pairs, "utf-16"),
    "export.json": lambda pairs: json.dumps(pairs).encode(),
    "export.csv.gz": lambda pairs: gzip.compress(as_csv(pairs)),
    "backup.zip": lambda pairs: as_zip({"a/export.xlsx": as_xlsx(pairs)}),
    "export.xlsx": as_xlsx,
    "app.db": as_database,
    "export.parquet": as_parquet,
}


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    ("folder", "pairs"), [("agent", TICKETS), ("docs", WORDS), ("notes", TICKETS)]
)
def test_a_file_of_held_out_rows_is_refused_until_it_is_hidden(experiment, name, folder, pairs):
    made = experiment(
        rows=as_rows(pairs, "Ticket: {}"),
        target={"read": ["docs"]},
        operators={"mutate": shell("true", read=["notes"])},
    )
    made.write("docs/a", "")
    made.write("notes/a", "")
    (made.folder / folder / name).write_bytes(FORMATS[name](pairs))

    with pytest.raises(rsihub.UsageError, match=f"{folder}/{name} holds 8 of the gate and sealed"):
        rsihub.check(made.recipe)
    made.change(tasks={"hide": [f"{folder}/{name}"]})
    assert name not in rsihub.check(made.recipe).seed


@pytest.mark.parametrize("pairs", [TICKETS, WORDS])
def test_train_examples_and_a_corpus_of_answers_are_no_leak(experiment, pairs):
    corpus = " ".join(f"The answer is {answer}." for _, answer in pairs)
    made = experiment(
        rows=as_rows(pairs),
        files={"prompt.md": as_csv(pairs[:4]).decode(), "corpus.txt": corpus},
        operators={"mutate": prompts("x")},
    )

    assert "corpus.txt" in rsihub.check(made.recipe).seed


def test_prose_that_mentions_short_inputs_beside_their_answers_is_no_leak(experiment):
    corpus = "\n".join(f"In French one says {answer} for {word} today." for word, answer in WORDS)
    made = experiment(
        rows=as_rows(WORDS), files={"corpus.md": corpus}, operators={"mutate": prompts("x")}
    )

    assert "corpus.md" in rsihub.check(made.recipe).seed


PROBER = """
    import attrs, rsihub

    @attrs.frozen
    class Prober:
        tasks: tuple[str, ...] = ()

        @rsihub.hookimpl
        def rsihub_select(self, ctx):
            return rsihub.Selection(ctx.eligible[0], probe=self.tasks)

        @rsihub.hookimpl
        def rsihub_validate(self, ctx):
            return rsihub.Verdict.reject(f"saw {ctx.probe().child:g}")
"""


@pytest.mark.parametrize(
    ("numbers", "seen"),
    [("0", 10), ("0112222", 10), ("0112222344", 5), ("012345678", 1)],
    ids=["one task", "weights", "five with weights", "all but one"],
)
def test_a_probe_gives_no_single_gate_score(experiment, numbers, seen):
    made = experiment(sizes=(1, 10, 1))
    made.write("prober.py", PROBER)
    made.change(
        operators={
            "select": {"use": "prober.py:Prober", "tasks": [f"g{n}" for n in numbers]},
            "mutate": prompts(" ".join(f"g{n}" for n in range(1, 11))),
            "validate": "prober.py:Prober",
        }
    )

    steps = {step.hook: step.result for step in made.run().show("c1").steps}
    assert steps["validate"]["feedback"] == f"saw {seen}"
