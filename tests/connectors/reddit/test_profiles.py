import pyarrow as pa

from threadsift.connectors.reddit.profiles import without_profile_names


def test_only_a_community_of_reddit_is_a_profile():
    rows = {"source": ["reddit", "own", "own"], "comment_id": ["t1_a", "t1_b", "7"], "community": ["u_michigan"] * 3}
    assert without_profile_names(pa.table(rows))["community"].to_pylist() == ["u_*", "u_*", "u_michigan"]
