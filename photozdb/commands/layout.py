"""The layout options: what a file does not say itself."""

from typing import Any

import click

_LAYOUT = [
    click.option(
        "--column",
        "columns",
        multiple=True,
        metavar="ROLE=EXPR",
        help="Name id, ra, dec, z_spec or a known band.",
    ),
    click.option(
        "--band",
        "bands",
        multiple=True,
        metavar="NAME=EXPR",
        help="A corrected AB band; repeat, blue to red.",
    ),
    click.option("--ebv", metavar="EXPR|sfd", help="E(B-V) for each row, or sfd to look it up by position."),
    click.option(
        "--dereddened", is_flag=True, help="The magnitudes are the survey's, with extinction removed already."
    ),
    click.option("--wise", metavar="vega|ab", help="The system of W1 and W2."),
    click.option("--filters", metavar="NAME", help="The filter set: sdss, ps1, lsst, or a name of your own."),
    click.option("--names", metavar="A,B,C", help="The column names, for a file with no header."),
    click.option("--encoding", default="utf-8", metavar="NAME", help="Of a text file: utf-8, utf-16 or latin-1."),
]


def layout_options(command: Any) -> Any:
    for option in reversed(_LAYOUT):
        command = option(command)
    return command
