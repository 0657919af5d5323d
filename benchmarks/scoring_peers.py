"""The same tree in each peer, ready to score on a given number of threads."""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier

ML = "ai.onnx.ml"


def fitted_tree(x, y, n_leaves):
    return DecisionTreeClassifier(max_leaf_nodes=n_leaves, random_state=0).fit(x, y)


def fitted_pipeline(frame, labels, categorical, n_leaves):
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, dtype=np.float32)
    columns = make_column_transformer((encoder, categorical), remainder="passthrough")
    tree = DecisionTreeClassifier(max_leaf_nodes=n_leaves, random_state=0)
    return make_pipeline(columns, tree).fit(frame, labels)


def _onnx_session(tree, inputs, steps, threads):
    """Built directly, since skl2onnx does not import with scikit-learn 1.10."""
    import onnxruntime
    from onnx import TensorProto, helper

    nodes = tree.tree_
    is_leaf = nodes.children_left < 0
    leaves = np.flatnonzero(is_leaf)
    cuts = nodes.threshold.astype(np.float32)
    lists = {
        "nodes_treeids": np.zeros(nodes.node_count, int),
        "nodes_nodeids": np.arange(nodes.node_count),
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_featureids": nodes.feature * ~is_leaf,
        "nodes_values": np.where(cuts > nodes.threshold, np.nextafter(cuts, -np.inf), cuts),
        "nodes_truenodeids": nodes.children_left * ~is_leaf,
        "nodes_falsenodeids": nodes.children_right * ~is_leaf,
        "nodes_missing_value_tracks_true": nodes.missing_go_to_left,
        "target_treeids": 0 * leaves,
        "target_nodeids": leaves,
        "target_ids": 0 * leaves,
        # Each leaf holds its class's index, which is less work than a score for each class.
        "target_weights": nodes.value[leaves, 0].argmax(1).astype(float),
    }
    settings = {name: values.tolist() for name, values in lists.items()}
    walk = helper.make_node(
        "TreeEnsembleRegressor", ["x"], ["y"], domain=ML, n_targets=1, **settings
    )
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, [None, 1])
    graph = helper.make_graph([*steps, walk], "tree", inputs, [output])
    versions = [helper.make_opsetid("", 17), helper.make_opsetid(ML, 3)]
    model = helper.make_model(graph, opset_imports=versions, ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda feed: tree.classes_.take(session.run(None, feed)[0].ravel().astype(np.intp))


def onnx_on_arrays(tree):
    from onnx import TensorProto, helper

    cells = helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, tree.n_features_in_])
    predict = _onnx_session(tree, [cells], [], 1)
    return lambda x: predict({"x": x.astype(np.float32, copy=False)})


def onnx_on_frames(pipeline, categorical, threads):
    from onnx import TensorProto, helper

    known = dict(zip(categorical, pipeline[0].transformers_[0][1].categories_, strict=True))
    names = [*categorical, *(name for name in pipeline.feature_names_in_ if name not in known)]
    inputs = [
        helper.make_tensor_value_info(
            f"in {name}", TensorProto.STRING if name in known else TensorProto.FLOAT, [None, 1]
        )
        for name in names
    ]
    steps = [
        helper.make_node(
            "LabelEncoder", [f"in {name}"], [f"code {name}"], domain=ML, default_float=-1.0,
            keys_strings=list(words), values_floats=list(map(float, range(len(words)))),
        )
        for name, words in known.items()
    ]  # fmt: skip
    columns = [f"{'code' if name in known else 'in'} {name}" for name in names]
    steps.append(helper.make_node("Concat", columns, ["x"], axis=1))
    predict = _onnx_session(pipeline[-1], inputs, steps, threads)
    kinds = {name: object if name in known else np.float32 for name in names}
    return lambda frame: predict(
        {f"in {name}": np.asarray(frame[name], kind)[:, None] for name, kind in kinds.items()}
    )


def tl2cgen_on_arrays(tree, x):
    """Its own matrix is made beforehand, which is its best form of input."""
    import tl2cgen
    import treelite
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(1)
    forest.estimators_, forest.classes_, forest.n_classes_ = [tree], tree.classes_, tree.n_classes_
    forest.n_features_in_, forest.n_outputs_ = tree.n_features_in_, 1
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "tree.so")
        tl2cgen.export_lib(treelite.sklearn.import_model(forest), "gcc", library)
        predictor = tl2cgen.Predictor(library, nthread=1)
    matrix = tl2cgen.DMatrix(x)
    return lambda: predictor.predict(matrix)


def as_ydf(model, frame):
    """A YDF model that holds a treecomp model's tree, for rows with no missing cell."""
    import ydf

    forest, tree = model.forest, model.forest.tree
    sample = frame.assign(label=np.resize(model.classes, len(frame)))
    used = [forest.features[index].name for index in forest.used]
    peer = ydf.CartLearner(
        "label", features=used, max_depth=2, min_vocab_frequency=1, max_vocab_count=-1
    ).train(sample, verbose=0)
    columns = {column.name: (at, column) for at, column in enumerate(peer.data_spec().columns)}
    classes = [str(each) for each in model.classes]
    nodes = [None] * tree.n_nodes
    for node in reversed(range(tree.n_nodes)):
        if not tree.children(node):
            shares = [float(each == classes[tree.label[node]]) for each in peer.label_classes()]
            nodes[node] = ydf.tree.Leaf(ydf.tree.ProbabilityValue(1.0, shares))
            continue
        feature = forest.features[tree.feature[node]]
        at, column = columns[feature.name]
        if feature.is_categorical:
            rest = nodes[tree.otherwise_child(node)]
            for child in set(tree.children(node)) - {tree.otherwise_child(node)}:
                codes = set(tree.members_of(child)) - {feature.missing_code}
                mask = [column.categorical.items[feature.categories[code]].index for code in codes]
                test = ydf.tree.CategoricalIsInCondition(False, 0.0, at, sorted(mask))
                rest = ydf.tree.NonLeaf(None, test, nodes[child], rest) if mask else rest
            nodes[node] = rest
        else:
            low, high = tree.children(node)
            least = np.float32(tree.cut[node])
            least = least if float(least) > tree.cut[node] else np.nextafter(least, np.inf)
            test = ydf.tree.NumericalHigherThanCondition(False, 0.0, at, float(least))
            nodes[node] = ydf.tree.NonLeaf(None, test, nodes[high], nodes[low])
    peer.set_tree(0, ydf.tree.Tree(nodes[0]))
    order = [classes.index(each) for each in peer.label_classes()]
    return peer, np.array(model.classes, object)[order]


def same_labels(ours, theirs):
    """Peers that give scores are spared the time of turning them into labels."""
    if isinstance(theirs, tuple):
        scores, classes = theirs
        scores = scores.reshape(len(ours), -1)
        theirs = classes[scores.argmax(1) if scores.shape[1] > 1 else (scores[:, 0] > 0.5) * 1]
    return np.array_equal(ours, theirs)
