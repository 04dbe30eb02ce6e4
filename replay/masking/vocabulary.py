"""The words of the providers' APIs. In a body without content, every other word is hashed.

Those that several formats have are here. Each format declares its own, as a `Vocabulary`, which explains the kinds.
"""

from replay.providers.registry import DIALECTS, USAGE_FIELDS


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _declared(kind: str) -> frozenset[str]:
    return word_set(" ".join(getattr(dialect.vocabulary, kind) for dialect in DIALECTS))


CHOICES = _declared("choices") | word_set("role type ttl model object status service_tier tool_choice mode error.code")
ID_FIELDS = _declared("ids") | {"id"}
OPAQUE_FIELDS = _declared("opaque") | {"signature"}
COUNTS = _declared("figures") | USAGE_FIELDS
CONTENT = _declared("content") | word_set("arguments input json response result metadata schema parameters")

ID_PREFIXES = word_set(
    """
    msg msgbatch req resp rs fc ws ctc cmp mcp call toolu srvtoolu mcptoolu tooluse tool chatcmpl cmpl gen file batch
    conv thread run step asst vs container cntr
    """
)
"""What the providers' ids start with."""

SCHEMA_WORDS = word_set(
    """
    type properties required description title items enum default format additionalProperties anyOf oneOf allOf
    $defs $ref $schema definitions json object array string integer number boolean null
    """
)
NAMING = word_set("properties $defs definitions")
"""A schema's fields whose keys are the application's names."""

CARRIERS = CONTENT | word_set("content text output data id name message prompt")
"""Fields in which even a bare number is content."""

FIELDS = word_set(
    """
    llm_string content text name description index data url format output summary defer_loading prompt max_tokens
    max_output_tokens temperature top_p top_k stream store message error code reason created
    """
).union(
    *(CHOICES, ID_FIELDS, OPAQUE_FIELDS, COUNTS, CONTENT, _declared("others")),
    *(path.split(".") for dialect in DIALECTS for path, _, _ in dialect.layout),
    (dialect.wrapper for dialect in DIALECTS if dialect.wrapper),
    (dialect.marker.name for dialect in DIALECTS if dialect.marker),
)
