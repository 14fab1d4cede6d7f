"""Decorators that compile functions with Numba ("kernels"), and helpers that hand Arrow columns to them.

A kernel may call only kernels of its own file, since Numba's cache does not notice changes to other files.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compiles a function that creates no array, without the reference counting that would take most of its time."""
    return _compiled(function, _nrt=False)


def allocating_kernel(function: Function) -> Function:
    """Compiles a function that creates arrays, and so needs Numba's reference counting."""
    return _compiled(function, _nrt=True)


def _compiled(function: Function, **options: Any) -> Function:
    """Returns a function that compiles on first call. The machine code is cached beside the source or for the user."""
    try:
        return cast(Function, numba.njit(cache=True, error_model="numpy", nogil=True, **options)(function))
    except RuntimeError:  # No cache can be written, as on a locked-down executor, so each worker compiles anew.
        return cast(Function, numba.njit(error_model="numpy", nogil=True, **options)(function))


def one_array(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Returns the column in one piece. Arrow's `combine_chunks` would copy even a single chunk."""
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def utf8_buffers(texts: pa.Array | pa.ChunkedArray) -> tuple[Array, Array]:
    """Returns the bytes of a string column, and the offset of each row in them, with one more for the end.

    NULL reads as the empty string.
    """
    texts = one_array(texts).cast(pa.large_string())
    _, offsets, data = texts.buffers()
    starts = np.frombuffer(offsets, np.int64)[texts.offset : texts.offset + len(texts) + 1]
    if texts.null_count and np.diff(starts)[np.asarray(texts.is_null())].any():  # A NULL may have bytes behind it.
        return utf8_buffers(texts.fill_null(""))
    content = np.frombuffer(data or b"", np.uint8)
    # Numba compiles a kernel separately for read-only and writable arrays, so these are always read-only.
    starts.flags.writeable = False
    content.flags.writeable = False
    return content, starts
