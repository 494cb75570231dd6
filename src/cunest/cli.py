"""The `cunest` command."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import cunest
from cunest.check import report, run
from cunest.devices.info import machine_info

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"cunest {cunest.__version__}")
        raise typer.Exit()


@app.callback()
def common_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Pointer-holding data on CUDA GPUs."""


@app.command()
def check(
    context: typer.Context,
    files: Annotated[list[Path], typer.Argument(help="The program's .cu, .c and .cpp files.")],
    include: Annotated[
        list[str] | None, typer.Option("-I", metavar="DIR", help="Look for headers here too.")
    ] = None,
    define: Annotated[
        list[str] | None, typer.Option("-D", metavar="NAME[=VALUE]", help="Define a macro.")
    ] = None,
    std: Annotated[str, typer.Option(metavar="c++NN", help="The C++ standard.")] = "c++17",
    json: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Also write the faults to this file.")
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option(min=0, metavar="SECONDS", help="End the program after this long."),
    ] = None,
) -> None:
    """Run a CUDA program on the CPU, and report its memory faults by file and line.

    Arguments after -- go to the program. Exit status: 0 clean, 1 faults, 2 could not build or run.
    """
    options = [f"-std={std}", *(f"-I{folder}" for folder in include or ())]
    options += [f"-D{macro}" for macro in define or ()]
    verdict = run.check(files, options, context.obj or (), timeout)
    report.print_report(verdict)
    if json:
        try:
            json.write_text(report.as_json(verdict))
        except OSError as error:
            typer.echo(f"cunest check: could not write {json}: {error.strerror}", err=True)
            raise typer.Exit(run.NOT_RUN) from None
    raise typer.Exit(verdict.status)


@app.command()
def info() -> None:
    """Show the back end, devices, compilers and cache, and what to install if any is missing."""
    for name, value in machine_info():
        typer.echo(f"{name:<12}{value}")


def main() -> None:
    own = sys.argv[1:]
    split = own.index("--") if "--" in own else len(own)
    app(own[:split], prog_name="cunest", obj=own[split + 1 :])


if __name__ == "__main__":
    main()
