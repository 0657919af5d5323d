"""The same tree in each peer, ready to score on a given number of threads."""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier


def fitted_tree(x, y, n_leaves):
    return DecisionTreeClassifier(max_leaf_nodes=n_leaves, random_state=0).fit(x, y)


def fitted_pipeline(frame, labels, categorical, n_leaves):
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, dtype=np.float32)
    columns = make_column_transformer((encoder, categorical), remainder="passthrough")
    tree = DecisionTreeClassifier(max_leaf_nodes=n_leaves, random_state=0)
    return make_pipeline(columns, tree).fit(frame, labels)


def _session(fitted, inputs, threads):
    import onnxruntime
    from skl2onnx import convert_sklearn

    last = fitted[-1] if hasattr(fitted, "steps") else fitted
    graph = convert_sklearn(fitted, initial_types=inputs, options={id(last): {"zipmap": False}})
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(graph.SerializeToString(), options)


def onnx_on_arrays(tree):
    from skl2onnx.common.data_types import FloatTensorType

    session = _session(tree, [("x", FloatTensorType([None, tree.n_features_in_]))], 1)
    return lambda x: session.run(["label"], {"x": x})[0]


def onnx_on_frames(pipeline, categorical, threads):
    from skl2onnx.common.data_types import FloatTensorType, StringTensorType

    names = list(pipeline.feature_names_in_)
    kinds = [StringTensorType if name in categorical else FloatTensorType for name in names]
    inputs = [(name, kind([None, 1])) for name, kind in zip(names, kinds, strict=True)]
    session = _session(pipeline, inputs, threads)
    keys = [each.name for each in session.get_inputs()]

    def predict(frame):
        feed = {
            key: np.asarray(frame[name], object if name in categorical else np.float32)[:, None]
            for key, name in zip(keys, names, strict=True)
        }
        return session.run(["label"], feed)[0]

    return predict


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
    """A YDF model that holds a treecomp model's tree of two-way splits."""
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
        low, high = tree.children(node)
        if feature.is_categorical:
            low, high = (low, high) if tree.otherwise[node] == 0 else (high, low)
            words = [
                feature.categories[c] for c in tree.members_of(high) if c < feature.missing_code
            ]
            mask = [column.categorical.items[word].index for word in words]
            test = ydf.tree.CategoricalIsInCondition(False, 0.0, at, mask)
        else:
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
