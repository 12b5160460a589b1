"""Excel and OpenDocument workbooks. Calamine reads the cells, and the rest here adds what it leaves out."""

from nettrain.data.readers.workbook.reader import WorkbookReader

__all__ = ["WorkbookReader"]
