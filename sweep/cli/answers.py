"""The commands that answer questions about designs."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from sweep.cli.running import Folder, Out, Ray, Set, Study, Workers, workers_ahead
from sweep.text.terminal import unguarded

Csv = Annotated[bool, typer.Option("--csv", help="Print the whole table alone, as CSV.")]
Require = Annotated[
    list[str] | None,
    typer.Option(metavar="LIMIT", help='A limit in double quotes, as in "error_rate<=0.04".'),
]
Design = Annotated[
    list[str] | None,
    typer.Option(
        metavar="ID|KEY=VALUE",
        help="A condition's id; a factor's level, repeated for each factor; or chosen, by --require.",
    ),
]


def _factor(role: str) -> Any:
    return typer.Option(metavar="FACTOR", help=f'The factor {role} in the figures, or "none".')


def report(
    folder: Folder,
    require: Require = None,
    design: Design = None,
    x: Annotated[str | None, _factor("along the x axis")] = None,
    color: Annotated[str | None, _factor("that sets the colours")] = None,
    panel: Annotated[str | None, _factor("that makes the panels")] = None,
) -> None:
    """Write DIR/report/index.html, or with --design one design's page, with figures and tables as files."""
    from sweep import api

    page = api.report(folder, require=require or (), design=design or None, x=x, color=color, panel=panel)
    print(f"The report is {page}")


def compare(
    folder: Folder,
    baseline: Annotated[
        list[str],
        typer.Option(
            metavar="KEY=VALUE", help="The level to compare the others with; repeat it for several factors."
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

    show(api.compare(folder, baseline, at=at, along=along or (), metric=metric or ()), csv)


def choose(
    folder: Folder,
    require: Require = None,
    csv: Csv = False,
) -> None:
    """List the designs that meet some limits, shortest test first."""
    from sweep import api

    show(api.choose(folder, require or ()), csv)


def tune(
    study: Study, out: Out = None, workers: Workers = None, ray: Ray = None, set: Set = None, csv: Csv = False
) -> None:
    """Search for the shortest design within a study's [tune] limits, and write DIR/tuned.toml."""
    with workers_ahead(workers, ray):
        from sweep import api

        show(api.tune(study, out, workers=workers, ray=ray, set=set or ()), csv)


def export(
    folder: Folder,
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to write the files.")],
    design: Design = None,
    require: Require = None,
) -> None:
    """Write all that a delivery system needs to give one design's test."""
    from sweep import api

    print(api.export(folder, out, design=design or (), require=require or ()))


def show(answer: Any, as_csv: bool) -> None:
    from sweep.text.tables import csv_text

    if as_csv:
        print_csv(csv_text(answer.table))
    else:
        print(answer)


def print_csv(text: str) -> None:
    """A file or a pipe gets the text exactly, with its control characters and its own line ends."""
    if sys.stdout.isatty():
        print(text, end="")
    else:
        unguarded(sys.stdout).buffer.write(text.encode())
        sys.stdout.flush()
