import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.support import calibrated_model, random_model, random_records
from treecomp.core.rules import merge_answers, rules_of
from treecomp.core.validate import check_forest
from treecomp.tree import LEAF, Forest


def merged_pair(seed, regress):
    forest = random_model(seed, regress=regress).forest
    merged = merge_answers(forest.tree)
    return forest, merged, Forest(forest.features, "y", forest.classes, (merged.tree,))


@given(st.integers(), st.booleans())
def test_merging_keeps_every_answer_and_all_the_rows(seed, regress):
    forest, merged, smaller = merged_pair(seed, regress)
    check_forest(smaller)
    assert merged.tree.rows[merged.tree.feature == LEAF].sum() == forest.tree.rows[0]
    for record in random_records(seed, 40):
        cells = forest.read(record)
        assert smaller.answer(cells)[0] == forest.answer(cells)[0]
        leaf = forest.tree.path(forest.features, cells)[-1]
        assert merged.node_of[leaf] == merged.tree.path(forest.features, cells)[-1]


@given(st.integers())
def test_no_two_sibling_leaves_answer_alike_and_rules_count_from_one(seed):
    _, merged, _ = merged_pair(seed, regress=False)
    leaves = np.flatnonzero(merged.tree.feature == LEAF)
    answers = {(merged.tree.parent[leaf], merged.tree.label[leaf]) for leaf in leaves}
    assert len(answers) == len(leaves)
    assert sorted(merged.rule[leaves]) == list(range(1, len(leaves) + 1))


@given(st.integers(), st.booleans())
def test_rules_by_probability_keep_every_probability(seed, calibrated):
    forest = (calibrated_model if calibrated else random_model)(seed).forest
    smaller = Forest(forest.features, "y", forest.classes, (rules_of(forest, "probability").tree,))
    check_forest(smaller)
    for cells in map(forest.read, random_records(seed, 40)):
        assert smaller.answer(cells) == forest.answer(cells)


def test_rules_go_by_probability_unasked_where_the_label_never_changes():
    model = next(m for m in map(calibrated_model, range(99)) if len(m.classes) == 2 < m.n_leaves)
    never = model.with_threshold(1).forest
    assert rules_of(never).by == "probability"
    assert rules_of(never).tree.n_leaves > rules_of(never, "label").tree.n_leaves == 1
