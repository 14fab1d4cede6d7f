import pyarrow as pa

from threadsift.analysis.privacy.people import person_keys
from threadsift.features.siphash import siphash

KEY = bytes(range(16))


def keys(*people, key=KEY):
    return person_keys(
        *(pa.chunked_array([column], pa.string()) for column in zip(*people, strict=True)), key
    ).to_pylist()


def test_siphash_gives_its_published_test_vectors():
    messages = pa.array([bytes(range(length)).decode() for length in (0, 1, 8, 15)])
    assert siphash(messages, KEY).tolist() == [
        0x726FDB47DD0E0E31,
        0x74F839C593DC67FD,
        0x93F5F5799A932462,
        0xA129CA6149BE45E5,
    ]


def test_a_key_stands_for_one_person_on_one_source_in_one_warehouse():
    ann, shouted, elsewhere, nobody = keys(("reddit", "ann"), ("reddit", "ANN"), ("twitter", "ann"), ("reddit", None))
    assert ann == shouted != elsewhere
    assert nobody is None
    assert keys(("reddit", "ann"), key=bytes(16)) != [ann]
