"""From data frames to the matrices that models are fitted to."""

from typing import TYPE_CHECKING

from taut.support.lazy import lazy_exports

if TYPE_CHECKING:
    from taut.tables.encoded import EncodedTable as EncodedTable
    from taut.tables.encoded import encode as encode
    from taut.tables.frames import column_names as column_names
    from taut.tables.frames import is_frame as is_frame
    from taut.tables.frames import take_rows as take_rows
    from taut.tables.learning import learn as learn
    from taut.tables.learning import merge as merge
    from taut.tables.learning import summarize as summarize
    from taut.tables.options import Encoding as Encoding
    from taut.tables.planning import plan_columns as plan_columns
    from taut.tables.schema import ColumnReport as ColumnReport
    from taut.tables.schema import Schema as Schema
    from taut.tables.schema import UnfamiliarDataWarning as UnfamiliarDataWarning
    from taut.tables.schema import expecting_unfamiliar as expecting_unfamiliar
    from taut.tables.transformer import TableEncoder as TableEncoder

__getattr__, __dir__, __all__ = lazy_exports(__name__, __file__)
