"""Draw servers' rates as bars, a panel for each workload."""

from __future__ import annotations

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

FIRST, OTHERS, CEILING = "#c2410c", "#94a3b8", "#334155"


def draw(results: dict[str, dict[str, dict[str, float]]], limits: dict[str, dict[str, float]], out: Path) -> None:
    panels = [
        (workload, key)
        for workload, servers in results.items()
        for key in next(iter(servers.values()))
        if key.endswith("_tok_s")
    ]
    figure = Figure(figsize=(8, 0.5 + 0.75 * len(panels)), layout="constrained")
    figure.suptitle("Tokens a second. The dotted line is the machine's ceiling.", fontsize=11)
    for axes, (workload, key) in zip(figure.subplots(len(panels), squeeze=False)[:, 0], panels, strict=True):
        rates = {name: figures[key] for name, figures in results[workload].items()}
        bars = axes.barh(list(rates), list(rates.values()), color=[FIRST] + [OTHERS] * (len(rates) - 1))
        axes.bar_label(bars, fmt="{:,.0f}", padding=3, fontsize=9)
        if limit := limits.get(workload, {}).get(key):
            axes.axvline(limit, color=CEILING, linestyle=":")
        title = f"{workload} {key.removesuffix('_tok_s')}".removesuffix(" output")
        axes.set_ylabel(title.replace(" ", "\n"), rotation=0, ha="right", va="center", weight="bold")
        axes.invert_yaxis()
        axes.set_xticks([])
        axes.tick_params(length=0, labelsize=9)
        axes.spines[:].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(out)
