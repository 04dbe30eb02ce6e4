"""Every log format, in the order in which they are tried."""

from replay.ingest.readers.base import DocumentReader, LineReader
from replay.ingest.readers.bedrock import BedrockReader, CloudWatchReader
from replay.ingest.readers.bundle import BundleReader
from replay.ingest.readers.capture import CaptureReader
from replay.ingest.readers.cassette import CassetteReader
from replay.ingest.readers.claude_tap import ClaudeTapReader, CompactTapReader
from replay.ingest.readers.claude_trace import ClaudeTraceReader
from replay.ingest.readers.har import HarReader
from replay.ingest.readers.litellm import LiteLLMReader
from replay.ingest.readers.plain import PlainReader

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
