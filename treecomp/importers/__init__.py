"""Other libraries' models as forests. `assembly` joins the parts, in this order:

- a `from_*` module, listed in `libraries`, reads a library's two-way trees into a `Source`;
- `learning` finds the way from the raw columns to the trees, from `pipelines` and the user's rows;
- `folding` restates each split on its raw column, by `asking` the fitted steps;
- `unfolding` and `tidying` make plain trees with no dead branch, and `wrappers` adds what follows.

`self_check` then runs the source beside the result.
"""
