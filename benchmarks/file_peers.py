"""One scikit-learn tree, scored from a file and to a file by polars and by DuckDB.

Both are told the columns' types, and read only the columns that they need.
"""

import duckdb
import numpy as np
import polars as pl


class Peers:
    def __init__(self, pipeline, frame, threads):
        self.tree, encoder = pipeline[-1], pipeline[0].named_transformers_["ordinalencoder"]
        self.names = [name.partition("__")[2] for name in pipeline[0].get_feature_names_out()]
        self.words = dict(zip(self.names, getattr(encoder, "categories_", []), strict=False))
        self.used = {self.names[index] for index in self.tree.tree_.feature if index >= 0}
        self.schema = frame.schema
        self.results = ["prediction", *(f"proba_{each}" for each in self.tree.classes_)]
        self.database = duckdb.connect(config={"threads": threads})

    def polars(self, path, output=None):
        enums = {name: pl.Enum(words.tolist()) for name, words in self.words.items()}
        scan = {
            ".csv": lambda: pl.scan_csv(path, schema=dict(self.schema) | enums),
            ".jsonl": lambda: pl.scan_ndjson(path, schema=self.schema),
            ".parquet": lambda: pl.scan_parquet(path),
        }[path.suffix]()
        frame = (scan if output else scan.select(self.used)).collect()
        codes = {name: pl.col(name).cast(kind).to_physical() for name, kind in enums.items()}
        columns = (
            (codes.get(name, pl.col(name)) if name in self.used else pl.lit(0)).alias(name)
            for name in self.names
        )
        x = frame.select(each.cast(pl.Float32) for each in columns).to_numpy()
        if not output:
            return self.tree.predict(x, check_input=False)
        shares = self.tree.predict_proba(x, check_input=False)
        labels = pl.Series(self.tree.classes_.tolist()).gather(shares.argmax(1))
        frame = frame.hstack(list(map(pl.Series, self.results, [labels, *shares.T])))
        (frame.write_csv if output.suffix == ".csv" else frame.write_parquet)(output)
        return output

    def duckdb(self, path, output=None):
        kinds = {pl.String: "VARCHAR", pl.Int64: "BIGINT", pl.Float64: "DOUBLE"}
        columns = {name: kinds[kind.base_type()] for name, kind in self.schema.items()}
        source = {
            ".csv": f"read_csv('{path}', auto_detect=false, header=true, columns={columns})",
            ".jsonl": f"read_ndjson('{path}', columns={columns})",
            ".parquet": f"read_parquet('{path}')",
        }[path.suffix]
        shares = self.tree.tree_.value[:, 0]
        best = shares.argmax(1)
        if not output:
            query = self.database.sql(f"SELECT {self._case(0, best)} FROM {source}")
            return self.tree.classes_[query.to_arrow_table()[0].to_numpy()]
        by_node = [self.tree.classes_[best].tolist(), *shares.T.tolist()]
        added = (
            f'{each}[leaf] AS "{name}"' for name, each in zip(self.results, by_node, strict=True)
        )
        leaves = f"SELECT *, {self._case(0, np.arange(len(best)) + 1)} AS leaf FROM {source}"
        query = f"SELECT * EXCLUDE leaf, {', '.join(added)} FROM ({leaves})"
        self.database.sql(f"COPY ({query}) TO '{output}'")
        return output

    def _case(self, node, answers):
        nodes = self.tree.tree_
        if nodes.feature[node] < 0:
            return str(answers[node])
        name, cut = self.names[nodes.feature[node]], nodes.threshold[node]
        if name in self.words:
            test = f""""{name}" <= '{self.words[name][int(cut)]}'"""
        else:  # the tree rounds its input to float32
            low = (
                np.float32(cut)
                if np.float32(cut) <= cut
                else np.nextafter(np.float32(cut), -np.inf)
            )
            test = f'"{name}" < {(float(low) + float(np.nextafter(low, np.inf))) / 2:.17e}'
        children = nodes.children_left[node], nodes.children_right[node]
        below, above = (self._case(child, answers) for child in children)
        return f"CASE WHEN {test} THEN {below} ELSE {above} END"
