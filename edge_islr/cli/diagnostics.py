"""The `doctor` and `profile` commands."""

import json
import logging
import math
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from edge_islr.cli import options
from edge_islr.core.config import AVATAR_LOOP, TrackerName
from edge_islr.core.config_file import load_config
from edge_islr.utils.errors import BadInput, Failure
from edge_islr.utils.files import require_writable, write_atomically
from edge_islr.utils.terminal import escape_control_characters, format_table

DEFAULT_REPORT_PATH = Path("edge-islr-report.json")
BUDGET_METRIC_KEYS = {"cpu": "cpu_percent", "memory": "memory_mb", "skipped": "skipped"}

log = logging.getLogger(__name__)


def run_diagnostics(
    file: Annotated[
        Path | None, Argument(help=f"Where --report writes.  [default: {DEFAULT_REPORT_PATH}]")
    ] = None,
    report: Annotated[
        bool,
        Option("--report", help="Also time each network, and write a report with nothing personal in it."),
    ] = False,
    config: options.ConfigFile = None,
    source: options.Source = None,
    model: options.Model = None,
    publish: options.Publish = None,
    backend: options.Backend = None,
    as_json: options.Json = False,
) -> None:
    """Check the config, camera, light, framing, networks and GPU, and say how to fix each failure."""
    from edge_islr.service.doctor import run_checks

    if file and not report:
        raise BadInput(f"{file} is given with no option. Put --config, --source or --report before it.")
    report_path = file or DEFAULT_REPORT_PATH
    if report:
        require_writable(report_path)
    read_config = partial(load_config, config, source=source, model=model, publish=publish, backend=backend)
    findings = []
    for finding in run_checks(read_config):
        findings.append(finding)
        if not as_json:
            print(
                f"{finding.level:<8} {finding.check:<12} {escape_control_characters(finding.message)}",
                flush=True,
            )
    failed = [finding.check for finding in findings if finding.level == "failed"]
    if as_json:
        print(json.dumps({"ok": not failed, "checks": list(map(asdict, findings))}))
    if report:
        from edge_islr.service.report import make_report

        content = make_report(None if "config" in failed else read_config(), findings)
        write_atomically(report_path, f"{json.dumps(content, indent=2)}\n".encode())
        log.info("Wrote %s. Nothing was sent anywhere.", report_path)
    if failed:
        raise (BadInput if failed == ["config"] else Failure)(f"These checks failed: {', '.join(failed)}.")


def profile_pipeline(
    source: Annotated[
        str | None, Option(help="As for `run`.  [default: the config's, or the avatar]")
    ] = None,
    model: options.Model = None,
    config: options.ConfigFile = None,
    seconds: Annotated[
        float, Option(min=1, max=3600, help="Stop after this long, if the source has not.")
    ] = 15,
    realtime: Annotated[bool, Option(help="Play a file as a camera would, or as fast as possible.")] = True,
    compare: Annotated[bool, Option("--compare", help="Then do the same with MediaPipe Holistic.")] = False,
    budget: Annotated[
        list[str] | None,
        Option(
            help="Exit with 1 if a limit is exceeded: STEP=MS for a step's p95, cpu=PERCENT, memory=MB or "
            "skipped=FRAMES. A bare number is for capture-to-publish. Repeatable."
        ),
    ] = None,
    as_json: options.Json = False,
    tracker: options.Tracker = None,
    backend: options.Backend = None,
) -> None:
    """Run the real daemon, and show the time of each step and the CPU and memory of each process."""
    from edge_islr.daemon import profile as profiler
    from edge_islr.landmarks.holistic import require_holistic

    limits = dict(_parse_budget(text, profiler.STEPS) for text in budget or [])
    if not source and not config:
        source = AVATAR_LOOP
    if compare:
        require_holistic()
    trackers: list[TrackerName | None] = [tracker, "mediapipe"] if compare else [tracker]
    runs = [
        profiler.profile_daemon(
            load_config(
                config, tracker=name, realtime=realtime, source=source or None, model=model, backend=backend
            ),
            seconds,
        )
        for name in trackers
    ]
    violations = _list_budget_violations(runs[0], limits)
    if as_json:
        print(json.dumps(runs[0] | {"over_budget": violations} | ({"stock": runs[1]} if compare else {})))
    else:
        print(_format_runs(runs))
    if violations:
        raise Failure(f"Over budget: {'; '.join(violations)}.")


def _parse_budget(text: str, steps: tuple[str, ...]) -> tuple[str, float]:
    name, _, number = text.rpartition("=")
    with suppress(ValueError):
        if 0 <= float(number) < math.inf and name in ("", *steps, *BUDGET_METRIC_KEYS):
            return name or "capture-to-publish", float(number)
    raise BadInput(
        f"--budget {text}: write NAME=NUMBER, with one of {', '.join([*BUDGET_METRIC_KEYS, *steps])}."
    )


def _list_budget_violations(run: dict[str, Any], limits: dict[str, float]) -> list[str]:
    metrics = {name: run[key] for name, key in BUDGET_METRIC_KEYS.items()}
    metrics |= {step: times["p95"] for step, times in run["steps"].items()}
    # A source with no signing publishes nothing, so the time to a decision is used instead.
    if "capture-to-decision" in metrics:
        metrics.setdefault("capture-to-publish", metrics["capture-to-decision"])
    return [
        f"{name} is {metrics[name]:g}, and the limit {limit:g}" if name in metrics else f"{name} never ran"
        for name, limit in limits.items()
        if metrics.get(name, math.inf) > limit
    ]


def _format_runs(runs: list[dict[str, Any]]) -> str:
    """Format the results as tables. Holistic's columns, if any, come last."""
    prefixes = ["", "stock "][: len(runs)]

    def format_section(title: str, section: str, columns: dict[str, str]) -> str:
        header = [title, *(prefix + column for prefix in prefixes for column in columns.values())]
        rows = [
            [name, *(str(run[section].get(name, {}).get(key, "")) for run in runs for key in columns)]
            for name in runs[0][section]
        ]
        return format_table([header, *rows])

    lines = [
        f"{run['tracker']}: {run['frames']} frames in {run['seconds']} s, {run['fps']} fps, "
        f"{run['skipped']} skipped; "
        f"{run['cpu_percent']}% of a core, {run['memory_mb']} MB; started in {run['start_seconds']} s"
        for run in runs
    ]
    steps = format_section("Step, ms", "steps", {key: key for key in ("calls", "p50", "p95", "p99")})
    processes = format_section(
        "Process", "processes", {"cpu_percent": "CPU %", "memory_mb": "MB", "peak_memory_mb": "peak"}
    )
    return "\n\n".join([steps, processes, "\n".join(lines)])
