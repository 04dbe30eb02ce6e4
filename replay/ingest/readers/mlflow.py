"""MLflow's traces, as `Trace.to_json` writes them. A table from `search_traces` has that in its column `trace`."""

from replay.ingest.traces.reader import ExportReader
from replay.ingest.traces.spans import Span, decoded, hex_id, label, names_in
from replay.model.jsontext import Json, JsonObject, as_dict, as_text, dig


class MlflowReader(ExportReader):
    title = "MLflow traces"
    lists = ("traces",)

    @staticmethod
    def is_record(record: Json) -> bool:
        trace = _trace(record)
        return "info" in trace and type(dig(trace, "data.spans")) is list

    def take(self, number: int | None, record: Json) -> None:
        trace = _trace(record)
        info = as_dict(trace["info"])
        trace_id = label(info.get("trace_id") or info.get("request_id"))
        self.spans.name(trace_id, names_in(as_dict(info.get("trace_metadata") or info.get("request_metadata"))))
        for span in map(as_dict, trace["data"]["spans"]):
            self.spans.add(self._span(number, trace_id, span), self.file, number)

    def _span(self, number: int | None, trace: str, span: JsonObject) -> Span:
        """The second name of each field is MLflow 2's."""
        has_failed = "ERROR" in as_text(dig(span, "status.code") or span.get("status_code"))
        message = as_text(dig(span, "status.message") or span.get("status_message"))
        return Span(
            trace=trace,
            id=hex_id(label(span.get("span_id") or dig(span, "context.span_id"))),
            parent=hex_id(label(span.get("parent_span_id") or span.get("parent_id"))),
            name=label(span.get("name")),
            scope="mlflow",
            attributes=as_dict(span.get("attributes")),
            started=self.file.time(number, "a start time", span.get("start_time_unix_nano") or span.get("start_time")),
            ended=self.file.time(number, "an end time", span.get("end_time_unix_nano") or span.get("end_time")),
            error=(message or "the call failed") if has_failed else "",
        )


def _trace(record: Json) -> JsonObject:
    return as_dict(decoded(dig(record, "trace") or record))
