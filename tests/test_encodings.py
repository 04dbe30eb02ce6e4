import cramjam
import pytest

from replay.providers.common import encodings
from replay.providers.common.encodings import decoded

each_codec = pytest.mark.parametrize(("name", "codec"), [("br", cramjam.brotli), ("zstd", cramjam.zstd)])


@each_codec
def test_a_stream_that_was_closed_early_keeps_all_that_arrived(name, codec):
    sent = b"\0\0\0\x10 frames of a Bedrock stream start with NULs" * 100
    compressor = codec.Compressor()
    compressor.compress(sent)
    assert decoded(bytes(compressor.flush()), name) == sent


@each_codec
def test_damage_is_an_error(name, codec):
    with pytest.raises(ValueError, match=f"the {name} body is damaged"):
        decoded(b"\xff" * 20, name)


@each_codec
def test_the_size_limit_is_exact(name, codec, monkeypatch):
    monkeypatch.setattr(encodings, "MAX_LINE_BYTES", 2**20)
    assert len(decoded(bytes(codec.compress(b"x" * 2**20)), name)) == 2**20
    for size in (2**20 + 1, 2**23):
        with pytest.raises(ValueError, match="larger than 1 MB"):
            decoded(bytes(codec.compress(b"x" * size)), name)
