from treecomp.support.phrases import listing, percent, printable, rounded, table, word  # noqa: F401
from treecomp.support.text import quoted  # noqa: F401
