"""`chares plan SPEC.py` shows which of a spec's stages would run, and why."""

from collections.abc import Iterator
from pathlib import Path

from chares import refresh, temporary_directory
from chares.learners.commands.spec_loading import load_spec, parser_for
from chares.learners.console import print_result, stdout_to_stderr
from chares.learners.engine.planner import Planner
from chares.learners.engine.registry import working_on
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
        suspect = {
            name: _suspect_folders(planner, name) for wave in planner.waves() for name in wave
        }
        for name in suspect:
            plan = planner.plan(name)
            stages = [
                {"stage": stage.kind, "state": state, "work": _summary(plan, stage)}
                for stage, state in _states(planner, plan, suspect[name])
            ]
            graphs = [_POOL, *plan.pipeline.describe_chares()]
            figures[name] = {"stages": stages, "chares": graphs}
            lines.append(f"{name}, in {spec.directory}")
            for each in stages:
                lines += [f"  {each['stage']:<16}{each['state']}", f"  {'':<16}  {each['work']}"]
            lines += ["  chares", *(f"    {line}" for line in graphs), ""]
    print_result(options.json, figures, "\n".join(lines[:-1]))


def _suspect_folders(planner: Planner, name: str) -> dict[Path, str]:
    """Returns the part's folders that cannot be trusted, and notes its models if those can."""
    plan, suspect = planner.plan(name), {}
    # Its features cannot be run until the models that they read have been built.
    if not planner.awaited(name, with_partners=False):
        suspect = plan.pipeline.stale_folders(plan.stages())
    evaluate = plan.pipeline.evaluate
    if all(evaluate and folder == evaluate.folder for folder in suspect):
        planner.note_if_built(plan)
    return suspect


def _summary(plan: Plan, stage: Stage) -> str:
    if stage.folder in (each.folder for each in plan.trials):
        return f"the grid's point {stage.variant}"
    if stage is plan.pipeline.train and plan.trials and not plan.is_chosen:
        return "the grid's best point"
    is_for_the_winner = not (plan.is_chosen or stage.folder in _before_the_choice(plan))
    if is_for_the_winner or not stage.variant:
        return stage.summary
    return f"{stage.summary} ({stage.variant})"


def _before_the_choice(plan: Plan) -> set[Path]:
    return {each.folder for each in with_prerequisites(plan.trials)}


def _states(planner: Planner, plan: Plan, suspect: dict[Path, str]) -> Iterator[tuple[Stage, str]]:
    trials = _before_the_choice(plan)
    reread = next((each.kind for each in plan.pipeline.reads if each.folder in suspect), None)
    for stage in plan.stages():
        awaited = planner.awaited(plan.name, with_partners=stage is plan.pipeline.evaluate)
        if stage.folder in suspect and stage.folder.exists():
            yield stage, f"will run: {suspect[stage.folder]}"
        elif reread and stage.folder.exists():
            yield stage, f"may run after {reread}, if that gives other examples"
        elif plan.is_chosen or not stage.variant or stage.folder in trials:
            yield stage, _state(stage, awaited)
        elif any(
            _may_be_reused(x, awaited) for x in plan.possible_stages() if x.kind == stage.kind
        ):
            yield stage, "may run after the grid, if it gives another model"
        else:
            yield stage, "will run after the grid"


def _state(stage: Stage, awaited: dict[str, str]) -> str:
    reason = stage.changes(ignoring=awaited.values()) or "never built"
    if awaited and _may_be_reused(stage, awaited):
        return f"may run after {', '.join(awaited)}, if that gives another model"
    if awaited:
        return f"will run after {', '.join(awaited)}: {reason}"
    if stage.is_done():
        return "up to date"
    if stage.folder.exists() and not stage.is_stale():
        return "will resume"
    return f"will run: {reason}"


def _may_be_reused(stage: Stage, awaited: dict[str, str]) -> bool:
    """Says whether a stage is done, supposing that the models it awaits come out as they were."""
    last = stage.last() if awaited else stage
    if last is None or (awaited and stage.changes(ignoring=awaited.values())):
        return False
    return last.is_done()
