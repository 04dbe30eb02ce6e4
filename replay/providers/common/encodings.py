"""HTTP content encodings."""

import zlib

from replay.model.limits import MAX_LINE_BYTES

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_ROOM_TO_OVERFLOW = 2**20  # More than cramjam writes at once, so a body that is too large gets past the limit.


class Decoder:
    """Collects a body chunk by chunk. Raises ValueError if it is damaged or passes the size limit."""

    def __init__(self, encoding: str = "") -> None:
        self._encoding = encoding.strip().lower()
        self._inflater = zlib.decompressobj(_GZIP_OR_ZLIB) if self._encoding in ("gzip", "x-gzip", "deflate") else None
        self._held = bytearray()
        self.plain = bytearray()
        """What is decoded so far. Brotli and Zstandard bodies only appear in `finish`."""

    def feed(self, chunk: bytes) -> None:
        if self._encoding in ("br", "zstd"):
            self._held += chunk
        elif self._inflater is None:
            self.plain += chunk
        else:
            try:
                self.plain += self._inflater.decompress(chunk, MAX_LINE_BYTES + 1)
            except zlib.error as error:
                raise ValueError(f"the {self._encoding} body is damaged ({error})") from error
        _check_size(len(self.plain) + len(self._held))

    def finish(self) -> bytes:
        """The body, or as much of it as arrived if the stream was closed early."""
        if not self._held:
            return bytes(self.plain)
        import mmap

        # Not brotli or zstandard: once installed, they change what the application's HTTP clients accept.
        import cramjam

        codec = cramjam.brotli if self._encoding == "br" else cramjam.zstd
        # cramjam has no size limit, but stops when its output is full. Pages cost nothing until they are written.
        room = mmap.mmap(-1, MAX_LINE_BYTES + _ROOM_TO_OVERFLOW)
        output = cramjam.Buffer(room, copy=False)
        try:
            codec.decompress_into(self._held, output)
        except cramjam.DecompressionError as error:
            if not output.tell():
                raise ValueError(f"the {self._encoding} body is damaged ({error})") from None
        _check_size(output.tell())
        return room[: output.tell()]


def decoded(data: bytes, encoding: str) -> bytes:
    if not encoding:
        return data
    decoder = Decoder(encoding)
    decoder.feed(data)
    return decoder.finish()


def _check_size(size: int) -> None:
    if size > MAX_LINE_BYTES:
        raise ValueError(f"the body is larger than {MAX_LINE_BYTES >> 20} MB")
