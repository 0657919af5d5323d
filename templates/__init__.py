"""The syntax of every target language and page, as Jinja templates, and their loader."""

import sys
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any

import jinja2
from jinja2.bccache import Bucket

SETTINGS: dict[str, Any] = {
    "undefined": jinja2.StrictUndefined,
    "trim_blocks": True,
    "lstrip_blocks": True,
    "keep_trailing_newline": True,
}


class _CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """Jinja checks each entry against its source. One that is damaged is compiled afresh."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(Exception):  # unpickling can raise anything
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            Path(self.directory).mkdir(exist_ok=True)
            super().dump_bytecode(bucket)


def environment(folder: str = "", **more: Any) -> jinja2.Environment:
    """Compiled templates are kept beside this module's own bytecode, if that can be written."""
    kept = Path(cache_from_source(__file__)).parent
    pattern = f"%s.{sys.implementation.cache_tag}.jinja-{jinja2.__version__}"
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / folder),
        bytecode_cache=_CompiledTemplates(str(kept), pattern),
        auto_reload=False,
        **SETTINGS,
        **more,
    )
