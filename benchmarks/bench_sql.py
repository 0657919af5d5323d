"""What reading cells as the model does costs in SQL, against the same rules on the bare columns."""

import sqlite3

import duckdb

import treecomp
from benchmarks.harness import compare, public_frame, wanted

ROWS = {"sqlite": 100_000, "duckdb": 1_000_000}


def database(dialect, frame):
    if dialect == "sqlite":
        connection = sqlite3.connect(":memory:", cached_statements=0)  # planning counts too
        frame.to_sql("data", connection, index=False)
    else:
        connection = duckdb.connect(config={"threads": 1})
        connection.from_df(frame).to_table("data")
    return connection


def run():
    for name in ("letter", "adult", "mushroom"):
        frame, spec = public_frame(name)
        # With names that need no change and no missing cell, the rules can run on the table itself.
        frame = frame.dropna().rename(columns=lambda column: column.replace("-", "_"))
        model = treecomp.train(frame, spec["target"].replace("-", "_"), max_leaves=60)
        for dialect, n_rows in ROWS.items():
            if wanted(case := f"{name}, {dialect}, {n_rows:,} rows"):
                connection = database(dialect, frame.sample(n_rows, replace=True, random_state=0))
                whole = model.emit("sql", dialect=dialect)
                bare = whole.rpartition("\nFROM (")[0] + "\nFROM data"

                def counting(sql, connection=connection):
                    counts = f"SELECT COUNT(prediction), MAX(prediction) FROM (\n{sql}\n) AS scored"
                    return lambda: connection.execute(counts).fetchall()

                compare(case, counting(whole), {"the bare rules": counting(bare)})
