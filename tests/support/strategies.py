"""Generated data for the property tests."""

from hypothesis import strategies as st

numbers = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(10**22), 10**22)
json_values = st.recursive(
    st.none() | st.booleans() | numbers | st.text(),
    lambda values: st.lists(values, max_size=4) | st.dictionaries(st.text(max_size=4), values, max_size=4),
    max_leaves=8,
)
