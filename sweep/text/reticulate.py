"""Makes tables arrive whole in R, where the package reticulate runs this Python."""

import sys

import pandas as pd
import pyarrow as pa

IS_IN_R = "rpycall" in sys.modules

if IS_IN_R:  # reticulate cannot convert the text that pandas keeps in Arrow's arrays by default
    pd.set_option("mode.string_storage", "python")


def frame_of(table: pa.Table) -> pd.DataFrame:
    """A table as a DataFrame. For R, a logical column with gaps stays logical, where it would be a list."""
    types = {pa.bool_(): pd.BooleanDtype()} if IS_IN_R else {}
    frame: pd.DataFrame = table.to_pandas(types_mapper=types.get)
    return frame
