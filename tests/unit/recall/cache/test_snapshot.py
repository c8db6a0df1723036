import numpy as np
import pytest

from mnemolog.recall.cache import snapshot
from mnemolog.recall.cache.table import EMPTY
from tests.unit.recall.given import memory, table_of

RECORDS = [
    memory(1, "I live in Lisbon", session_id="s", role="user", entities=("Lisbon",)),
    memory(2, "Sorry, in Porto", session_id="s", role="user", corrects=(f"{1:032x}",)),
    memory(3, "我喜欢喝茶", visibility="agent"),
    memory(4, "plan: gold", key="plan", value="gold", kind="semantic"),
]


def contents(table):
    arrays = {**table.columns, "terms": table.terms, "rows": table.term_rows, "first": table.is_first_use}
    return {name: (array.dtype, array.tolist()) for name, array in arrays.items()} | {"": table.audiences}


@pytest.mark.parametrize("table", [table_of(RECORDS), EMPTY.changed(None, [])], ids=["some", "none"])
def test_a_snapshot_is_the_table_and_takes_changes_as_it_would(table):
    loaded = snapshot.decode(snapshot.encode(table))
    np.testing.assert_equal(contents(loaded), contents(table))
    later, dropped = [memory(5, "Porto has a bridge", session_id="s")], table["number"] == 1
    np.testing.assert_equal(*(contents(table_of(later, each, dropped)) for each in (loaded, table)))
