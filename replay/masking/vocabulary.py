"""The words of the providers' APIs. In a body without content, every other word is hashed."""

from replay.providers.gemini import SIGNATURES


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


CHOICES = word_set(
    """
    role type ttl model modelId modelVersion provider object status stop_reason stopReason finish_reason finishReason
    service_tier speed effort reasoning_effort verbosity tool_choice mode display inference_geo anthropic_version
    anthropic_beta prompt_cache_retention thinking_level thinkingLevel mediaResolution media_type mimeType mime_type
    detail truncation include reasoning.context reasoning.summary prompt_cache_diagnostics.reason error.code
    image.format document.format video.format
    """
)
"""Fields, some with the field that holds them, whose value is a word of the API's own."""

ID_FIELDS = word_set(
    "id tool_use_id tool_call_id call_id toolUseId responseId previous_response_id previous_interaction_id"
)
ID_PREFIXES = word_set(
    """
    msg msgbatch req resp rs fc ws ctc cmp mcp call toolu srvtoolu mcptoolu tooluse tool chatcmpl cmpl gen file batch
    conv thread run step asst vs container cntr
    """
)
"""What the providers' ids start with."""

OPAQUE_FIELDS = word_set("signature encrypted_content redactedContent").union(SIGNATURES)
"""Fields that hold ciphertext, which the provider wants back unchanged."""

COUNTS = word_set("usage usageMetadata timings metrics")
"""Fields that hold only the provider's figures."""

CONTENT = word_set(
    """
    args arguments input input_examples json response result metadata variables labels
    input_schema inputSchema output_schema schema parameters parameters_json_schema parametersJsonSchema
    responseSchema responseJsonSchema
    """
)
"""Fields in whose object the application chooses the names and the numbers too."""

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

FIELDS = (CHOICES | COUNTS | CONTENT) | word_set(
    """
    llm_string
    messages system tools functions instructions contents systemInstruction system_instruction request toolConfig
    content text parts name id description function custom strict index source data url image_url file_id file
    cache_control prompt_cache_breakpoint cachePoint defer_loading caller citations is_error signature thinking
    tool_use_id tool_call_id tool_calls call_id output summary encrypted_content refusal annotations logprobs
    reasoning reasoning_content reasoning_details thinking_blocks provider_specific_fields
    internal_chat_message_metadata_passthrough
    toolSpec systemTool toolUse toolUseId toolResult toolChoice auto any tool reasoningContent reasoningText
    redactedContent image document video bytes format inferenceConfig maxTokens outputConfig textFormat
    additionalModelRequestFields reasoningConfig guardrailConfig
    functionDeclarations function_declarations functionCall function_call functionResponse function_response
    inlineData inline_data fileData file_data thought thoughtSignature thought_signature googleSearch codeExecution
    cachedContent generationConfig generation_config thinkingConfig thinkingBudget includeThoughts maxOutputTokens
    functionCallingConfig allowedFunctionNames previous_interaction_id steps candidates responseId
    max_tokens max_completion_tokens max_output_tokens temperature top_p top_k stream stream_options include_usage
    store budget_tokens output_config output_format task_budget mcp_servers context_management context edits
    disable_parallel_tool_use parallel_tool_calls response_format json_schema chat_template_kwargs enable_thinking
    lora cache_prompt cache_salt id_slot prompt prompt_cache_key prompt_cache_options previous_response_id
    conversation thread previous_message_id
    choices message error code reason created created_at x_groq diagnostics cache_miss_reason applied_edits
    input_transformations prompt_cache_diagnostics
    """
)
