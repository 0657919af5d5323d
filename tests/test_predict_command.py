"""`treecomp predict`: what it writes, and what it leaves alone when it fails."""

import csv
import gzip
import io
import json
import os
import signal
import subprocess
import sys
import time
import warnings

import numpy as np
import pyarrow.parquet as pq
import pytest

import treecomp
from tests.support import EXAMPLES, calibrated_model, random_model, random_records, run
from treecomp.scoring import score_file
from treecomp.tables.formats import delimited, lines
from treecomp.tables.formulas import as_text

PENGUINS = EXAMPLES / "penguins.csv"
COMMAND = [sys.executable, "-m", "treecomp", "predict", "m.json"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and limits")


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(EXAMPLES.parent))
    for module in (lines, delimited):
        monkeypatch.setattr(module, "BLOCK_BYTES", 1000)
    model = treecomp.train(PENGUINS, "species", algorithm="id3", max_depth=4)
    model.save("m.json")
    return model


def records(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


@pytest.mark.parametrize("result_cells", [30, 10**6])
def test_rows_come_out_in_order_with_all_that_was_asked(model, monkeypatch, result_cells):
    monkeypatch.setattr(score_file, "_RESULT_CELLS", result_cells)
    result = run(
        "predict", "m.json", PENGUINS, "--keep", "all", "--proba", "--rule", "--threads", 3
    )
    rows = records(result.stdout)
    assert "Scored 344 rows" in result.stderr
    for row, typed in zip(rows, records(PENGUINS.read_text()), strict=True):
        label, shares = model.forest.answer(model.forest.read(typed))
        assert typed.items() <= row.items()
        assert row["prediction"] == label
        assert [float(row[f"proba_{each}"]) for each in model.classes] == shares
    for row in rows[::40]:
        assert f"rule {row['rule']}" in str(model.explain(row)).lower()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("regress", [False, True])
@pytest.mark.parametrize("make", [random_model, calibrated_model])
def test_reasons_are_the_largest_pushes_towards_the_answer(model, make, regress, seed):
    model = make(seed, regress=regress, n_trees=seed and 3)
    model.save("m.json")
    rows = random_records(seed, 60, cuts=(-2.5, 0.1, 2.45))
    rows = [{name: None if cell == -np.inf else cell for name, cell in row.items()} for row in rows]
    typed = "".join(json.dumps(row) + "\n" for row in rows)
    written = records(
        run("predict", "m.json", "-", "--reasons", 2, "--verbatim", input=typed).stdout
    )
    with warnings.catch_warnings(action="ignore"):
        contributions, answers = model.contributions(rows).values, model.predict(rows)
    for row, line, pushes, answer in zip(rows, written, contributions, answers, strict=True):
        if pushes.ndim == 2:
            pushes = pushes[:, model.classes.index(answer)]
        elif not regress and answer == model.classes[0]:
            pushes = -pushes
        way = -1 if regress and pushes.sum() < 0 else 1
        for rank, index in enumerate(np.argsort(-way * pushes, kind="stable")[:2], 1):
            name, value, amount = (line[f"reason_{rank}{end}"] for end in ("", "_value", "_amount"))
            if way * pushes[index] < 1e-12:
                assert name == value == amount == ""
            else:
                assert (name, float(amount)) == (model.features[index], pushes[index])
                assert value == ("" if row[name] is None else str(row[name]))


@posix
def test_a_terminal_is_shown_escapes_and_does_not_obey_them(model, tmp_path):
    treecomp.train({"x": [1, 2], "y": ["\x1b[2Ja", "b"]}).save("m.json")
    (tmp_path / "in.csv").write_text("x\n1\n")
    assert "\x1b[2Ja" in run("predict", "m.json", "in.csv").stdout_bytes.decode()
    screen, terminal = os.openpty()
    with open(screen, "rb", 0) as shown, open(terminal, "wb") as out:
        score_file.score_file(treecomp.load("m.json").predictor, "in.csv", out, None, {}, {})
        out.flush()
        assert shown.read(100).split() == [b"prediction", b"\\x1b[2Ja"]


def test_each_output_format_and_standard_input(model, tmp_path):
    for name in ("out.csv", "out.tsv.gz", "out.parquet"):
        result = run(
            "predict", "m.json", "-", "--keep", "year", "-o", name, input=PENGUINS.read_bytes()
        )
        assert result.exit_code == 0
    text = (tmp_path / "out.csv").read_text()
    assert [row["prediction"] for row in records(text)] == model.predict(PENGUINS).tolist()
    assert gzip.decompress((tmp_path / "out.tsv.gz").read_bytes()).decode() == text.replace(
        ",", "\t"
    )
    assert pq.read_table("out.parquet").to_pylist() == records(text)


RUN = ["=SUM(A1)", "@SUM(1)", "+cmd|' /C calc'!A0", "-2+3", "\t=1+1", '=A1&",x"']
LEFT = ["-5", "+1.5e-3", "+44 (0)20 7946-0000", "+", "-", "<=50K", "007", " a ", 'say "a,b"\n']


def test_formulas_stay_text_and_other_cells_pass_as_typed(model):
    treecomp.train({"x": [1, 2], "y": ["+", "<=50K"]}).save("m.json")
    typed = io.StringIO()
    csv.writer(typed).writerows([("x", "note"), *((1, cell) for cell in RUN + LEFT)])
    arguments = "predict", "m.json", "-", "--keep", "note"
    result = run(*arguments, input=typed.getvalue())
    guarded = ["'" + cell for cell in RUN] + LEFT
    assert records(result.stdout) == [{"note": cell, "prediction": "+"} for cell in guarded]
    assert list(map(as_text, RUN + LEFT)) == guarded
    assert "6 cells" in result.stderr
    verbatim = run(*arguments, "--verbatim", input=typed.getvalue())
    assert [row["note"] for row in records(verbatim.stdout)] == RUN + LEFT


def test_unseen_values_are_counted_by_column_or_refused(model):
    treecomp.train({"c": ["r", "g"], "y": ["a", "b"]}).save("m.json")
    typed = "c\n" + "r\nblue\n" * 900
    assert (
        '"c": 900 rows, such as "blue" (line 3)'
        in run("predict", "m.json", "-", input=typed).stderr
    )
    refused = run("predict", "m.json", "-", "--unknown", "error", input=typed)
    assert (refused.exit_code, refused.stdout) == (2, "")
    assert "line 3" in refused.stderr


def test_each_line_of_a_lone_column_is_a_row(model):
    treecomp.train({"x": [1, 2, None], "y": ["a", "b", "b"]}).save("m.json")
    assert run("predict", "m.json", "-", input='x\n1\n""\n\n \n1\n').stdout.split()[1:] == list(
        "abbba"
    )


def test_a_header_alone_gives_a_header(model):
    header = PENGUINS.read_text().partition("\n")[0]
    assert run("predict", "m.json", "-", input=header).stdout == "prediction\n"


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_failure_halfway_leaves_the_earlier_output(model, tmp_path, name):
    (tmp_path / name).write_text("earlier")
    result = run("predict", "m.json", "-", "-o", name, input=PENGUINS.read_text() + "one,short\n")
    assert (result.exit_code, "line 346" in result.stderr) == (2, True)
    assert (tmp_path / name).read_text() == "earlier"
    assert sorted(os.listdir()) == ["m.json", name]


def test_an_input_is_never_the_output(model, tmp_path):
    (tmp_path / "in.csv").write_bytes(PENGUINS.read_bytes())
    assert "also an input" in run("predict", "m.json", "in.csv", "-o", "./in.csv").stderr
    with open("in.csv") as piped:
        done = subprocess.run([*COMMAND, "-", "-o", "in.csv"], stdin=piped, capture_output=True)
    assert b"also an input" in done.stderr
    assert (tmp_path / "in.csv").read_bytes() == PENGUINS.read_bytes()


@posix
def test_a_full_disk_leaves_the_earlier_output(model, tmp_path):
    import resource

    model.predict(PENGUINS)  # so that the limit meets the output, and no kernel being cached
    (tmp_path / "out.csv").write_text("earlier")
    result = subprocess.run(
        [*COMMAND, PENGUINS, "--keep", "all", "-o", "out.csv"], capture_output=True, text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
    )  # fmt: skip
    assert (result.returncode, "cannot write out.csv" in result.stderr) == (2, True)
    assert (tmp_path / "out.csv").read_text() == "earlier"


@posix
def test_a_kill_leaves_the_earlier_output(model, tmp_path):
    (tmp_path / "out.csv").write_text("earlier")
    with subprocess.Popen([*COMMAND, "-", "-o", "out.csv"], stdin=subprocess.PIPE) as process:
        while len(os.listdir()) < 3 and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 128 + signal.SIGTERM
    assert sorted(os.listdir()) == ["m.json", "out.csv"]
    assert (tmp_path / "out.csv").read_text() == "earlier"


@posix
def test_a_closed_pipe_in_an_ascii_locale_is_no_error(model, tmp_path):
    treecomp.train({"x": [1, 2], "y": ["是", "否"]}).save("m.json")
    (tmp_path / "in.csv").write_text("x\n" + "1\n" * 200_000)
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "in.csv"], env=ascii_only, **pipes) as process:
        assert process.stdout.read(15).decode() == "prediction\n是\n"
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
    assert process.returncode == 0


def test_rows_of_bare_separators_are_skipped_and_counted(tmp_path):
    treecomp.train(EXAMPLES / "fish.csv").save(tmp_path / "fish.json")
    rows = "no surfacing,flippers\n1,1\n,\n1,\n"
    result = run("predict", tmp_path / "fish.json", "-", input=rows)
    assert len(result.stdout.splitlines()) == 3
    assert "Skipped 1 row in which every cell is empty" in result.stderr
