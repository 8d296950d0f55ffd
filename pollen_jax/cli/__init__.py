"""The command line. Each command parses, calls one library function and prints.

Commands import what they need when they run, so that `predict` never waits for TFDS.
"""

import io
import logging
import os
import sys
from collections.abc import Sequence

import cyclopts

from pollen_jax.cli import counting_commands, data_commands, lab_commands, research_commands
from pollen_jax.console import log, stderr
from pollen_jax.errors import InputError, Stopped, explained
from pollen_jax.version import VERSION

app = cyclopts.App(
    name="pollen-jax",
    help="Find pollen grains in microscope images, name their taxa, and count them.",
    version=VERSION,
    default_parameter=cyclopts.Parameter(negative_iterable=()),
    suppress_keyboard_interrupt=False,
    result_action="return_value",
)
for _commands in (counting_commands, data_commands, research_commands):
    for _command in _commands.COMMANDS:
        app.command(_command)
app.command(lab_commands.lab)


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        stderr.print(prefix + record.getMessage(), soft_wrap=True)


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    log.handlers, log.propagate = [_ToStandardError()], False
    log.setLevel(logging.INFO)
    try:
        return app(list(arguments), exit_on_error=False, print_error=False) or 0
    except (InputError, OSError, cyclopts.CycloptsError) as error:
        stderr.print(f"Error: {explained(error)}", soft_wrap=True)
        return 2
    except Stopped as stop:
        stderr.print(str(stop))
        return 128 + stop.signal


def main() -> None:
    """Runs the command line. `pollen_jax.__main__` has taken care of Ctrl-C."""
    import jax

    from pollen_jax import machine

    machine.suit_process()
    for stream in (sys.stdout, sys.stderr):  # On Windows, a pipe cannot take every name.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    status = run(sys.argv[1:])
    if status == 2 and jax.distributed.is_initialized():
        os._exit(status)  # JAX would wait for the job's other processes, which wait for this one.
    sys.exit(status)
