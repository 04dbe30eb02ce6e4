"""OpenTelemetry's spans and events, as the collector's file exporter writes them."""

from replay.ingest.traces.reader import TraceReader
from replay.model.jsontext import Json, as_dict, as_list, dig


class OtlpReader(TraceReader):
    title = "OpenTelemetry traces (OTLP JSON)"

    @staticmethod
    def recognises(batch: Json) -> bool:
        is_tempos = any(dig(each, "scopeSpans") for each in as_list(dig(batch, "batches"))[:1])
        return is_tempos or not as_dict(batch).keys().isdisjoint(("resourceSpans", "resourceLogs", "resourceMetrics"))

    def feed(self, number: int | None, line: bytes) -> None:
        from replay.ingest.traces.otlp_json import MessageEvent, contents

        for each in contents(line):
            if isinstance(each, MessageEvent):
                self.spans.add_message(each.span, each.time, each.name, each.message, self.file)
            else:
                self.spans.add(each, self.file, number)
