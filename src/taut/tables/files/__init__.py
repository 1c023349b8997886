"""Reading tables as people save them: delimited text, workbooks, Parquet and svmlight."""

from taut.tables.files.read import read_table
from taut.tables.files.svmlight import SparseTable
from taut.tables.files.table import Reading, Table, find_column, find_columns

__all__ = ["Reading", "SparseTable", "Table", "find_column", "find_columns", "read_table"]
