"""The tools that compile or run a forest, each given its best form of input."""

import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

# gcc needs minutes for more, and tl2cgen's code for such forests is no faster than the others'.
MAX_COMPILED_NODES = 100_000


def build_tl2cgen(model, path):
    """Leaves a forest too large to compile without a library."""
    import tl2cgen
    import treelite

    if hasattr(model, "booster_"):
        forest = treelite.frontend.from_lightgbm(model.booster_)
    elif hasattr(model, "get_booster"):
        forest = treelite.frontend.from_xgboost(model.get_booster())
    elif sum(tree.tree_.node_count for tree in model.estimators_) > MAX_COMPILED_NODES:
        return
    else:
        forest = treelite.sklearn.import_model(model)
    tl2cgen.export_lib(forest, "gcc", path, {"parallel_comp": 8})


def tl2cgen_call(path, rows, threads):
    import tl2cgen

    predictor = tl2cgen.Predictor(path, nthread=threads)
    matrix = tl2cgen.DMatrix(rows.astype(predictor.threshold_type))
    return lambda: predictor.predict(matrix)


def onnx_model(model):
    import onnxmltools
    from onnxmltools.convert.common.data_types import FloatTensorType

    inputs = [("x", FloatTensorType([None, model.n_features_in_]))]
    if hasattr(model, "booster_"):
        converted = onnxmltools.convert_lightgbm(model, initial_types=inputs, zipmap=False)
    elif hasattr(model, "get_booster"):
        converted = onnxmltools.convert_xgboost(model, initial_types=inputs)
    else:
        converted = _onnx_forest(model)
    return converted.SerializeToString()


def _onnx_forest(model):
    """A random forest as one operator. skl2onnx does not import with scikit-learn 1.10."""
    from onnx import TensorProto, helper

    lists = defaultdict(list)
    for index, member in enumerate(model.estimators_):
        tree = member.tree_
        is_leaf = tree.children_left < 0
        leaf, output = np.nonzero(tree.value[:, 0] * is_leaf[:, None])
        for name, values in {
            "nodes_treeids": np.full(tree.node_count, index),
            "nodes_nodeids": np.arange(tree.node_count),
            "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
            "nodes_featureids": tree.feature * ~is_leaf,
            "nodes_values": tree.threshold,
            "nodes_truenodeids": tree.children_left * ~is_leaf,
            "nodes_falsenodeids": tree.children_right * ~is_leaf,
            "target_treeids": np.full(len(leaf), index),
            "target_nodeids": leaf,
            "target_ids": output,
            "target_weights": tree.value[leaf, 0, output] / len(model.estimators_),
        }.items():
            lists[name] += values.tolist()
    domain = "ai.onnx.ml"
    node = helper.make_node(
        "TreeEnsembleRegressor", ["x"], ["y"], domain=domain, n_targets=model.n_classes_, **lists
    )
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, None]) for name in "xy")
    graph, versions = (
        helper.make_graph([node], "forest", [x], [y]),
        [helper.make_opsetid(domain, 3)],
    )
    return helper.make_model(graph, opset_imports=versions, ir_version=8)


def onnx_session(path, threads):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(path, options)


def onnx_call(path, rows, threads):
    session = onnx_session(path, threads)
    return lambda: session.run(None, {session.get_inputs()[0].name: rows})[-1]


class Lleaves:
    """lleaves in a process of its own, which scores the rows each time it is sent a byte.

    The process does the timing, so the pipe between the two does not count against it.
    """

    PYTHON = os.environ.get("TREECOMP_LLEAVES_PYTHON")

    def __init__(self, folder, rows, threads, one_by_one=False):
        self.folder, self.is_running = folder, bool(self.PYTHON) and (folder / "model.txt").exists()
        if self.is_running:
            np.save(folder / "rows.npy", rows)
            command = [self.PYTHON, __file__, folder, str(threads), "1" * one_by_one]
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
            )
            self.process.stdout.readline()
            self.result = np.load(folder / "result.npy")

    def __call__(self):
        self.process.stdin.write(b"\n")
        self.seconds = float(self.process.stdout.readline())
        return self.result

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.is_running:
            self.process.communicate()
            (self.folder / "rows.npy").unlink()


def serve_lleaves(folder, threads, one_by_one):
    import time

    import lleaves

    model = lleaves.Model(str(folder / "model.txt"))
    model.compile(cache=str(folder / "lleaves.o"))
    rows = np.load(folder / "rows.npy").astype(np.float64)
    np.save(folder / "result.npy", model.predict(rows, n_jobs=threads))
    batches = list(rows[:, None]) if one_by_one else [rows]
    print("ready", flush=True)
    for _ in sys.stdin:
        start = time.perf_counter()
        for batch in batches:
            model.predict(batch, n_jobs=threads)
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    serve_lleaves(Path(sys.argv[1]), int(sys.argv[2]), bool(sys.argv[3]))
