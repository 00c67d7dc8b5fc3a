"""An evaluation in the terminal."""

from rich.console import Console
from rich.text import Text

from fieldsense.cli.tables import print_table
from fieldsense.metrics.evaluation import SYNTHETIC, Evaluation
from fieldsense.metrics.localization import LocalizationEvaluation
from fieldsense.metrics.motion import MotionEvaluation
from fieldsense.metrics.terrain import TerrainEvaluation
from fieldsense.reports import localization_tables, motion_tables, segmentation_tables, terrain_tables
from fieldsense.reports.tables import Table


def print_evaluation(
    evaluation: Evaluation | TerrainEvaluation | MotionEvaluation | LocalizationEvaluation, console: Console
) -> None:
    """The headline comes last, where it stays in view however many classes there are."""
    unit = " (%)"
    if isinstance(evaluation, Evaluation):
        summary, figures = segmentation_tables.summary(evaluation), segmentation_tables.headline(evaluation)
        tables = [segmentation_tables.class_table(evaluation), *segmentation_tables.sensor_tables(evaluation)]
    elif isinstance(evaluation, MotionEvaluation):
        summary, figures = motion_tables.summary(evaluation), motion_tables.headline(evaluation)
        tables = motion_tables.tables(evaluation)
    elif isinstance(evaluation, LocalizationEvaluation):
        summary, figures = localization_tables.summary(evaluation), localization_tables.headline(evaluation)
        tables, unit = localization_tables.tables(evaluation), ""
    else:
        summary, figures = terrain_tables.summary(evaluation), terrain_tables.headline(evaluation)
        tables = [terrain_tables.class_table(evaluation), *terrain_tables.noise_tables(evaluation)]
    console.print(Text.assemble((evaluation.model, "bold"), f": {summary}"))
    title = ("Synthetic scores" if evaluation.synthetic else "Scores") + unit
    for table in (*tables, Table(title, list(figures), [list(figures.values())], names=0)):
        print_table(table, console)
    if evaluation.synthetic:
        console.print(Text(SYNTHETIC, "bold yellow"))
