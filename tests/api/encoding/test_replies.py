import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from nearkin.api.encoding import replies

ARRAYS = arrays(st.sampled_from([np.float64, np.int64, np.bool_]), array_shapes(min_side=0))


@given(ARRAYS, st.lists(st.text() | st.none()))
def test_a_reply_written_in_slices_is_plain_json(array, items):
    content = {"array": array, "inner": {"strided": array.T, "items": items}, "empty": {}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(replies, "_SLICE", 2)
        body = replies.long_json_reply(content).body
    expected = json.dumps(content, default=np.ndarray.tolist)
    assert json.loads(body) == json.loads(expected, parse_constant=lambda _: None)


def test_a_mapping_with_many_members_is_plain_json():
    content = {"columns": {f"x{index}": {"share": index / 2} for index in range(20_000)}}
    assert json.loads(replies.long_json_reply(content).body) == content
