"""The command that fits a model."""

from typing import Any

import click

import photozdb
from photozdb import methods
from photozdb.commands import common
from photozdb.commands.evaluation import print_scores


@click.command()
@click.argument("catalog")
@click.option("--name", required=True, help="The model's name. A name in use gets a new version.")
@click.option("--method", default=methods.DEFAULT, show_default=True, help=f"One of: {', '.join(methods.NAMES)}.")
@click.option("--bands", metavar="A,B,C", help="The bands to use. Default: all the catalog's.")
@click.option("--optional", metavar="A,B|none", help="Bands that a row may lack. Default: w1, w2 and patchy ones.")
@click.option("--features", metavar="A,B", help="Further columns to take as inputs, such as a size.")
@click.option("--where", metavar="SQL", help="Use only the rows that meet this condition.")
@click.option("--weights", metavar="SQL", help="Each row's weight, in the fit and in the scores.")
@click.option("--templates", is_flag=True, help="Train on simulated objects too, so that no spectra are needed.")
@click.option("--param", "params", multiple=True, metavar="K=V", help="A setting of the method.")
@click.option("--contaminants", metavar="CATALOG", help="Other objects, such as stars, to learn p_target from.")
@click.option("--holdout", default=0.2, show_default=True, help="The share of objects kept for scoring.")
@click.option("--tune", is_flag=True, help="Choose a paper method's settings by cross-validation.")
@click.option("--use", is_flag=True, help="Make the model the database's default.")
@common.seed
@common.table_format
@common.db
def train(catalog: str, db: str | None, style: str, **options: Any) -> None:
    """Fit a model, store it, and print its scores on held-out rows."""
    with common.database(db, write=True) as con:
        print_scores(photozdb.train(con, catalog, **options), style)


COMMANDS = (train,)
