"""Excel workbooks, read as the text that they would be saved as."""

import csv
import io

from phoenix_cli.errors import InputError
from phoenix_cli.io.source import Content


def workbook_text(content: Content) -> tuple[bytes, list[str]]:
    """The first sheet that holds a table, as TSV."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content.data))
        sheets = [book.get_sheet_by_name(name, load_merged_cells=True) for name in book.sheet_names]
    except CalamineError as error:
        raise InputError(
            f"{content.label} cannot be read as a workbook ({error}). If it is a zip archive, "
            "unpack it first."
        ) from error
    sheet = next((sheet for sheet in sheets if sheet.width > 1), sheets[0])
    rows = sheet.to_python(skip_empty_area=False)
    for (top, column), (bottom, _) in sheet.merged_cell_ranges:
        for row in rows[top + 1 : bottom + 1]:  # a label merged down its rows belongs to each
            row[column : column + 1] = rows[top][column : column + 1]
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows(
        [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row]
        for row in rows
    )
    notes = [f"Read the sheet '{sheet.name}' of {len(sheets)} in the workbook"]
    return text.getvalue().encode(), notes if len(sheets) > 1 else []
