"""LangSmith's runs, from its SDK, its API or a bulk export."""

from replay.ingest.traces.reader import ExportReader
from replay.ingest.traces.spans import Span, decoded, label
from replay.model.jsontext import Json, JsonObject, as_dict, as_list, as_text


class LangSmithReader(ExportReader):
    title = "LangSmith runs"
    lists = ("runs", "items", "data")

    @staticmethod
    def is_record(record: Json) -> bool:
        return as_dict(record).keys() >= {"id", "run_type"}

    def take(self, number: int | None, run: Json) -> None:
        """A run gets the attributes under which LangSmith's SDK would send it as OTLP."""
        extra = as_dict(decoded(run.get("extra")))
        metadata = as_dict(extra.get("metadata") or decoded(run.get("metadata")))
        attributes = {f"langsmith.metadata.{key}": value for key, value in metadata.items()} | _token_columns(run)
        attributes |= {
            "langsmith.span.kind": run["run_type"],
            "gen_ai.prompt": run.get("inputs"),
            "gen_ai.completion": run.get("outputs"),
            "invocation_params": extra.get("invocation_params") or metadata.get("ls_invocation_params"),
            "thread_id": run.get("thread_id"),
        }
        span = Span(
            trace=label(run.get("trace_id")),
            id=label(run["id"]),
            parent=label(run.get("parent_run_id")),
            name=label(run.get("name")),
            scope="langsmith",
            attributes=attributes,
            started=self.file.time(number, "start_time", run.get("start_time")),
            ended=self.file.time(number, "end_time", run.get("end_time")),
            error=as_text(run.get("error")).partition("Traceback (most recent")[0].strip() or as_text(run.get("error")),
            is_rewritten=True,
        )
        self.spans.add(span, self.file, number)
        for child in filter(self.is_record, as_list(run.get("child_runs"))):
            self.take(number, child)


def _token_columns(run: JsonObject) -> JsonObject:
    """The server adds these, so an export may have them without `outputs`."""
    details = as_dict(decoded(run.get("prompt_token_details")))
    counts = {key: run.get(key) for key in ("prompt_tokens", "completion_tokens")}
    counts |= {f"input_token_details.{key}": value for key, value in details.items()}
    return {f"gen_ai.usage.{key}": value for key, value in counts.items()}
