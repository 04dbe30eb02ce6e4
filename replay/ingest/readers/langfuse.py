"""Langfuse's observations and traces, from its UI, its API or blob storage. What its SDK sends is OTLP."""

from replay.ingest.traces.reader import ExportReader
from replay.ingest.traces.spans import Names, Span, decoded, label, names_in
from replay.model.jsontext import Json, JsonObject, as_dict, as_list, as_text


class LangfuseReader(ExportReader):
    title = "Langfuse observations"
    lists = ("data", "observations")

    @staticmethod
    def is_record(record: Json) -> bool:
        return _kind(_fields(record)) != ""

    def take(self, number: int | None, record: Json) -> None:
        fields = _fields(record)
        kind = _kind(fields)
        if kind == "observation":
            self.spans.add(self._span(number, fields), self.file, number)
        elif kind == "score":
            self.file.intake.other_entries += 1
        else:
            trace = _fields(fields["trace"]) if kind == "download" else fields
            names = Names(label(trace.get("sessionid")), release=label(trace.get("release")))
            self.spans.name(label(trace.get("id")), names | names_in(as_dict(decoded(trace.get("metadata")))))
            for each in as_list(decoded(fields.get("observations") or trace.get("observations"))):
                if _kind(_fields(each)) == "observation":  # A list of traces has only their ids.
                    self.take(number, each)

    def _span(self, number: int | None, fields: JsonObject) -> Span:
        attributes = {
            "langfuse.observation.type": fields["type"],
            "langfuse.observation.input": fields.get("input"),
            "langfuse.observation.output": fields.get("output"),
            "langfuse.observation.model.name": fields.get("providedmodelname") or fields.get("model"),
            "langfuse.observation.model.parameters": fields.get("modelparameters"),
            "langfuse.observation.usage_details": decoded(fields.get("usagedetails")) or fields.get("usage"),
            "session.id": fields.get("sessionid"),
            "langfuse.release": fields.get("release"),
            "metadata": fields.get("metadata"),
        }
        has_failed = as_text(fields.get("level")).upper() == "ERROR"
        return Span(
            trace=label(fields["traceid"]),
            id=label(fields["id"]),
            parent=label(fields.get("parentobservationid")),
            name=label(fields.get("name")),
            scope="langfuse",
            attributes=attributes,
            started=self.file.time(number, "its start time", fields["starttime"]),
            ended=self.file.time(number, "its end time", fields.get("endtime")),
            error=(as_text(fields.get("statusmessage")) or "the call failed") if has_failed else "",
            is_rewritten=True,
        )


def _fields(record: Json) -> JsonObject:
    """The API and the UI write `traceId`, and blob storage `trace_id`."""
    return {str(key).replace("_", "").lower(): value for key, value in as_dict(record).items()}


def _kind(fields: JsonObject) -> str:
    keys = fields.keys()
    if keys >= {"id", "traceid", "type", "starttime"}:
        return "observation"
    if keys >= {"trace", "observations"}:
        return "download"
    if keys >= {"id", "traceid", "datatype", "timestamp"}:
        return "score"
    telling = ("bookmarked", "htmlpath", "observations", "projectid")
    return "trace" if keys >= {"id", "timestamp", "sessionid"} and not keys.isdisjoint(telling) else ""
