"""The public model. Each method delegates, and imports its subsystem only when it is called."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from treecomp.core import model_file
from treecomp.features import Category
from treecomp.support.errors import TreecompError
from treecomp.support.files import StrPath, read_text, write_files
from treecomp.support.foreign_files import foreign_kind
from treecomp.tree import Forest, Record, Unknown

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from treecomp.evaluation.assess import Evaluation
    from treecomp.evaluation.evaluate_options import EvaluateOptions
    from treecomp.inspection.differences.result import Difference
    from treecomp.inspection.explanations.result import Explanation
    from treecomp.inspection.inspect_options import (
        DiffOptions,
        ExplainOptions,
        PlotOptions,
        RuleOptions,
        ShowOptions,
    )
    from treecomp.inspection.rule_list import Rules
    from treecomp.scoring.one_record import RecordScorer
    from treecomp.scoring.predictor import Contributions, PredictOptions, Predictor


class Model:
    """A trained or imported model. `treecomp.train`, `load`, `convert` and `from_dict` make one."""

    def __init__(self, forest: Forest, summary: str = "") -> None:
        self.forest = forest
        self.summary = summary  # what training read and chose; it is not saved

    @property
    def classes(self) -> list[Category]:
        """The labels, in the order of `predict_proba`'s columns. Empty for regression."""
        return list(self.forest.classes or ())

    @property
    def features(self) -> list[str]:
        """The input columns, in the order that an array must have them."""
        return [feature.name for feature in self.forest.features]

    @property
    def n_leaves(self) -> int:
        return sum(tree.n_leaves for tree in self.forest.trees)

    @cached_property
    def predictor(self) -> Predictor:
        """The batch predictor, built on first use."""
        from treecomp.scoring.predictor import Predictor

        return Predictor(self.forest)

    def predict(
        self, data: Any, threads: int | None = None, **options: Unpack[PredictOptions]
    ) -> NDArray[Any]:
        """Each row's label or number, for an array, a frame, a path, or a list of rows."""
        return self.predictor.predict(data, threads, **options)

    def predict_proba(
        self, data: Any, threads: int | None = None, **options: Unpack[PredictOptions]
    ) -> NDArray[Any]:
        """Each row's probabilities, in the order of `classes`."""
        return self.predictor.predict_proba(data, threads, **options)

    def predict_one(self, record: Record, unknown: Unknown = "fallback") -> Category:
        """One record's label or number. It is a mapping, or a row with every column."""
        return self._records.predict(record, unknown)

    def predict_proba_one(
        self, record: Record, unknown: Unknown = "fallback"
    ) -> dict[Category, float]:
        """One record's probability of each class."""
        return self._records.probabilities(record, unknown)

    @cached_property
    def _records(self) -> RecordScorer:
        from treecomp.scoring.one_record import RecordScorer

        return RecordScorer(self.forest)

    def contributions(
        self, data: Any, threads: int | None = None, **options: Unpack[PredictOptions]
    ) -> Contributions:
        """Each column's exact Shapley value for each row."""
        return self.predictor.explain(data, threads, **options)

    def with_threshold(self, threshold: float) -> Model:
        """A model of two classes, in which the second wins above this probability."""
        from treecomp.core.threshold import with_threshold

        return Model(with_threshold(self.forest, threshold))

    def emit(self, language: str = "python", **options: Any) -> str:
        """Source text in a language, such as "python", "sql" or "c" (as one header)."""
        from treecomp.codegen import emit

        return emit(self.forest, language, **options)

    def write(self, path: StrPath, **options: Any) -> list[Path]:
        """Writes code, a model file, a picture or a report, as the suffix says. Gives the paths."""
        from treecomp.api.outputs import render_outputs

        contents = render_outputs(self.forest, [Path(path)], **options)
        write_files(contents)
        return list(contents)

    def save(self, path: StrPath) -> None:
        """Writes the model file, which `treecomp.load` reads."""
        write_files({Path(path): model_file.dumps(self.forest)})

    def to_dict(self) -> Any:
        """The textbook form: {column: {value: subtree or label}}."""
        from treecomp.core.textbook import to_nested

        return to_nested(self.forest)

    def tree(self, index: int) -> Model:
        """One tree of a forest as a model of its own, to inspect."""
        from treecomp.inspection.members import member

        return Model(member(self.forest, index))

    def show(self, **options: Unpack[ShowOptions]) -> str:
        """The tree as indented text, with its counts; or a forest's summary and trees."""
        from treecomp.inspection.outline import outline

        return outline(self.forest, **options)

    def rules(self, data: Any = None, **options: Unpack[RuleOptions]) -> Rules:
        """One rule for each answer of the generated code, under the same number; or each leaf."""
        from treecomp.inspection.rule_list import list_rules

        return list_rules(self.forest, data, **options)

    def explain(self, record: Record, **options: Unpack[ExplainOptions]) -> Explanation:
        """Why a record gets its answer, and the fewest changes that would alter it."""
        from treecomp.inspection.explanations import explain

        return explain(self.forest, self.forest.named(record), lambda: self.predictor, **options)

    def diff(self, other: Model, data: Any = None, **options: Unpack[DiffOptions]) -> Difference:
        """Where this model and a newer one differ, in their answers or their probabilities."""
        from treecomp.inspection.differences import diff

        if not isinstance(other, Model):
            raise TreecompError(f"diff needs a model, such as treecomp.load gives, not {other!r}")
        return diff(self.forest, other.forest, data, **options)

    def evaluate(
        self, data: Any, target: Any = None, **options: Unpack[EvaluateOptions]
    ) -> Evaluation:
        """How well the model does on labelled rows."""
        from treecomp.evaluation.assess import evaluate

        return evaluate(self.forest, data, target, **options)

    def importances(self) -> dict[str, float]:
        """Each column's share of what the splits gain, largest first."""
        from treecomp.inspection.importances import importances

        return importances(self.forest)

    def plot(
        self, data: Any, x: str | None = None, y: str | None = None, **options: Unpack[PlotOptions]
    ) -> Any:
        """A Matplotlib figure: two numeric columns of `data` over the model's decision regions."""
        from treecomp.pictures.plots import plot

        return plot(self.forest, data, x, y, **options)

    def __str__(self) -> str:
        return self.show()

    def __repr__(self) -> str:
        trees = f"{len(self.forest.trees):,} trees, " if self.forest.combine else ""
        return f'<treecomp.Model of "{self.forest.target}": {trees}{self.n_leaves:,} leaves>'

    def _repr_svg_(self) -> str:
        from treecomp.pictures.drawing import notebook_svg

        return notebook_svg(self.forest)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.forest, self.summary)  # the predictor is cheaper to build than to send


def load(path: StrPath) -> Model:
    """Reads a model file. A damaged or newer one is refused."""
    try:
        return Model(model_file.loads(read_text(path), path))
    except TreecompError:
        if kind := foreign_kind(path):
            raise TreecompError(f"{path} is {kind[0]}; {kind[1]}") from None
        raise


def from_dict(nested: Any, target: str = "class") -> Model:
    """A model from the textbook form. Each leaf counts as one row."""
    from treecomp.core.textbook import from_nested

    return Model(from_nested(nested, target))
