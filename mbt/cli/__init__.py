"""The `mbt` command. Each module of `mbt.cli.commands` is one verb."""

import argparse
import importlib
import io
import os
import pkgutil
import sys
from collections.abc import Sequence

import mbt
from mbt.cli import commands
from mbt.core.errors import MbtError


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="mbt", description="Tell which part of a rolling bearing is failing, and show the evidence."
    )
    top.add_argument("--version", action="version", version=f"mbt {mbt.__version__}")
    verbs = top.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in pkgutil.iter_modules(commands.__path__):
        if not command.name.startswith("_"):
            module = importlib.import_module(f"{commands.__name__}.{command.name}")
            summary, _, details = (module.__doc__ or "").partition("\n\n")
            verb = verbs.add_parser(
                command.name,
                help=summary,
                description=summary,
                epilog=details,
                formatter_class=argparse.RawDescriptionHelpFormatter,
                allow_abbrev=False,
            )
            module.add_arguments(verb)
            verb.set_defaults(run=module.run)
    return top


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name must not be lost to the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    top = parser()
    arguments, rest = top.parse_known_args((sys.argv[1:] if argv is None else argv) or ["--help"])
    if rest:  # argparse itself takes no paths after an option that follows the first ones.
        if "paths" not in arguments or any(word.startswith("-") for word in rest):
            top.error(f"unrecognized arguments: {' '.join(rest)}")
        arguments.paths += rest
    arguments.late_paths = rest
    import logging

    compiling = logging.getLogger("mbt_kernels")  # Its notices count as progress.
    compiling.disabled = getattr(arguments, "quiet", False)
    try:
        code = arguments.run(arguments)
        sys.stdout.flush()
        return code
    except MbtError as error:
        commands.tell(f"mbt: {error}")
    except KeyboardInterrupt:
        commands.tell("mbt: interrupted.")
        return commands.INTERRUPTED
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return commands.PIPE_CLOSED
    except Exception:
        import traceback

        traceback.print_exc()
    finally:
        compiling.disabled = False
    return commands.COULD_NOT_RUN
