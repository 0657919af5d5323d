"""Why one record gets its answer: the path through a tree, or what adds up in a forest."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Unpack

from treecomp.inspection.explanations.of_tree import explain_path
from treecomp.inspection.explanations.result import Explanation
from treecomp.inspection.inspect_options import ExplainOptions
from treecomp.support.options import checked
from treecomp.tree import Forest

if TYPE_CHECKING:
    from treecomp.scoring.predictor import Predictor


def explain(
    forest: Forest,
    record: Mapping[str, Any],
    predictor: "Callable[[], Predictor]",
    **options: Unpack[ExplainOptions],
) -> Explanation:
    """A lone tree needs no kernel, so the predictor is asked for only if this is a forest."""
    by = checked(options, ExplainOptions).get("by")
    if not forest.combine:
        return explain_path(forest, record, by)
    from treecomp.inspection.explanations.of_forest import explain_sum

    return explain_sum(predictor(), record, by)
