"""Prints the Grafana dashboard: python deploy/grafana/dashboard.py > deploy/grafana/dashboard.json"""

from collections.abc import Sequence
from typing import TypeVar

from grafana_foundation_sdk.builders import common, dashboard, gauge, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import dashboard as parts

Panel = TypeVar("Panel", gauge.Panel, stat.Panel)

SOURCE = kinds.DataSourceRef(type_val="prometheus", uid="${source}")
STATE_COLOURS = {"in_use": "blue", "shared": "orange", "cached": "green", "free": "#80808040"}


def series(name: str, labels: str = "") -> str:
    return f'pagoda_{name}{{instance=~"$instance"{labels}}}'


def total(name: str, by: str = "", labels: str = "") -> str:
    return f"sum by ({by}) ({series(name, labels)})"


def rate(name: str, by: str = "", labels: str = "") -> str:
    return f"sum by ({by}) (rate({series(name, labels)}[$__rate_interval]))"


def quantiles(name: str) -> dict[str, str]:
    """The comparison leaves a gap where there was nothing to measure, in place of NaN."""
    shares = {"median": 0.5, "slowest 5%": 0.95}
    return {legend: f"histogram_quantile({q}, {rate(f'{name}_bucket', 'le')}) >= 0" for legend, q in shares.items()}


def query(expression: str, legend: str = "") -> prometheus.Dataquery:
    return prometheus.Dataquery().expr(expression).legend_format(legend).datasource(SOURCE)


def chart(title: str, note: str, unit: str, lines: dict[str, str], span: int = 8) -> timeseries.Panel:
    panel = timeseries.Panel().title(title).description(note).unit(unit).min(0).span(span).height(8)
    for index, (legend, expression) in enumerate(lines.items()):
        panel.with_target(query(expression, legend).ref_id(chr(ord("A") + index)))
    legend_below = common.VizLegendOptions().show_legend(True).placement(kinds.LegendPlacement.BOTTOM)
    return panel.datasource(SOURCE).fill_opacity(15).legend(legend_below)


def stacked(panel: timeseries.Panel) -> timeseries.Panel:
    return panel.stacking(common.StackingConfig().mode(kinds.StackingMode.NORMAL)).fill_opacity(70)


def figure(panel: Panel, title: str, unit: str, expression: str) -> Panel:
    last = common.ReduceDataOptions().calcs(["lastNotNull"])
    panel.title(title).unit(unit).span(4).height(8).reduce_options(last).datasource(SOURCE)
    return panel.with_target(query(expression).ref_id("A"))


def steps(*colours: tuple[float | None, str]) -> dashboard.ThresholdsConfig:
    thresholds = [parts.Threshold(value=value, color=colour) for value, colour in colours]
    return dashboard.ThresholdsConfig().mode(parts.ThresholdsMode.ABSOLUTE).steps(thresholds)


def pool_panels() -> list[timeseries.Panel | gauge.Panel]:
    in_use = figure(gauge.Panel(), "Pool in use", "percentunit", f"max({series('kv_cache_usage_perc')})")
    by_state = {state: total("kv_pages", labels=f', state="{state}"') for state in STATE_COLOURS}
    pages = stacked(chart("Pages", "Cached pages are reused or evicted as needed.", "short", by_state, span=12))
    for state, colour in STATE_COLOURS.items():
        pages.override_by_name(state, [parts.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": colour})])
    losses = {"pages evicted": rate("kv_evictions_total"), "sequences preempted": rate("num_preemptions_total")}
    return [
        in_use.min(0).max(1).thresholds(steps((None, "green"), (0.75, "orange"), (0.9, "red"))),
        pages,
        chart("Bytes by tier", "What each tier holds.", "bytes", {"{{tier}}": total("kv_tier_bytes", "tier")}),
        chart("Making room", "Evictions are normal. Preemptions mean that the pool is too small.", "ops", losses),
        chart(
            "Age of evicted pages",
            "How long a chat can pause and still be in the pool.",
            "s",
            {"median": quantiles("kv_evicted_age_seconds")["median"]},
        ),
        chart("Unfilled slots", "Tokens of room left in pages in use.", "short", {"slots": total("kv_unfilled_slots")}),
    ]


def help_panels() -> list[timeseries.Panel | stat.Panel]:
    hits, asked = rate("prefix_cache_hits_total"), rate("prefix_cache_queries_total")
    tokens = {"from the cache": hits, "computed": f"{asked} - {hits}"}
    return [
        figure(stat.Panel(), "Prompt tokens from the cache", "percentunit", f"{hits} / ({asked} > 0)"),
        stacked(chart("Prompt tokens a second", "Those from the cache cost nothing.", "short", tokens)),
        chart(
            "Memory saved by sharing",
            "What running sequences would need for copies of their own.",
            "bytes",
            {"saved": total("kv_shared_saved_bytes")},
            span=6,
        ),
        chart(
            "Copies on write",
            "A shared page is copied where two sequences part.",
            "ops",
            {"copies": rate("kv_copies_on_write_total")},
            span=6,
        ),
    ]


def waiting_panels() -> list[timeseries.Panel]:
    requests = {"running": total("num_requests_running"), "waiting": total("num_requests_waiting")}
    batch = {"mean": f"{rate('step_tokens_sum')} / ({rate('step_tokens_count')} > 0)"}
    return [
        stacked(chart("Requests", "A waiting request holds no pages.", "short", requests)),
        chart("Time in the queue", "Until a request's first step.", "s", quantiles("request_queue_time_seconds")),
        chart("Time to first token", "From a request's arrival.", "s", quantiles("time_to_first_token_seconds")),
        chart("Time between tokens", "The pace that readers see.", "s", quantiles("inter_token_latency_seconds")),
        chart("Tokens a step", "Of prompts and answers together.", "short", batch),
        chart("Step time", "Steps with only prompts are allowed to take longer.", "s", quantiles("step_seconds")),
    ]


def user_panels() -> list[timeseries.Panel]:
    def by_user(title: str, note: str, unit: str, expression: str) -> timeseries.Panel:
        return stacked(chart(title, note, unit, {"{{user}}": expression}))

    def tokens(kind: str) -> str:
        return rate("user_tokens_total", "user", f', kind="{kind}"')

    refusals = {"{{user}}: {{reason}}": rate("user_refusals_total", "user, reason")}
    by_model = {"{{model_name}}": rate("generation_tokens_total", "model_name")}
    return [
        by_user("Generated tokens a second", "By user.", "short", tokens("generated")),
        by_user("Prompt tokens a second", "By user, cached or not.", "short", tokens("prompt")),
        by_user(
            "Pages held", "By each user's running requests.", "short", total("user_pages", "user", ', state="in_use"')
        ),
        by_user("Waiting", "Seconds waited each second.", "short", rate("user_waiting_seconds_total", "user")),
        stacked(chart("Refusals", "By user and error code.", "ops", refusals)),
        stacked(chart("Generated tokens a second by model", "Adapters count with their base.", "short", by_model)),
    ]


def build() -> parts.Dashboard:
    instances = dashboard.QueryVariable("instance").label("Daemon").datasource(SOURCE)
    instances.query("label_values(pagoda_kv_pages, instance)").refresh(parts.VariableRefresh.ON_TIME_RANGE_CHANGED)
    board = dashboard.Dashboard("pagoda").uid("pagoda").refresh("10s").time("now-1h", "now").timezone("browser")
    board.tooltip(parts.DashboardCursorSync.CROSSHAIR)
    board.with_variable(dashboard.DatasourceVariable("source").label("Source").type("prometheus"))
    board.with_variable(instances.multi(True).include_all(True).all_value(".*"))
    rows: dict[str, Sequence[Builder[parts.Panel]]] = {
        "Is the cache full?": pool_panels(),
        "Is it helping?": help_panels(),
        "Is anyone waiting?": waiting_panels(),
        "Who is using it?": user_panels(),
    }
    for title, panels in rows.items():
        board.with_row(dashboard.Row(title))
        for panel in panels:
            board.with_panel(panel)
    return board.build()


if __name__ == "__main__":
    print(JSONEncoder(sort_keys=True, indent=1).encode(build()))
