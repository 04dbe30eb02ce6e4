"""Prometheus metrics of a watched folder, by agent."""

from collections import Counter as Tally
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, disable_created_metrics, start_http_server

from replay.diagnosis.findings import totals_of
from replay.diagnosis.results import CallReport
from replay.errors import ReplayError
from replay.monitor.alerts import Alert, grouped
from replay.wording import brief

MAX_AGENTS = 100
OTHER_AGENTS = "(other)"
_UNNAMED_AGENT = "(unnamed)"
_LATENCY_BUCKETS_S = (0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300)


class Metrics:
    def __init__(self, printable: Callable[[str], str]) -> None:
        """`printable` makes an agent's name, which comes from the log, safe to show as a label."""
        self._printable = printable
        self.registry = CollectorRegistry()
        self._agents: set[str] = set()
        self._calls = self._counter("calls", "Calls to a model.", "verdict")
        self._tokens = self._counter("tokens", "Tokens billed: read, written, uncached input and output.", "kind")
        self._expected = self._counter("expected_tokens", "Tokens that calls should have read from the cache.")
        self._lost = self._counter("lost_tokens", "Expected tokens that were not read.", "cause")
        self._misses = self._counter("misses", "Calls that read less than they should have.", "cause")
        self._cost = self._counter("cost_usd", "Dollars spent, where the price is known.")
        self._lost_usd = self._counter("lost_usd", "Dollars that misses cost.", "cause")
        self._hit_rate = self._gauge("hit_rate", "Tokens read over all input tokens, in the latest calls.")
        self._reuse_rate = self._gauge("reuse_rate", "Tokens read over tokens expected, in the latest calls.")
        self._alerts = self._gauge("alerts", "Alerts that the latest calls raise.", "kind", "level")
        self._latency = Histogram(
            "replay_latency_seconds",
            "How long the provider took.",
            ["agent"],
            registry=self.registry,
            buckets=_LATENCY_BUCKETS_S,
        )
        self._shown: dict[Gauge, set[tuple[str, ...]]] = defaultdict(set)

    def serve(self, port: int) -> str:
        """Serve on loopback for as long as the process lasts, and return the address."""
        disable_created_metrics()  # type: ignore[no-untyped-call]
        try:
            server, _ = start_http_server(port, "127.0.0.1", self.registry)
        except OSError as error:
            raise ReplayError(f"cannot serve metrics on port {port}: {error.strerror or error}") from error
        return f"http://127.0.0.1:{server.server_port}/metrics"

    def add(self, calls: Iterable[CallReport], latest: Iterable[CallReport], alerts: Sequence[Alert]) -> None:
        """Count new `calls`. Rates are those of the `latest` calls, and `alerts` are all that are active."""
        for call in calls:
            self._count(call)
        by_agent = grouped(latest, lambda call: self._label(call.agent))
        totals = {(agent,): totals_of(own) for agent, own in by_agent.items()}
        self._set(self._hit_rate, {agent: each.hit_rate for agent, each in totals.items()})
        self._set(self._reuse_rate, {agent: each.reuse_rate for agent, each in totals.items()})
        self._set(self._alerts, dict(Tally((self._label(a.agent), a.kind, a.level) for a in alerts)))

    def _count(self, call: CallReport) -> None:
        agent = self._label(call.agent)
        self._calls.labels(agent, call.verdict).inc()
        read, written = call.read_tokens or 0, call.written_tokens or 0
        uncached = max((call.input_tokens or 0) - read - written, 0)
        kinds = {"read": read, "written": written, "uncached": uncached, "output": call.output_tokens or 0}
        for kind, tokens in kinds.items():
            self._tokens.labels(agent, kind).inc(tokens)
        self._expected.labels(agent).inc(call.expected_tokens or 0)
        self._cost.labels(agent).inc(max(call.cost_usd or 0, 0))
        if call.latency_ms is not None:
            self._latency.labels(agent).observe(call.latency_ms / 1000)
        if call.missed and (cause := call.main_cause):
            self._misses.labels(agent, cause.code).inc()
            self._lost.labels(agent, cause.code).inc(max(call.lost_tokens or 0, 0))
            self._lost_usd.labels(agent, cause.code).inc(max(call.lost_usd or 0, 0))

    def _set(self, gauge: Gauge, values: dict[tuple[str, ...], float | None]) -> None:
        """What is unknown now is left out, and is not shown as zero."""
        known = {labels: value for labels, value in values.items() if value is not None}
        for labels, value in known.items():
            gauge.labels(*labels).set(value)
        for labels in self._shown[gauge] - known.keys():
            gauge.remove(*labels)
        self._shown[gauge] = set(known)

    def _label(self, agent: str) -> str:
        label = self._printable(brief(agent, 100)) or _UNNAMED_AGENT
        if len(self._agents) < MAX_AGENTS:
            self._agents.add(label)
        return label if label in self._agents else OTHER_AGENTS

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"replay_{name}", meaning, ["agent", *labels], registry=self.registry)

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"replay_{name}", meaning, ["agent", *labels], registry=self.registry)
