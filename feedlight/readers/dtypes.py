"""Convert the many dtypes of pandas to one per kind of value."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype, is_list_like

STRING = pd.StringDtype()
# Results of `infer_dtype` that pyarrow converts without changing a value's meaning.
UNIFORM_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "bytes"}
UNIFORM_KINDS |= {"datetime", "datetime64", "date", "time", "timedelta", "timedelta64"}


def convert_strings(table: pa.Table) -> pd.DataFrame:
    """Return Arrow strings as a DataFrame, faster than `to_pandas` if the table is wide.

    Args:
        table: A table of `large_string` columns.
    """
    arrays = (pd.arrays.ArrowStringArray(column, dtype=STRING) for column in table.columns)
    return pd.DataFrame(dict(enumerate(arrays)), copy=False)


def is_normalized(dtype: object) -> bool:
    """Return whether `normalize_dtype` would leave a column unchanged.

    Args:
        dtype: The column's dtype.
    """
    return dtype.kind in "biufmM" if isinstance(dtype, np.dtype) else dtype == STRING


def select_dtype(arrow_type: pa.DataType) -> pd.ArrowDtype | None:
    """Return the dtype in which to load an Arrow column, or `None` for pyarrow's default.

    Args:
        arrow_type: The column's type.
    """
    is_number = pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type)
    is_default = is_number or isinstance(arrow_type, pa.BaseExtensionType)
    return None if is_default else pd.ArrowDtype(arrow_type)


def normalize_dtype(column: pd.Series) -> pd.Series:
    """Convert a sparse, categorical, nullable, Arrow-backed or object column.

    Args:
        column: A column with a default index.

    Returns:
        NumPy numbers, booleans, datetimes or timedeltas; `Int64`, `UInt64` or `boolean` if such
        values are missing; objects for times, decimals, binary data, lists and structs; and
        otherwise strings.
    """
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if column.dtype == object:
        if any(map(is_list_like, column.dropna().head(1))):
            return column
        if infer_dtype(column.dropna()) not in UNIFORM_KINDS:
            return column.astype(STRING)
        column = column.where(column.notna(), None)
    with suppress(pa.ArrowException, OverflowError, TypeError):
        array = pa.array(column, from_pandas=True)
        if not isinstance(array.type, pa.BaseExtensionType):  # Periods and intervals are labels.
            return _convert_array(array)
    return column.astype(STRING)


def _convert_array(array: pa.Array | pa.ChunkedArray) -> pd.Series:
    if pa.types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    if pa.types.is_binary(array.type) or pa.types.is_large_binary(array.type):
        with suppress(pa.ArrowInvalid):  # Some Parquet writers store strings as binary data.
            array = array.cast(pa.large_string())
    dtypes = dict.fromkeys([pa.string(), pa.large_string(), pa.string_view()], STRING)
    if pa.types.is_null(array.type):
        array = array.cast(pa.large_string())
    if array.null_count:  # NumPy would convert these to floats and objects.
        if pa.types.is_integer(array.type) and array.type != pa.uint64():
            array = array.cast(pa.int64())
        dtypes |= {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
        dtypes |= {pa.bool_(): pd.BooleanDtype()}
    return array.to_pandas(types_mapper=dtypes.get, date_as_object=False)
