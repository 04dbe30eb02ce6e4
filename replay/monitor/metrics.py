"""Prometheus metrics of a watched folder, by agent. Calls are only added up here, and a scrape does the rest."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import accumulate

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from replay.diagnosis.results import CallReport
from replay.diagnosis.totals import totals_of
from replay.errors import ReplayError
from replay.monitor.live import Monitor
from replay.monitor.shortfalls import Shortfalls
from replay.wording import brief

MAX_AGENTS = 100
OTHER_AGENTS = "(other)"
_UNNAMED_AGENT = "(unnamed)"
_LATENCY_BUCKETS_S = (0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300, float("inf"))
_COUNTERS = {
    "calls": ("Calls to a model.", "verdict"),
    "tokens": ("Tokens billed: read, written, uncached input and output.", "kind"),
    "expected_tokens": ("Tokens that calls should have read from the cache.",),
    "lost_tokens": ("Expected tokens that were not read.", "cause"),
    "misses": ("Calls that read less than they should have.", "cause"),
    "cost_usd": ("Dollars spent, where the price is known.",),
    "lost_usd": ("Dollars that misses cost.", "cause"),
}

Series = Mapping[tuple[str, ...], float | None]


class Metrics(Collector):
    def __init__(self, monitor: Monitor, shortfalls: Shortfalls, printable: Callable[[str], str]) -> None:
        """`printable` makes an agent's name, which comes from the log, safe to show as a label."""
        self._monitor = monitor
        self._shortfalls = shortfalls
        self._shown = lru_cache(10_000)(lambda agent: printable(brief(agent, 100)) or _UNNAMED_AGENT)
        self._agents: set[str] = set()
        self._sums = {name: defaultdict[tuple[str, ...], float](float) for name in _COUNTERS}
        self._latencies = defaultdict[str, list[float]](lambda: [0] * (len(_LATENCY_BUCKETS_S) + 1))
        """The calls in each bucket, and then their seconds."""
        self.registry = CollectorRegistry()
        self.registry.register(self)

    def serve(self, port: int) -> str:
        """Serve on loopback for as long as the process lasts, and return the address."""
        try:
            server, _ = start_http_server(port, "127.0.0.1", self.registry)
        except OSError as error:
            raise ReplayError(f"cannot serve metrics on port {port}: {error.strerror or error}") from error
        return f"http://127.0.0.1:{server.server_port}/metrics"

    def add(self, calls: Iterable[CallReport]) -> None:
        sums, tokens = self._sums, self._sums["tokens"]
        for call in calls:
            if len(self._agents) < MAX_AGENTS:
                self._agents.add(self._shown(call.agent))
            agent, read, written = self._label(call.agent), call.read_tokens or 0, call.written_tokens or 0
            tokens[agent, "read"] += read
            tokens[agent, "written"] += written
            tokens[agent, "uncached"] += max((call.input_tokens or 0) - read - written, 0)
            tokens[agent, "output"] += call.output_tokens or 0
            sums["expected_tokens"][agent,] += call.expected_tokens or 0
            sums["cost_usd"][agent,] += max(call.cost_usd or 0, 0)
            if call.latency_ms is not None:
                latencies, seconds = self._latencies[agent], call.latency_ms / 1000
                latencies[bisect_left(_LATENCY_BUCKETS_S, seconds)] += 1
                latencies[-1] += seconds
            if call.missed and (cause := call.main_cause):
                sums["misses"][agent, cause.code] += 1
                sums["lost_tokens"][agent, cause.code] += max(call.lost_tokens or 0, 0)
                sums["lost_usd"][agent, cause.code] += max(call.lost_usd or 0, 0)
            sums["calls"][agent, call.verdict] += 1

    def collect(self) -> Iterator[Metric]:
        """In the server's thread, so it copies what `add` changes."""
        for name, (meaning, *labels) in _COUNTERS.items():
            yield _family(CounterMetricFamily, name, meaning, self._sums[name].copy(), "agent", *labels)
        yield from self._rates()
        alerts = Counter((self._label(alert.agent), alert.kind, alert.level) for alert in self._monitor.active())
        meaning = "Alerts that the latest calls raise."
        yield _family(GaugeMetricFamily, "alerts", meaning, dict(alerts.items()), "agent", "kind", "level")
        yield self._latency()
        yield from self._own_state()

    def _rates(self) -> Iterator[Metric]:
        latest = defaultdict[str, list[CallReport]](list)
        for agent, calls in self._monitor.latest().items():
            latest[self._label(agent)] += calls
        totals = {agent: totals_of(calls) for agent, calls in latest.items()}
        for name, whole in (("hit_rate", "all input tokens"), ("reuse_rate", "tokens expected")):
            rates: Series = {(agent,): getattr(each, name) for agent, each in totals.items()}
            yield _family(GaugeMetricFamily, name, f"Tokens read over {whole}, in the latest calls.", rates, "agent")

    def _latency(self) -> Metric:
        family = HistogramMetricFamily("replay_latency_seconds", "How long the provider took.", labels=["agent"])
        for agent, (*counts, seconds) in self._latencies.copy().items():
            buckets = zip(map(floatToGoString, _LATENCY_BUCKETS_S), accumulate(counts), strict=True)
            family.add_metric([agent], list(buckets), seconds)
        return family

    def _own_state(self) -> Iterator[Metric]:
        own = self._shortfalls
        yield GaugeMetricFamily("replay_behind_seconds", "How long the oldest unread line has waited.", own.behind_s)
        yield GaugeMetricFamily("replay_unread_bytes", "Written to the logs, and not read yet.", own.unread_bytes)
        meaning = "Conversations that went on after being forgotten."
        yield CounterMetricFamily("replay_forgotten_conversations", meaning, own.lost)

    def _label(self, agent: str) -> str:
        return label if (label := self._shown(agent)) in self._agents else OTHER_AGENTS


def _family(
    kind: type[CounterMetricFamily | GaugeMetricFamily], name: str, meaning: str, series: Series, *labels: str
) -> Metric:
    """What is unknown is left out, and is not shown as zero."""
    family = kind(f"replay_{name}", meaning, labels=labels)
    for values, value in series.items():
        if value is not None:
            family.add_metric(values, value)
    return family
