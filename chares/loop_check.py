"""Checks that a method which calls `at_sync` does the same if it starts again from its first line.

A method that kept its progress in a local would repeat its work after a move, and give a wrong
result on only some runs. The check reads the method's source, and finds the usual ways to do that.
"""

import ast
import functools
import inspect
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType

_Assignment = ast.Assign | ast.AnnAssign | ast.AugAssign
_LOOPS = ast.While, ast.For, ast.AsyncFor
_SCOPES = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef
_COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp
_CHANGING = {"add", "append", "appendleft", "extend", "pop", "popleft", "remove", "update"}


def problem_of(frame: FrameType, method: object) -> str | None:
    """Says why the frame that is calling `at_sync` cannot start again, if it cannot."""
    code = frame.f_code
    is_called_by_itself = frame.f_back is not None and frame.f_back.f_code is code
    if getattr(inspect.unwrap(method), "__code__", None) is not code or is_called_by_itself:  # type: ignore[arg-type]
        return f"it must call at_sync itself, and not through {code.co_name} or gather"
    return _problem_at(code, frame.f_lineno)


@functools.lru_cache(256)
def comes_before_work(code: CodeType, line: int) -> bool:
    """Returns whether the `at_sync` on that line is first in its loop or its method."""
    if (function := _source_of(code)) is None:
        return False
    path = _path_to(function.body, line)
    loops = [at for at, (_, statement) in enumerate(path) if isinstance(statement, _LOOPS)]
    return not (loops and all(_is_last(*step) for step in path[loops[0] + 1 :]))


@functools.lru_cache(256)
def _source_of(code: CodeType) -> ast.AsyncFunctionDef | None:
    """Parses a method once, since its file may be edited while the job runs."""
    try:
        lines, first_line = inspect.getsourcelines(code)
    except OSError:  # A notebook's ranks are sent code without its source.
        return None
    indented = lines[0][:1].isspace()
    tree = ast.parse("if True:\n" * indented + "".join(lines))
    ast.increment_lineno(tree, first_line - 1 - indented)
    return next(x for x in ast.walk(tree) if isinstance(x, ast.AsyncFunctionDef))


@functools.lru_cache(256)
def _problem_at(code: CodeType, line: int) -> str | None:
    if (function := _source_of(code)) is None:
        return None
    path = _path_to(function.body, line)
    loops = [statement for _, statement in path if isinstance(statement, _LOOPS)]
    if any(isinstance(each, ast.Try) and each.finalbody for _, each in path):
        return "at_sync cannot be in a try that has a finally"
    if not loops:
        is_first = all(_is_first(block, statement) for block, statement in path)
        return None if is_first else "at_sync must be in a while loop, or be its first statement"
    if len(loops) > 1 or not isinstance(loops[0], ast.While):
        return (
            "at_sync cannot be in a for loop or in nested loops; count in an attribute, as in "
            "`while self.step < steps`"
        )
    inside = path[[each for _, each in path].index(loops[0]) + 1 :]
    if not any(all(is_at(*step) for step in inside) for is_at in (_is_first, _is_last)):
        return "at_sync must come first or last in its loop"
    return _problem_of_names(function, loops[0])


def _problem_of_names(function: ast.AsyncFunctionDef, loop: ast.While) -> str | None:
    within = list(_walk([loop.test, *loop.body]))
    assigned = {ast.unparse(x) for x in within if isinstance(getattr(x, "ctx", None), ast.Store)}
    changed = assigned | _changed_in_place(within)
    first_uses: dict[str, bool] = {}
    for name, is_read in _uses(within):
        first_uses.setdefault(name, is_read)
    carried = {name for name in assigned if first_uses.get(name)}
    parameters = [each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)]
    carried |= changed & set(parameters[1:])
    for each in _assignments_before(function.body, loop):
        targets = each.targets if isinstance(each, ast.Assign) else [each.target]
        if _is_container(each.value):
            carried |= _changed_in_place(within) & {
                x.id for x in targets if isinstance(x, ast.Name)
            }
        for use in _walk([each]):
            watched = changed if isinstance(getattr(use, "ctx", None), ast.Store) else assigned
            if isinstance(use, ast.Attribute) and ast.unparse(use) in watched:
                return (
                    f"line {use.lineno} cannot use {ast.unparse(use)}, which the loop changes; "
                    "do that in the constructor or in another method"
                )
    if carried:
        return f"the local {min(carried)} would lose what the loop has put in it; use an attribute"
    return None


def _assignments_before(block: list[ast.stmt], loop: ast.While) -> Iterator[_Assignment]:
    """Yields those that always run. One under an `if` may be meant for the first entry alone."""
    for statement in block:
        if statement.lineno >= loop.lineno:
            return
        if isinstance(statement, _Assignment):
            yield statement
        elif isinstance(statement, ast.With | ast.Try):
            yield from _assignments_before(statement.body, loop)


def _path_to(block: list[ast.stmt], line: int) -> list[tuple[list[ast.stmt], ast.stmt]]:
    """Returns the statements that enclose a line, the outermost first, each with its block."""
    for statement in block:
        if statement.lineno <= line <= (statement.end_lineno or line):
            holders = [
                statement,
                *getattr(statement, "handlers", ()),
                *getattr(statement, "cases", ()),
            ]
            blocks = (getattr(x, name, []) for x in holders for name in ("body", "orelse"))
            inner = (_path_to(each, line) for each in blocks)
            if len(path := [(block, statement), *max(inner, key=len)]) > 1 or _awaits(statement):
                return path
    return []


def _awaits(statement: ast.stmt) -> bool:
    return any(isinstance(each, ast.Await) for each in ast.walk(statement))


def _is_first(block: list[ast.stmt], statement: ast.stmt) -> bool:
    earlier = block[: block.index(statement)]
    return all(isinstance(x, ast.Expr) and isinstance(x.value, ast.Constant) for x in earlier)


def _is_last(block: list[ast.stmt], statement: ast.stmt) -> bool:
    return block[-1] is statement


def _walk(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yields nodes about in the order in which they run, and none from another scope."""
    for node in nodes:
        yield node
        if isinstance(node, _COMPREHENSIONS):
            yield from _walk([node.generators[0].iter])
        elif not isinstance(node, _SCOPES):
            children = list(ast.iter_child_nodes(node))
            is_assignment = isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr)
            yield from _walk(children[::-1] if is_assignment else children)


def _uses(nodes: list[ast.AST]) -> Iterator[tuple[str, bool]]:
    """Yields each use of a local, and whether it reads the local."""
    for node in nodes:
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            yield node.target.id, True
        elif isinstance(node, ast.Name):
            yield node.id, isinstance(node.ctx, ast.Load)


def _changed_in_place(nodes: list[ast.AST]) -> set[str]:
    items = [x for x in nodes if isinstance(x, ast.Subscript) and not isinstance(x.ctx, ast.Load)]
    methods = [x for x in nodes if isinstance(x, ast.Attribute) and x.attr in _CHANGING]
    return {ast.unparse(x.value) for x in items} | {ast.unparse(x.value) for x in methods}


def _is_container(value: ast.expr | None) -> bool:
    if isinstance(value, ast.Call):
        return ast.unparse(value.func).rpartition(".")[2] in (
            "Counter",
            "defaultdict",
            "deque",
            "dict",
            "list",
            "set",
        )
    return isinstance(value, ast.List | ast.Dict | ast.Set)
