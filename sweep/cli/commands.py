"""The commands, their options, and the removal of quotes that a shell left on the arguments.

Each command is a thin layer over `sweep.api`, which it imports as it runs. Its docstring is its --help text.
"""

import re
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from sweep.execution.process import head_start
from sweep.text.terminal import unguarded

Study = Annotated[
    str, typer.Argument(metavar="STUDY", help="A TOML file, or a built-in name such as lau-wang.")
]
Out = Annotated[
    str | None,
    typer.Option(metavar="DIR", help="The results folder, or s3://bucket/prefix.  [default: results/<name>]"),
]
Set = Annotated[
    list[str] | None, typer.Option(metavar="KEY=VALUE", help="Override a setting, as in simulees.n=500.")
]
Folder = Annotated[str, typer.Argument(metavar="DIR", help="A results folder, or s3://bucket/prefix.")]
Workers = Annotated[
    int | None, typer.Option(metavar="N", help="Local processes; 0 for none.  [default: the usable cores]")
]
Ray = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help='"local" starts a private Ray; "auto" or an address joins one.'),
]
Csv = Annotated[bool, typer.Option("--csv", help="Print the whole table alone, as CSV.")]
Require = Annotated[
    list[str] | None,
    typer.Option(metavar="LIMIT", help='A limit in double quotes, as in "error_rate<=0.04".'),
]
Robust = Annotated[
    bool, typer.Option("--robust", help="One design must meet the limits in every reality and population.")
]
Design = Annotated[
    list[str] | None,
    typer.Option(
        metavar="ID|KEY=VALUE",
        help="A condition's id; a factor's level, repeated for each factor; or chosen, by --require.",
    ),
]

_QUOTED = re.compile(r"(--[\w-]+=)?'([^']+)'")


def _factor(role: str) -> Any:
    return typer.Option(metavar="FACTOR", help=f'The factor {role} in the figures, or "none".')


def init(
    built_in: Annotated[
        str | None, typer.Argument(metavar="[BUILT_IN]", help="Copy this built-in study.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to write.  [default: study.toml]")
    ] = None,
) -> None:
    """Write a commented study file to start from."""
    from sweep import api

    path = api.init(built_in, out)
    print(f"Wrote {path}. Run it with: sweep run {path}")


def bank(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Item parameters, in any kind of table.")],
    scaling: Annotated[
        float | None, typer.Option(metavar="D", help="1 or 1.7, where the layout does not say.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="M", help="grm or gpcm, where the file does not say.")
    ] = None,
    attributes: Annotated[
        Path | None, typer.Option(metavar="FILE", help="More columns, joined on id.")
    ] = None,
    layout: Annotated[
        str | None, typer.Option(metavar="NAME", help="Such as naep, where the header cannot tell.")
    ] = None,
    columns: Annotated[
        str | None, typer.Option(metavar="a=X,b=Y", help="The file's own headings for our names.")
    ] = None,
    where: Annotated[
        str | None, typer.Option(metavar="FILTER", help='The rows to use, as in "a > 0".')
    ] = None,
    step_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The SFILE of a Winsteps IFILE.")
    ] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="The worksheet of a workbook.")] = None,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="Such as cp1251, if letters look wrong.")
    ] = None,
    csv: Csv = False,
) -> None:
    """Show how a bank file is read, and what it can measure."""
    from sweep import api

    report = api.read_bank(
        file,
        scaling=scaling,
        model=model,
        attributes=attributes,
        layout=layout,
        columns=columns,
        where=where,
        step_file=step_file,
        sheet=sheet,
        encoding=encoding,
    )
    if csv:
        _print_csv(report.csv)
    else:
        print(report)


def run(
    study: Study,
    out: Out = None,
    workers: Workers = None,
    ray: Ray = None,
    set: Set = None,
    chunk_size: Annotated[
        int | None, typer.Option(metavar="N", help="The most simulees in a chunk. It never changes a result.")
    ] = None,
) -> None:
    """Run a study. The same command resumes it, or extends it after an edit."""
    with _workers_ahead(workers, ray):
        from sweep import api
        from sweep.cli.closing import closing_text

        results = api.run(study, out, workers=workers, ray=ray, set=set or (), chunk_size=chunk_size)
    print(closing_text(results))
    if results.failures:
        raise typer.Exit(1)


def plan(study: Study, out: Out = None, set: Set = None) -> None:
    """Check a study, and show the work done and left."""
    from sweep import api

    print(api.plan(study, out, set=set or ()))


def status(folder: Folder) -> None:
    """Show progress and failures, also while a run is going."""
    from sweep import api

    print(api.status(folder))


def report(
    folder: Folder,
    require: Require = None,
    robust: Robust = False,
    design: Design = None,
    x: Annotated[str | None, _factor("along the x axis")] = None,
    color: Annotated[str | None, _factor("that sets the colours")] = None,
    panel: Annotated[str | None, _factor("that makes the panels")] = None,
) -> None:
    """Write DIR/report/index.html, or with --design one design's page, with figures and tables as files."""
    from sweep import api

    page = api.report(
        folder, require=require or (), robust=robust, design=design or None, x=x, color=color, panel=panel
    )
    print(f"The report is {page}")


def compare(
    folder: Folder,
    baseline: Annotated[
        list[str],
        typer.Option(
            metavar="KEY=VALUE",
            help="The level, or subgroup=NAME, to compare the others with; repeat it for several factors.",
        ),
    ],
    metric: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMNS", help="The result columns to compare, in place of length and error."),
    ] = None,
    at: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN=NUMBER", help="Compare at one value: error_rate=0.05 or error_rate=baseline."
        ),
    ] = None,
    along: Annotated[
        list[str] | None, typer.Option(metavar="FACTORS", help="With --at: what trades length for accuracy.")
    ] = None,
    csv: Csv = False,
) -> None:
    """Show paired differences from a baseline level."""
    from sweep import api

    _show(api.compare(folder, baseline, at=at, along=along or (), metric=metric or ()), csv)


def choose(
    folder: Folder,
    require: Require = None,
    robust: Robust = False,
    csv: Csv = False,
) -> None:
    """List the designs that meet some limits, shortest test first."""
    from sweep import api

    _show(api.choose(folder, require or (), robust=robust), csv)


def tune(
    study: Study, out: Out = None, workers: Workers = None, ray: Ray = None, set: Set = None, csv: Csv = False
) -> None:
    """Search for the shortest design within a study's [tune] limits, and write DIR/tuned.toml."""
    with _workers_ahead(workers, ray):
        from sweep import api

        _show(api.tune(study, out, workers=workers, ray=ray, set=set or ()), csv)


def export(
    folder: Folder,
    out: Annotated[str, typer.Option(metavar="FOLDER", help="Where to write the files.")],
    design: Design = None,
    require: Require = None,
    robust: Robust = False,
) -> None:
    """Write all that a delivery system needs to give one design's test."""
    from sweep import api

    print(api.export(folder, out, design=design or (), require=require or (), robust=robust))


def prune(folder: Folder, yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False) -> None:
    """Free the stored work that neither the study file nor the latest run uses."""
    from sweep import api

    def confirm(unused: object) -> bool:
        print(unused)
        return yes or typer.confirm("Delete it?")

    unused = api.prune(folder, yes=confirm)
    print("Deleted." if unused.freed else "Nothing was deleted." if unused.files else unused)


def _workers_ahead(workers: int | None, ray: str | None) -> AbstractContextManager[None]:
    """Starts the first local worker early, unless the work goes to Ray or stays in this process."""
    return head_start() if ray is None and workers != 0 else nullcontext()


def _show(answer: Any, as_csv: bool) -> None:
    from sweep.text.tables import csv_text

    if as_csv:
        _print_csv(csv_text(answer.table))
    else:
        print(answer)


def _print_csv(text: str) -> None:
    """Prints CSV.

    A file or a pipe gets the text exactly, with its control characters and its own line ends.
    """
    if sys.stdout.isatty():
        print(text, end="")
    else:
        unguarded(sys.stdout).buffer.write(text.encode())
        sys.stdout.flush()


def without_single_quotes(arguments: list[str]) -> list[str]:
    """Gives the arguments as a POSIX shell would have passed them.

    Windows' `cmd` gives single quotes no meaning: it leaves them on, and splits at the spaces between them.
    """
    words, rest = [], arguments
    while rest:
        word, used = _first_word(rest)
        words.append(word)
        rest = rest[used:]
    return words


def _first_word(arguments: list[str]) -> tuple[str, int]:
    """The first word, and the number of arguments that make it up."""
    for count, last in enumerate(arguments, 1):
        if count > 1 and last.startswith("--"):
            break
        if quoted := _QUOTED.fullmatch(" ".join(arguments[:count])):
            return (quoted[1] or "") + quoted[2], count
    return arguments[0], 1
