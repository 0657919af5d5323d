"""The `treecomp` command. Results go to standard output, and remarks to standard error."""

import io
import os
import signal
import sys
import warnings
from importlib import import_module
from typing import Any

import click

from treecomp.support.errors import TreecompError
from treecomp.support.text import defanged

# As --help lists them. Each has a module in commands/, which is imported only when it is run.
_COMMANDS = {
    "train": "Learn a tree, or a small sum of trees, from a table.",
    "compile": "Turn a model file into code.",
    "predict": "Score a table of any size.",
    "verify": "Run a generated file, and compare its answers with the model's.",
    "convert": "Import an XGBoost or LightGBM model.",
    "show": "Print a model with its counts, or draw it.",
    "rules": "List the rules, numbered as in the generated code.",
    "explain": "Say why a record gets its answer, and what would change it.",
    "diff": "Find the inputs on which two models answer differently.",
    "evaluate": "Measure a model, or a way of training.",
    "gains": "List each column's information gain, in bits.",
    "plot": "Scatter two numeric columns over the decision regions.",
}
_ENDINGS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]


class _Refusal(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(f"treecomp.cli.commands.{cmd_name}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command

    def main(self, *args: Any, **kwargs: Any) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):  # names come in any script, in any locale
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        return super().main(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        # Unwinding, rather than dying on the spot, removes a half-written draft.
        before = {
            number: signal.signal(number, lambda number, _: sys.exit(128 + number))
            for number in _ENDINGS
            if signal.getsignal(number) != signal.SIG_IGN  # as under nohup
        }
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                result = super().invoke(ctx)
                sys.stdout.flush()
                return result
        except BrokenPipeError:
            _discard_output()
            ctx.exit(0)
        except TreecompError as error:
            raise _Refusal(defanged(str(error))) from error
        except OSError as error:
            _discard_output()
            raise _Refusal(defanged(str(error))) from error
        except MemoryError as error:
            raise _Refusal("this job needs more memory than the machine has") from error
        except KeyboardInterrupt:
            ctx.exit(128 + signal.SIGINT)
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def _show_warning(message: object, *_: object, **__: object) -> None:
    click.echo(defanged(str(message)), err=True)


def _discard_output() -> None:
    """Keeps Python from failing again when it flushes standard output at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="treecomp")
def main() -> None:
    """Train a decision tree on a table, and compile it into code with no dependencies.

    \b
      treecomp train data/penguins.csv --target species -o penguins.json -o penguins.py
      treecomp rules penguins.json
      treecomp predict penguins.json data/penguins.csv -o predictions.csv

    Exit status: 0 done, 1 a check found a difference, 2 refused.
    """
