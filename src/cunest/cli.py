"""The `cunest` command."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import typer

import cunest
from cunest.check import report, run
from cunest.check.kinds import KINDS
from cunest.check.sarif import as_sarif
from cunest.check.verdict import NOT_RUN, exit_status
from cunest.devices.info import machine_info
from cunest.errors import Error
from cunest.program import config as options_for
from cunest.program import run as programs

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


Files = Annotated[list[Path], typer.Argument(help="The program's .cu, .c and .cpp files.")]
Include = Annotated[
    list[str] | None, typer.Option("-I", metavar="DIR", help="Look for headers here too.")
]
Define = Annotated[
    list[str] | None, typer.Option("-D", metavar="NAME[=VALUE]", help="Define a macro.")
]
Standard = Annotated[str, typer.Option(metavar="c++NN", help="The C++ standard.")]
Timeout = Annotated[
    float | None, typer.Option(min=0, metavar="SECONDS", help="End the program after this long.")
]


def _options(include: Include, define: Define, std: str | None) -> list[str]:
    folders = [f"-I{folder}" for folder in include or ()]
    return [*[f"-std={std}"] * bool(std), *folders, *(f"-D{macro}" for macro in define or ())]


@contextmanager
def _reporting_errors(command: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        typer.echo(f"cunest {command}: {error}", err=True)
        raise typer.Exit(NOT_RUN) from None


@app.command("run")
def run_program(
    context: typer.Context,
    files: Files,
    include: Include = None,
    define: Define = None,
    std: Standard = "c++17",
    timeout: Timeout = None,
) -> None:
    """Build a CUDA program with cunest's heap, and run it on the GPU, or else on the CPU.

    Arguments after -- go to the program. The exit status is the program's, 2 if it could not be
    built, or 124 if it ran out of time.
    """
    with _reporting_errors("run"):
        status = programs.run(files, _options(include, define, std), context.obj or (), timeout)
    raise typer.Exit(status)


@app.command()
def build(
    files: Files,
    output: Annotated[Path, typer.Option("-o", metavar="OUT", help="The executable.")] = Path(
        "a.out"
    ),
    include: Include = None,
    define: Define = None,
    std: Standard = "c++17",
) -> None:
    """Build a CUDA program with cunest's heap, as an executable that needs no Python."""
    with _reporting_errors("build"):
        programs.build(files, _options(include, define, std), output)


@app.command()
def config(
    context: typer.Context,
    cflags: Annotated[bool, typer.Option("--cflags", help="nvcc's options to compile.")] = False,
    libs: Annotated[bool, typer.Option("--libs", help="nvcc's options to link.")] = False,
    cmake_dir: Annotated[bool, typer.Option("--cmake-dir", help="For -Dcunest_DIR.")] = False,
) -> None:
    """Print what a build of your own needs to use cunest."""
    if not (cflags or libs or cmake_dir):
        context.fail("expected --cflags, --libs or --cmake-dir")
    if cflags or libs:
        typer.echo(shlex.join(options_for.cflags() * cflags + options_for.libs() * libs))
    if cmake_dir:
        typer.echo(options_for.CMAKE_DIR)


@app.command()
def check(
    context: typer.Context,
    files: Annotated[
        list[Path] | None, typer.Argument(help="The program's .cu, .c and .cpp files.")
    ] = None,
    project: Annotated[
        Path | None,
        typer.Option(
            metavar="BUILD_DIR", help="Take files and options from its compile_commands.json."
        ),
    ] = None,
    target: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Check this executable of the project, and not all."),
    ] = None,
    include: Include = None,
    define: Define = None,
    std: Annotated[
        str | None,
        typer.Option(metavar="c++NN", help="The C++ standard, in place of c++17 or the project's."),
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="KIND", help="Leave out this kind of fault.")
    ] = None,
    json: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Also write the faults to this file.")
    ] = None,
    sarif: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Also write them as SARIF 2.1.0.")
    ] = None,
    timeout: Timeout = None,
) -> None:
    """Run a CUDA program on the CPU, and report its memory faults by file and line.

    Arguments after -- go to the program. Exit status: 0 clean, 1 faults, 2 could not build or run.
    """
    if bool(files) == bool(project):
        context.fail(f"expected the program's files or --project{', not both' * bool(files)}")
    if target and not project:
        context.fail("--target needs --project")
    ignored = [kind for given in ignore or () for kind in given.split(",")]
    for kind in ignored:
        if kind not in KINDS:
            context.fail(f"--ignore: no kind is named {kind!r}; the kinds are {', '.join(KINDS)}")
    options = _options(include, define, std)
    settings = run.Settings(context.obj or (), timeout, ignored)
    verdicts = []
    # A second Ctrl-C must not cut the reports short.
    with run.recording_signals() as signals:
        if project:
            checks = run.check_project(project, target or (), options, settings, signals)
        else:
            checks = run.check_files(files or (), options, settings, signals)
        for verdict in checks:
            verdicts.append(verdict)
            # The files are written even if the terminal has hung up, or if Ctrl-C has ended the
            # reader of a pipe, at which rich exits.
            with suppress(OSError, SystemExit):
                report.print_report(verdict)
        formats = ((json, report.as_json), (sarif, as_sarif))
        written = [_write(file, render(verdicts)) for file, render in formats if file]
    raise typer.Exit(exit_status(verdicts) if all(written) else NOT_RUN)


def _write(file: Path, text: str) -> bool:
    try:
        file.write_text(text)
    except OSError as error:
        typer.echo(f"cunest check: could not write {file}: {error.strerror}", err=True)
        return False
    return True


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
