"""Runs a query over a table called "data" in a real engine, and never in anyone's own server."""

import importlib.util
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from treecomp.codegen.dialects import DIALECTS, LINE_BREAK
from treecomp.support.errors import TreecompError, import_extra
from treecomp.verification.job import BrokenFileError, call, shortened

Result = tuple[list[str], Sequence[Sequence[Any]]]  # the columns' names, and the rows
Engine = Callable[[pa.Table, str], Result]

_CLUSTER_FLAGS = ("--encoding=UTF8", "--no-locale", "--no-sync", "--username=postgres")
_SINGLE_USER = (
    *("--single", "-D", "cluster", "--exit_on_error=on", "--jit=off", "--fsync=off"),
    *("--shared_buffers=2MB", "--max_connections=5"),  # which start sooner
    *("--log_line_prefix=", "--log_error_verbosity=terse", "--log_min_error_statement=panic"),
    *("--log_checkpoints=off", "postgres"),
)
_POSTGRES_TYPES = {"double": "float8", "float": "float4", "int64": "int8", "bool": "boolean"}


class Engines(ExitStack):
    """Starts each engine when it is first needed, and stops them all on exit."""

    def __init__(self) -> None:
        super().__init__()
        self._started: dict[str, Engine] = {"sqlite": _sqlite, "duckdb": _duckdb}

    def query(self, dialect: str, table: pa.Table, sql: str) -> Result:
        if dialect not in self._started:
            folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="treecomp-")))
            start = _postgres if dialect == "postgres" else _spark
            self._started[dialect] = self.enter_context(start(folder))
        return self._started[dialect](table, sql)


def _quoted_names(table: pa.Table) -> list[str]:
    return [DIALECTS["sqlite"].name(name).replace(LINE_BREAK, "\n") for name in table.column_names]


def _executed(database: Any, sql: str, fault: type[Exception]) -> Result:
    try:
        cursor = database.execute(sql)
        return [column[0] for column in cursor.description or ()], cursor.fetchall()
    except fault as error:
        raise BrokenFileError(shortened(str(error))) from None


def _sqlite(table: pa.Table, sql: str) -> Result:
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE data ({', '.join(_quoted_names(table))})")
        insert = f"INSERT INTO data VALUES ({', '.join('?' * table.num_columns)})"
        for batch in table.to_batches(10_000):
            database.executemany(insert, zip(*batch.to_pydict().values(), strict=True))
        return _executed(database, sql, sqlite3.Error)


def _duckdb(table: pa.Table, sql: str) -> Result:
    duckdb = import_extra("duckdb", "components")
    with duckdb.connect() as database:
        return _executed(database.register("data", table), sql, duckdb.Error)


@contextmanager
def _postgres(folder: Path) -> Iterator[Engine]:
    """A cluster of our own. It runs in single-user mode, which listens nowhere."""
    if not (tools := postgres_folder()):
        raise TreecompError("verifying this query needs PostgreSQL's initdb, which is not on PATH")
    user: dict[str, Any] = {}
    if os.geteuid() == 0:  # it will not run as root
        shutil.chown(folder, "nobody")
        user = {"user": "nobody", "group": 65534, "extra_groups": []}

    def query(table: pa.Table, sql: str) -> Result:
        types = (_POSTGRES_TYPES.get(str(kind), "text") for kind in table.schema.types)
        columns = ", ".join(map(" ".join, zip(_quoted_names(table), types, strict=True)))
        data, script, answers = (folder / name for name in ("data.csv", "query.sql", "answers"))
        pyarrow.csv.write_csv(table, data)
        at = {path: DIALECTS["postgres"].string(str(path)) for path in (data, script, answers)}
        script.write_text(
            f"CREATE TEMPORARY TABLE data ({columns}); COPY data FROM {at[data]} CSV HEADER;\n"
            f"COPY (SELECT to_json(x) FROM (\n{sql.rstrip().rstrip(';')}\n) x) TO {at[answers]}",
            encoding="utf-8",
        )
        for path in (data, script):
            path.chmod(0o644)  # for the cluster's user; the folder keeps others out
        # This mode ends a statement with its line, so the script is read from within one.
        run = f"DO $run$ BEGIN EXECUTE pg_read_file({at[script]}); END $run$"
        call([str(tools / "postgres"), *_SINGLE_USER], folder, run.encode(), **user)
        lines = answers.read_bytes().replace(b"\\\\", b"\\")  # COPY doubles each backslash
        rows = [json.loads(line) for line in lines.splitlines()]
        return list(rows[0] if rows else ()), [list(row.values()) for row in rows]

    try:
        call([str(tools / "initdb"), "cluster", *_CLUSTER_FLAGS], folder, **user)
    except BrokenFileError as error:
        raise TreecompError(f"cannot set up PostgreSQL: {error}") from None
    yield query


def postgres_folder() -> Path | None:
    in_debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = shutil.which("initdb") or (in_debian and in_debian[-1])
    return Path(found).resolve().parent if found else None


@contextmanager
def _spark(folder: Path) -> Iterator[Engine]:
    """A local session in a process of its own, apart from any that the caller has."""
    if not importlib.util.find_spec("pyspark"):
        import_extra("pyspark", "spark")
    own = {k: v for k, v in os.environ.items() if not k.startswith(("SPARK_", "PYSPARK_"))}
    with (
        open(folder / "log", "wb") as log,
        subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("spark_worker.py"))],
            cwd=folder,
            env=own | {"SPARK_LOCAL_IP": "127.0.0.1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
        ) as worker,
    ):

        def reply() -> Any:
            assert worker.stdout
            if line := worker.stdout.readline():
                return json.loads(line)
            printed = shortened((folder / "log").read_text(errors="replace"))
            raise TreecompError(f"Spark stopped; it needs Java 17 or later:\n{printed}")

        def query(table: pa.Table, sql: str) -> Result:
            assert worker.stdin
            pyarrow.parquet.write_table(table, folder / "data.parquet")
            worker.stdin.write(f"{json.dumps(sql)}\n".encode())
            worker.stdin.flush()
            result = reply()
            if "error" in result:
                raise BrokenFileError(shortened(result["error"]))
            return result["names"], result["rows"]

        reply()  # says that it is ready
        yield query
