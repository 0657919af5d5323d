"""Other libraries' models as forests.

A `from_*` module reads a library's two-way trees into a `Source`, and `libraries` lists them.
`pipelines` says how each of its columns is made from a raw one, `folding` restates each split on
that raw column, and `tidying` drops dead branches and joins chains of category tests.
"""
