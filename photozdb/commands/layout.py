"""The layout options: what a file does not say itself."""

from typing import Any

import click


def _repeated(option: str, metavar: str, about: str) -> Any:
    return click.option(f"--{option}", f"{option}s", multiple=True, metavar=metavar, help=about)


_LAYOUT = [
    _repeated("column", "ROLE=EXPR", "Name id, ra, dec, z_spec, kind_spec or a known band. NULL leaves it out."),
    _repeated("band", "NAME=EXPR", "A corrected AB band; repeat, blue to red."),
    _repeated("error", "NAME=EXPR", "A band's error, in the band's unit."),
    _repeated("curve", "NAME=FILE", "The filter curve of a band of your own: wavelengths in Å, and responses."),
    click.option(
        "--flux-unit", metavar="UNIT", help="The bands are fluxes: in nanomaggy, nJy, uJy, Jy, cgs or an AB zero point."
    ),
    click.option("--ebv", metavar="EXPR|sfd", help="E(B-V) for each row, or sfd to look it up by position."),
    click.option(
        "--dereddened", is_flag=True, help="The magnitudes are the survey's, with extinction removed already."
    ),
    click.option("--wise", metavar="vega|ab", help="The system of W1 and W2."),
    click.option(
        "--filters", metavar="NAME", help="The filter set: sdss, ps1, decam, lsst, ... or a name of your own."
    ),
    click.option("--names", metavar="A,B,C", help="The column names, for a file with no header."),
    click.option(
        "--encoding", default="utf-8", metavar="NAME", help="Of a text file: utf-8, utf-16, latin-1 or cp1252."
    ),
]


def layout_options(command: Any) -> Any:
    for option in reversed(_LAYOUT):
        command = option(command)
    return command
