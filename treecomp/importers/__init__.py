"""Other libraries' models as forests. `assembly` joins the stages:

1. Read. A `from_*` module, which `libraries` picks, gives a `Source` of two-way splits.
2. Trace. `front` finds the way from the raw columns to the trees, through the `pipeline_steps`.
   The `user_rows` and the `widths` tell what the model does not record.
3. Fold. `folding` restates each split on its raw column, by asking the fitted steps.
4. Finish. `finished_trees` have no dead branch, and `wrappers` adds what follows the trees.
5. `check` runs the source beside the result.
"""
