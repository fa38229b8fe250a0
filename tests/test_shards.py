"""Reading shards directly gives what zarr gives."""

import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

from featstore import Store
from featstore.store import format, shards

ROWS = 100
KINDS = {"dense": ("float16", (4, 2)), "compressed": ("float16", (2, 2, 2)), "flags": ("bool", ()), "n": ("int64", ())}
ends = st.none() | st.integers(-ROWS - 5, ROWS + 5)
selections = (
    st.builds(slice, ends, ends, st.sampled_from([None, 1, 7]))
    | st.lists(st.integers(-ROWS, ROWS - 1)).map(lambda rows: np.array(rows, int))
    | st.lists(st.booleans(), min_size=ROWS, max_size=ROWS).map(np.array)
)


@pytest.fixture(scope="module")
def arrays(tmp_path_factory):
    """Shards of 16 rows in chunks of 4. Some chunks, and a whole shard, were never written."""
    folder, made = tmp_path_factory.mktemp("shards"), {}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {
            "CHUNK_BYTES": 64,
            "SHARD_BYTES": 256,
            "COLUMN_CHUNK_ROWS": 4,
            "COLUMN_SHARD_ROWS": 16,
        }.items():
            patch.setattr(format, name, value)
        for name, (dtype, shape) in KINDS.items():
            format.create_array(folder / name, dtype, ("a", "b", "c", "d")[: len(shape) + 1], shape)
            array = made[folder / name] = zarr.open_array(folder / name)
            array.resize((ROWS, *shape))
            values = np.random.default_rng(0).integers(0, 3, array.shape).astype(dtype)
            array[:27], array[53:] = values[:27], values[53:]
    return made


@settings(derandomize=True, max_examples=60, deadline=None)
@given(rows=selections)
def test_any_selection_reads_as_in_zarr(arrays, rows):
    for folder, array in arrays.items():
        assert shards.is_as_created(array)
        np.testing.assert_array_equal(shards.read_rows(folder, array, rows), array[:][rows], strict=True)


@pytest.mark.parametrize("layout", [{"chunks": (8, 512, 4)}, {"chunks": (8, 256, 4), "shards": (16, 512, 4)}])
def test_an_array_that_another_tool_rewrote_is_still_read(project, layout):
    expected, old = Store().features("denoised"), Store().array("denoised/features")
    zarr.create_array(
        "features.zarr/denoised/features", data=expected, attributes=dict(old.attrs), overwrite=True, **layout
    )
    with pytest.warns(UserWarning):
        zarr.consolidate_metadata("features.zarr")
    np.testing.assert_array_equal(Store().features("denoised"), expected)


def test_rows_of_the_wrong_kind_do_not_pass_for_damage(project):
    store = Store()
    for rows in (5, [[1, 2]], [1.5], [True, False]):
        with pytest.raises(IndexError, match="rows of denoised/features"):
            store.features("denoised", rows)
    narrow = np.array([3, 1], np.uint8)
    np.testing.assert_array_equal(store.read("segments/start_s", narrow), store.segments.start_s[narrow])
