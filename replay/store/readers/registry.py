"""Every log format, in the order in which they are tried."""

from replay.store.readers.base import DocumentReader, LineReader
from replay.store.readers.bedrock import BedrockReader, CloudWatchReader
from replay.store.readers.bundle import BundleReader
from replay.store.readers.capture import CaptureReader
from replay.store.readers.cassette import CassetteReader
from replay.store.readers.claude_tap import ClaudeTapReader, CompactTapReader
from replay.store.readers.claude_trace import ClaudeTraceReader
from replay.store.readers.har import HarReader
from replay.store.readers.litellm import LiteLLMReader
from replay.store.readers.plain import PlainReader

LINE_READERS: tuple[type[LineReader], ...] = (
    CaptureReader,
    BundleReader,
    ClaudeTapReader,
    ClaudeTraceReader,
    LiteLLMReader,
    BedrockReader,
    PlainReader,
)
DOCUMENT_READERS: tuple[type[DocumentReader], ...] = (
    HarReader,
    CassetteReader,
    CompactTapReader,
    CloudWatchReader,
)
