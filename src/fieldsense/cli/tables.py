"""A table in the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from fieldsense.reports.tables import Table


def print_table(table: Table, console: Console) -> None:
    # Every string goes in as Text, so that a name such as "[red]" is not read as markup.
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for index, heading in enumerate(table.header):
        is_name = index < table.names
        grid.add_column(
            Text(heading), justify="left" if is_name else "right", overflow="fold", no_wrap=not is_name
        )
    for row in table.rows:
        grid.add_row(*map(Text, row))
    console.print(Text(f"\n{table.title}", "bold"))
    console.print(grid)
    if table.note:
        console.print(Text(table.note, "dim"))
