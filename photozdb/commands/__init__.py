"""The command line. Each command is a thin wrapper on the Python function of its name, imported on use."""

import atexit
import gc
import sys
import warnings
from typing import Any

import click

import photozdb
from photozdb.commands import annotation, catalogs, demonstration, evaluation, models, query, reproduce, serve, training
from photozdb.commands.interrupts import interruptible
from photozdb.console import printable, tell
from photozdb.errors import PhotozError, one_line


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Whatever the user can mend is one line on stderr, with no traceback."""
        try:
            with interruptible(), warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {printable(str(message))}")
                return super().invoke(ctx)
        except click.UsageError as error:
            if isinstance(error, click.exceptions.NoArgsIsHelpError):
                raise
            command = (error.ctx or ctx).command_path
            raise _Misuse(f"{one_line(Exception(error.format_message()))} See: {command} --help") from error
        except Exception as error:
            duckdb = sys.modules.get("duckdb")
            if isinstance(error, PhotozError | OSError | MemoryError) or (duckdb and isinstance(error, duckdb.Error)):
                raise click.ClickException(printable(one_line(error))) from error
            raise


class _Misuse(click.ClickException):
    exit_code = 2


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(photozdb.__version__, prog_name="photozdb")
def main() -> None:
    """Photometric redshifts inside DuckDB. Try: photozdb demo"""


def run() -> None:
    """`main`, as the whole of a process."""
    # Importing numba makes a great many objects and no garbage. Collecting among them, during the imports and again
    # at exit, takes a fifth of a one-line query's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    main()


for module in (annotation, catalogs, demonstration, evaluation, models, query, reproduce, serve, training):
    for command in module.COMMANDS:
        main.add_command(command)
