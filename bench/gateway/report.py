"""Sums up the rounds, and judges the targets."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

from bench.gateway.workloads import WORKLOADS, Figures
from bench.suite import Report, Spread, table

# By workload, then by peer, one entry for each round.
type Results = Mapping[str, Mapping[str, list[Figures]]]

NGINX = ("nginx", "nginx-unbuffered")


@dataclass(frozen=True)
class Target:
    """Drover's figure, divided by that of the best of `rivals` if there are any, and its limit."""

    title: str
    workload: str
    figure: str
    limit: float
    rivals: tuple[str, ...] = ()


TARGETS = [
    Target("4 KB request, CPU over nginx's", "4kb", "cpu_us", 1.0, NGINX),
    Target("200 KB request, CPU over nginx's", "200kb", "cpu_us", 1.5, NGINX),
    Target("Streamed chunk, CPU over nginx's", "streams", "cpu_us", 1.0, NGINX),
    Target("4 KB request, CPU over vllm-router's", "4kb", "cpu_us", 0.1, ("vllm-router",)),
    Target("200 KB request, CPU over vllm-router's", "200kb", "cpu_us", 0.1, ("vllm-router",)),
    Target("Memory per open stream, KB", "open-streams", "stream_kb", 32),
    Target("Memory when idle, MB", "open-streams", "idle_mb", 25),
]


@dataclass(frozen=True)
class Verdict:
    target: str
    limit: float
    outcome: str = "skipped"
    measured: Spread | None = None
    against: str | None = None


def judge(target: Target, results: Results) -> Verdict:
    series = {
        peer: [figures[target.figure] for figures in rounds]
        for peer, rounds in results.get(target.workload, {}).items()
    }
    rivals = [rival for rival in target.rivals if rival in series]
    if "drover" not in series or (target.rivals and not rivals):
        return Verdict(target.title, target.limit)
    values = series["drover"]
    best = min(rivals, key=lambda rival: Spread.of(series[rival]).median, default=None)
    if best:
        values = [ours / theirs for ours, theirs in zip(values, series[best], strict=True)]
    measured = Spread.of(values)
    outcome = "met" if measured.median <= target.limit else "missed"
    return Verdict(target.title, target.limit, outcome, measured, best)


def _spreads(rounds: list[Figures]) -> dict[str, Spread]:
    return {name: Spread.of([figures[name] for figures in rounds]) for name in rounds[0]}


def summarize(
    results: Results, skipped: Mapping[str, str], settings: Mapping[str, object]
) -> Report:
    verdicts = [judge(target, results) for target in TARGETS]
    described = ", ".join(f"{name} {value}" for name, value in settings.items())
    sections = [f"Settings: {described}. Figures are medians, with the range over the rounds."]
    for name, by_peer in results.items():
        columns = WORKLOADS[name].columns
        rows: list[list[object]] = [
            [peer, *(_spreads(rounds)[figure] for figure in columns)]
            for peer, rounds in by_peer.items()
        ]
        sections += [f"### {WORKLOADS[name].title}", table(["Proxy", *columns.values()], rows)]
    sections += [f"{peer} was skipped: {reason}." for peer, reason in skipped.items()]
    sections += [
        "### Targets",
        table(
            ["Target", "Limit", "Measured", "Against", "Outcome"],
            ([v.target, v.limit, v.measured or "", v.against or "", v.outcome] for v in verdicts),
        ),
    ]
    medians = {
        name: {
            peer: {figure: asdict(spread) for figure, spread in _spreads(rounds).items()}
            for peer, rounds in by_peer.items()
        }
        for name, by_peer in results.items()
    }
    data: dict[str, object] = {
        "settings": settings,
        "workloads": medians,
        "rounds": results,
        "skipped": skipped,
        "targets": [asdict(verdict) for verdict in verdicts],
    }
    return Report("\n\n".join(sections), data)
