"""`chares plan SPEC.py`"""

from collections.abc import Iterator
from pathlib import Path

from chares import refresh, temporary_directory
from chares.learners.commands.spec_loading import load_spec, parser_for
from chares.learners.console import print_result, stdout_to_stderr
from chares.learners.engine.model_store import working_on
from chares.learners.engine.planner import Planner
from chares.learners.engine.selection import Plan
from chares.learners.engine.stages import Stage, with_prerequisites

_POOL = "Driver → TaskWorker[every rank], for the stages' tasks"


def main(arguments: list[str]) -> None:
    description = "Shows a spec's stages, which of them would run and why, and their chares."
    options = parser_for("plan", description).parse_args(arguments)
    spec = load_spec(options.spec, options.name)
    refresh(spec.directory / "cache", depth=2)
    figures, lines = {}, []
    with temporary_directory() as spool, stdout_to_stderr(), working_on(spec.recipes):
        planner = Planner(spec.recipes, spec.directory, spool)
        doubts = {name: _doubts(planner, name) for wave in planner.waves() for name in wave}
        for name in doubts:
            plan = planner.plan(name)
            stages = [
                {"stage": stage.kind, "state": state, "work": _work(plan, stage)}
                for stage, state in _states(planner, plan, doubts[name])
            ]
            graphs = [_POOL, *plan.pipeline.describe_chares()]
            figures[name] = {"stages": stages, "chares": graphs}
            lines.append(f"{name}, in {spec.directory}")
            for each in stages:
                lines += [f"  {each['stage']:<16}{each['state']}", f"  {'':<16}  {each['work']}"]
            lines += ["  chares", *(f"    {line}" for line in graphs), ""]
    print_result(options.json, figures, "\n".join(lines[:-1]))


def _doubts(planner: Planner, name: str) -> dict[Path, str]:
    """Returns the part's folders that cannot be trusted, and notes its models if those can."""
    plan, doubts = planner.plan(name), {}
    # Its features cannot be run until the models that they read have been built.
    if not planner.awaited(name, with_partners=False):
        doubts = plan.pipeline.doubts(plan.stages())
    if doubts.keys() <= {plan.pipeline.evaluate and plan.pipeline.evaluate.folder}:
        planner.note_if_built(plan)
    return doubts


def _work(plan: Plan, stage: Stage) -> str:
    if stage.folder in (each.folder for each in plan.trials):
        return f"the grid's point {stage.variant}"
    if stage is plan.pipeline.train and plan.trials and not plan.is_chosen:
        return "the grid's best point"
    return f"{stage.summary} ({stage.variant})" if stage.variant else stage.summary


def _states(planner: Planner, plan: Plan, doubts: dict[Path, str]) -> Iterator[tuple[Stage, str]]:
    trials = {each.folder for each in with_prerequisites(plan.trials)}
    reread = next((each.kind for each in plan.pipeline.reads if each.folder in doubts), None)
    for stage in plan.stages():
        awaited = planner.awaited(plan.name, with_partners=stage is plan.pipeline.evaluate)
        if stage.folder in doubts and stage.folder.exists():
            yield stage, f"will run: {doubts[stage.folder]}"
        elif reread and stage.folder.exists():
            yield stage, f"may run after {reread}, if that gives other examples"
        elif plan.is_chosen or not stage.variant or stage.folder in trials:
            yield stage, _state(stage, awaited)
        elif any(_may_stand(x, awaited) for x in plan.possible_stages() if x.kind == stage.kind):
            yield stage, "may run after the grid, if it gives another model"
        else:
            yield stage, "will run after the grid"


def _state(stage: Stage, awaited: dict[str, str]) -> str:
    reason = stage.changes(ignoring=awaited.values()) or "never built"
    if awaited and _may_stand(stage, awaited):
        return f"may run after {', '.join(awaited)}, if that gives another model"
    if awaited:
        return f"will run after {', '.join(awaited)}: {reason}"
    if stage.is_done():
        return "up to date"
    return (
        "will resume" if stage.folder.exists() and not stage.is_stale() else f"will run: {reason}"
    )


def _may_stand(stage: Stage, awaited: dict[str, str]) -> bool:
    """Whether it is done, supposing that the models it awaits come out as they were."""
    last = stage.last() if awaited else stage
    if last is None or (awaited and stage.changes(ignoring=awaited.values())):
        return False
    return last.is_done()
