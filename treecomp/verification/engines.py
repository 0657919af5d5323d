"""Runs a query over a table called "data" in a real engine, and never in anyone's own server."""

import importlib.util
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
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

Result = tuple[list[str], Sequence[Sequence[Any]]]  # the columns' names, and the rows in order
Engine = Callable[[pa.Table, str], Result]

_CLUSTER_FLAGS = ("--encoding=UTF8", "--no-locale", "--no-sync")
_SERVER_FLAGS = ("--listen_addresses=", "--jit=off", "--fsync=off", "--logging_collector=off")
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
    """A server of our own, which listens only on a socket in a private folder."""
    tools = _postgres_folder()
    # The PG variables could send a client to another server.
    settings: dict[str, Any] = {"env": {k: v for k, v in os.environ.items() if k[:2] != "PG"}}
    if os.geteuid() == 0:  # it will not run as root
        shutil.chown(folder, "nobody")
        settings |= {"user": "nobody", "group": 65534, "extra_groups": []}

    def tool(name: str, *arguments: str) -> str:
        return call([str(tools / name), *arguments], folder, **settings)

    def query(table: pa.Table, sql: str) -> Result:
        table = table.append_column("row in treecomp's order", pa.array(range(len(table))))
        names = _quoted_names(table)
        types = (_POSTGRES_TYPES.get(str(kind), "text") for kind in table.schema.types)
        columns = ", ".join(map(" ".join, zip(names, types, strict=True)))
        pyarrow.csv.write_csv(table, folder / "data.csv")
        script = (
            "SET client_encoding = 'UTF8';\n"
            f"CREATE TEMPORARY TABLE loaded ({columns});\n"
            "\\copy loaded FROM 'data.csv' CSV HEADER\n"
            # A table keeps no order: a short row may fill the gap in an earlier page.
            f"CREATE TEMPORARY VIEW data AS SELECT * FROM loaded ORDER BY {names[-1]};\n"
            f"SELECT to_json(answers) FROM (\n{sql.rstrip().rstrip(';')}\n) AS answers;\n"
        )
        (folder / "query.sql").write_bytes(script.encode())
        for name in ("data.csv", "query.sql"):
            (folder / name).chmod(0o644)  # for the server's user; the folder keeps others out
        flags = ("-XqAt", "-v", "ON_ERROR_STOP=1", "-h", str(folder), "-U", "postgres")
        tool("psql", *flags, "-f", "query.sql", "-o", "answers.json")
        with open(folder / "answers.json", encoding="utf-8") as lines:
            rows = [json.loads(line) for line in lines]
        return list(rows[0] if rows else ()), [list(row.values()) for row in rows]

    try:
        tool("initdb", "cluster", "--username=postgres", "--auth=trust", *_CLUSTER_FLAGS)
    except BrokenFileError as error:
        raise TreecompError(f"cannot set up PostgreSQL: {error}") from None
    # A child of ours, where pg_ctl would make a daemon that outlives a kill of the process group.
    command = [str(tools / "postgres"), "-D", "cluster", "-k", str(folder), *_SERVER_FLAGS]
    with (
        open(folder / "log", "wb") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, **settings) as server,
    ):
        try:
            while "ready to accept connections" not in (said := (folder / "log").read_text()):
                if server.poll() is not None:
                    raise TreecompError(f"cannot start PostgreSQL: {shortened(said)}")
                time.sleep(0.02)
            yield query
        finally:
            server.send_signal(signal.SIGQUIT)  # stops at once


def _postgres_folder() -> Path:
    if found := shutil.which("initdb"):
        return Path(found).resolve().parent
    for found_in_debian in sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True):
        return found_in_debian.parent
    raise TreecompError("verifying this query needs PostgreSQL's initdb, which is not on PATH")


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
