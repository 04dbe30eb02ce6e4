"""What each cause code means, with a broken example and its repair."""

from msgspec import Struct

from replay.report.lines import Line, Span, paragraph


class Explanation(Struct, frozen=True):
    title: str
    meaning: str
    broken: str
    repaired: str


EXPLANATIONS = {
    "model-changed": Explanation(
        "The conversation moved to another model.",
        "Each model has a cache of its own, so the new one is sent the whole history at full price. A cheaper model "
        "can cost more for one turn than staying would have. Fallbacks and routers switch unasked.",
        'model = "claude-haiku-4-5" if is_easy(question) else "claude-sonnet-4-6"\nreply = ask(model, history)',
        "# The cheap model gets a short brief, and the history stays where it is cached.\n"
        'note = ask("claude-haiku-4-5", [brief(question)])\nreply = ask("claude-sonnet-4-6", [*history, user(note)])',
    ),
    "tools-changed": Explanation(
        "A tool was added, removed or edited.",
        "Tools are rendered first, so any change to them spoils the system prompt and the history as well. Tool "
        "servers that connect late and modes with tool sets of their own are the usual reasons.",
        'tools = read_tools if mode == "plan" else read_tools + write_tools',
        'tools = read_tools + write_tools\nhistory.append(user("You are in plan mode: do not use the writing tools."))',
    ),
    "tools-reordered": Explanation(
        "The same tools were sent in another order.",
        "Order is part of the prompt. A Python set is ordered differently in each process, and tool servers list "
        "their tools in the order in which they answer.",
        "tools = list({*builtin_tools, *server_tools})",
        "tools = sorted({*builtin_tools, *server_tools}, key=lambda tool: tool.name)",
    ),
    "key-order": Explanation(
        "Equal JSON was sent with its keys in another order.",
        "Tool schemas and tool inputs reach the model as text, keys in the order sent. Go maps, Swift dictionaries "
        "and PostgreSQL's jsonb all reorder keys. Anthropic documents this; for other providers it is suspected.",
        "CREATE TABLE messages (content jsonb);  -- returns keys in its own order",
        "CREATE TABLE messages (content json);  -- keeps the text as it was",
    ),
    "volatile-value": Explanation(
        "A time, date, id, counter, temporary path or signature changed.",
        "The cache matches from the first character, so one value that changes spoils all that follows it. Moving it "
        "to the first user message saves only the system prompt. Put it in the newest message, and leave it there.",
        'system = f"You are a support agent. The time is {now()}."',
        'system = "You are a support agent."\nhistory.append(user(f"{question}\\n\\nThe time is {now()}."))',
    ),
    "system-changed": Explanation(
        "The system prompt was edited.",
        "The history is rendered after the system prompt, so it is lost too. Memory, retrieved text and mode "
        "instructions that are rebuilt on each turn are the usual reasons, as is a summariser's own prompt.",
        "system = BASE + render(memories)",
        'system = BASE\nhistory.append(user(f"New memories:\\n{render(new_memories)}"))',
    ),
    "history-edited": Explanation(
        "Old content was changed, inserted, or cut from a message.",
        "All that follows the edit is billed again. Shortening old tool results, and reminders that move to the newest "
        "message on each turn, both do this.",
        "for message in history[:-4]:\n    message.content = message.content[:500]",
        "# Shorten a result once, before it is first sent.\nhistory.append(tool_result(output[:2000]))",
    ),
    "history-reordered": Explanation(
        "Old content moved within the history.",
        "The prompt is spoiled from the first block that moved. It happens when parallel results are rebuilt in the "
        "order in which they finished, or when messages are loaded with no ORDER BY.",
        'rows = db.execute("SELECT * FROM messages WHERE thread = ?", [thread])',
        'rows = db.execute("SELECT * FROM messages WHERE thread = ? ORDER BY position", [thread])',
    ),
    "history-dropped": Explanation(
        "Whole messages were removed from the history.",
        "A sliding window moves the start of the history on every turn, so none of it is ever read. Reading a long "
        "history from the cache usually costs less than sending a short one afresh.",
        "messages = history[-20:]",
        "if len(history) > 60:  # One miss in forty messages.\n    history = history[-20:]\nmessages = history",
    ),
    "thinking-dropped": Explanation(
        "Reasoning blocks left the history.",
        "Either the client rebuilt the history without them, or the server removed them: older Claude models, and "
        "OpenAI models with reasoning.context set to current_turn, do so when a new user message arrives.",
        'history.append({"role": "assistant", "content": [b for b in reply.content if b.type != "thinking"]})',
        'history.append({"role": "assistant", "content": reply.content})',
    ),
    "compaction": Explanation(
        "The history was replaced by a summary.",
        "One miss is the price of compaction. It grows when the summariser has its own system prompt or no tools, "
        "because it then cannot read the history that it summarises.",
        'summary = ask(system="Summarise this.", messages=history)',
        'summary = ask(system=SYSTEM, tools=TOOLS, messages=[*history, user("Summarise this conversation.")])',
    ),
    "setting-changed": Explanation(
        "A parameter or header that is part of the cache key changed.",
        "The provider renders some settings into the prompt: the output schema, tool_choice, thinking and effort "
        "among them. Sampling, max_tokens, stream and metadata are safe to vary.",
        'ask(history, tool_choice={"type": "any"} if must_act else {"type": "auto"})',
        'ask([*history, user("Use a tool now.")] if must_act else history, tool_choice={"type": "auto"})',
    ),
    "reply-altered": Explanation(
        "The model's reply went back changed.",
        "Some servers keep the tokens that they generated in the cache. If the reply is parsed and written out "
        "again, it no longer matches them, although each request only appends to the one before.",
        'call["function"]["arguments"] = json.dumps(json.loads(arguments), sort_keys=True)',
        'call["function"]["arguments"] = arguments',
    ),
    "server-edit": Explanation(
        "The provider edited the context itself.",
        "Context editing and automatic truncation remove old content on the server. The cache breaks there, with no "
        "change in your request.",
        'edit = {"type": "clear_tool_uses_20250919", "trigger": {"type": "input_tokens", "value": 30000}}',
        'edit = {"type": "clear_tool_uses_20250919", "trigger": {"type": "input_tokens", "value": 100000},\n'
        '        "clear_at_least": {"type": "input_tokens", "value": 40000}}',
    ),
    "expired": Explanation(
        "The pause between two calls outlasted the cache.",
        "An entry's clock starts when the request that wrote or last read it starts. Approvals, slow tools and "
        "rate limiters all count. A longer lifetime costs more for each write; `replay whatif` tells whether it pays.",
        'cache_control = {"type": "ephemeral"}  # Five minutes.\ninterrupt("Approve this refund?")',
        'cache_control = {"type": "ephemeral", "ttl": "1h"}\ninterrupt("Approve this refund?")',
    ),
    "lookback": Explanation(
        "The cached entry lies too far behind the marker.",
        "From each marker, the provider looks for an entry at 20 positions and no further. A turn that adds more "
        "blocks than that puts the previous turn's entry out of reach.",
        "mark(history[-1])",
        "mark(history[previous_length - 1])  # Where the last request had its marker.\nmark(history[-1])",
    ),
    "no-breakpoint": Explanation(
        "Nothing in the request asks for caching.",
        "Claude caches nothing unless the request has a marker, and neither does OpenAI's explicit mode. In "
        "LangChain, AnthropicPromptCachingMiddleware adds the markers.",
        "client.messages.create(model=model, system=system, messages=history)",
        'client.messages.create(model=model, system=system, messages=history, cache_control={"type": "ephemeral"})',
    ),
    "below-minimum": Explanation(
        "The prefix is shorter than the model's minimum.",
        "Providers cache from 512 to 4,096 tokens up, by model, and ignore shorter prefixes without a word. The "
        "minimum counts everything before the marker.",
        "mark(system)  # 600 tokens, ahead of 9,000 tokens of history.",
        "mark(history[-1])  # Covers tools, system prompt and history.",
    ),
    "breakpoint-misplaced": Explanation(
        "The shared part never ended at a marker, or the marker moved back.",
        "Entries are written at markers and nowhere else. If the only marker follows text that varies, each request "
        "writes an entry that no other can read.",
        "content = [text(RUBRIC), mark(text(item))]",
        "content = [mark(text(RUBRIC)), text(item)]",
    ),
    "too-many-breakpoints": Explanation(
        "The request has more than four markers.",
        "Claude refuses the call. Markers pile up when they are saved with the history, or when middleware adds its "
        "own. A top-level cache_control counts as one.",
        "history.append(mark(user(question)))",
        "history.append(user(question))\nmessages = [*history[:-1], mark(copy(history[-1]))]",
    ),
    "concurrent": Explanation(
        "The call started before the entry that it needed was written.",
        "An entry can be read once the reply of the request that writes it has begun. Requests that start together "
        "all miss, and all pay to write the same prefix.",
        "await asyncio.gather(*(ask(item) for item in items))",
        "await ask(items[0])\nawait asyncio.gather(*(ask(item) for item in items[1:]))",
    ),
    "cache-identity": Explanation(
        "The call reached another cache.",
        "Caches are separate for each workspace, region and upstream, and on newer OpenAI models for each "
        "prompt_cache_key. Routers and pools of keys move a conversation between them.",
        "client = random.choice(clients)",
        "client = clients[zlib.crc32(thread_id.encode()) % len(clients)]",
    ),
    "varying-start": Explanation(
        "Requests share a long text, but something that varies comes ahead of it.",
        "A cache matches from the first character on. A user's name above the instructions, or a question above the "
        "document, makes each request pay for all that follows. This is advice, and counts as no miss.",
        'prompt = f"{question}\\n\\n{document}"',
        'prompt = f"{document}\\n\\n{question}"',
    ),
    "response-cache-miss": Explanation(
        "LangChain's response cache missed on a key that was nearly an earlier one.",
        "Its key is the whole of each message, metadata and ids included, and all the model's settings. A hit there "
        "saves the whole call. replay sees it through replay.watch_cache.",
        'model.invoke([HumanMessage(question, additional_kwargs={"trace": trace_id})])',
        'model.invoke([HumanMessage(question)], config={"metadata": {"trace": trace_id}})',
    ),
    "response-cache-tenant": Explanation(
        "LangChain's response cache served one tenant an entry that another wrote.",
        "The key does not say who asked. With a semantic cache, or a prompt that stands for private data, one "
        "customer can be given another's answer.",
        "set_llm_cache(shared_cache)",
        "model = ChatAnthropic(model=name, cache=caches[tenant])",
    ),
    "response-cache-tools": Explanation(
        "Calls with different tools share a key in LangChain's response cache.",
        "The cached reply may call a tool that this agent lacks, or ignore one that it has. It happens when a cache "
        "leaves llm_string out of its key, or when tools are added below the cache.",
        "def lookup(self, prompt, llm_string):\n    return self.entries.get(prompt)",
        "def lookup(self, prompt, llm_string):\n    return self.entries.get((prompt, llm_string))",
    ),
    "response-cache-personal-data": Explanation(
        "A key in LangChain's response cache holds personal data.",
        "The cache stores each prompt as it reaches the model object. Redaction in an HTTP hook or a gateway comes "
        "too late for it, so addresses and numbers stay in the cache's database.",
        "model = ChatOpenAI(cache=cache, http_client=redacting_client)",
        "chain = redact | ChatOpenAI(cache=cache)",
    ),
    "unexplained": Explanation(
        "The provider missed, and nothing that replay can see accounts for it.",
        "Automatic caches are best effort: entries are evicted, and requests land on other machines. A few such "
        "misses are normal there. On Claude they are rare, so look for a gateway that changes "
        "requests after they were logged.",
        "client.responses.create(model=model, input=history)",
        "client.responses.create(model=model, input=history, prompt_cache_key=thread_id)",
    ),
}


def explanation_lines(code: str, width: int | None) -> list[Line]:
    page = EXPLANATIONS[code]
    return [
        *paragraph([Span(code, "warn"), Span(": ")], page.title, width, "bold"),
        [],
        *paragraph([], page.meaning, min(width or 100, 100)),
        [],
        [Span("Broken:", "bad")],
        *([Span(f"    {line}")] for line in page.broken.split("\n")),
        [],
        [Span("Repaired:", "good")],
        *([Span(f"    {line}")] for line in page.repaired.split("\n")),
    ]
