"""Whose rows a table holds. Two people, or two sensors, are never read as one."""

from stream_eval.errors import InputError
from stream_eval.formats.base import Context, Source
from stream_eval.formats.table.cells import present
from stream_eval.formats.table.rows import Rows, Table
from stream_eval.text import label_text


class Whose:
    """Watches the columns that name a person or a device, block by block."""

    def __init__(self, table: Table, context: Context) -> None:
        self._table = table
        self.columns = [
            i
            for i, name in enumerate(table.layout.names)
            if name.names_a_source and not context.named(name.text, name.label)
        ]
        self._found: dict[int, Source] = {}
        self.check(table.sample)

    @property
    def sources(self) -> tuple[Source, ...]:
        """A column named `source` may name a sensor within the device, and so differ from file to file."""
        return tuple(each for each in self._found.values() if "source" not in each.column.lower())

    def check(self, rows: Rows) -> None:
        for i in self.columns:
            cells, name, file = rows.text[i], self._table.layout.names[i], self._table.file
            # A value that comes only once is a slip, or a row of totals.
            cells = cells.filter(present(cells) & cells.is_duplicated() & (cells != name.text))
            for value in map(label_text, cells.unique(maintain_order=True)):
                first = self._found.setdefault(i, Source(name.text, value, name.names_a_person))
                if value != first.value:
                    raise InputError(
                        f"{file.name} holds the rows of several people or devices: {name.text!r} is "
                        f"{first.value[:40]!r} and {value[:40]!r}. Save a file for each. If they belong "
                        f"together, give {file.answer(name.text, 'ignore')}."
                    )
