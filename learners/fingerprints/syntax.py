"""Reads what a function does from its source, in a form that every version of Python agrees on.

The form leaves out what cannot change a result: the names of variables, annotations, docstrings,
assertions, checks that only raise, and logging. Models store digests of it, so it must not change.
"""

import ast
import functools
import linecache
import types
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field

from chares.learners.fingerprints import bytecode

_FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_IGNORED_FIELDS = {"annotation", "returns", "type_comment", "type_params", "kind", "ctx", "simple"}
_LOGGING = {"debug", "info", "warn", "warning", "error", "exception", "critical"}
_MUTATORS = bytecode.MUTATORS | {"appendleft", "discard", "move_to_end", "popitem", "remove"}
_MATCHERS = {"count", "endswith", "find", "findall", "match", "replace", "search", "startswith"}
_VIEWS = {"items", "keys", "values"}
_CONSTRUCTORS = "__init__", "__post_init__"


@dataclass
class Body:
    """Holds what was found in the source of one function."""

    has_source: bool = True
    text: str = ""
    # It reads these globals and closure variables. `text` numbers them in this order.
    references: list[str] = field(default_factory=list)
    constants: set[object] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    # Attributes are written ".name" in these three, and variables "name".
    mutated: set[str] = field(default_factory=set)
    iterated: set[str] = field(default_factory=set)
    compared: set[str] = field(default_factory=set)
    keys: set[str] = field(default_factory=set)  # It stores something under these fields.
    builds_sets: bool = False
    # It uses these references in some other way than on the right of `in`.
    not_only_searched: set[str] = field(default_factory=set)
    # These are the lines of each simple statement, apart from those that handle errors.
    statements: list[range] = field(default_factory=list)


def body_of(function: types.FunctionType) -> Body:
    code = function.__code__
    return _body(code, code.co_filename, _source(function))


def first_value(function: types.FunctionType, name: str) -> str:
    """Returns the expression that a function's module first assigns to a global. Its variables are
    written as %0, %1 and so on, except `set` and `frozenset`."""
    for node in _parsed(_source(function))[0].body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            if any(isinstance(each, ast.Name) and each.id == name for each in targets):
                return _SyntaxWriter({"set", "frozenset"}).write(node.value)
    return ""


def _source(function: types.FunctionType) -> str:
    linecache.checkcache(file := function.__code__.co_filename)
    return "".join(linecache.getlines(file, function.__globals__))


@functools.lru_cache(4096)
def _body(code: types.CodeType, file: str, source: str) -> Body:
    usage = bytecode.usage(code)
    outer = usage.globals_read | set(code.co_freevars)
    if (node := _node_of(code, source)) is None:
        changed = {f".{each}" for each in usage.attributes_changed}
        changed |= usage.globals_changed | usage.locals_changed
        return Body(False, "", sorted(outer), set(), set(usage.names), changed)
    writer = _SyntaxWriter(outer, is_constructor=code.co_name in _CONSTRUCTORS)
    # The values of its defaults and its decorators are taken from the running program.
    given = node.args
    parameters = [given.posonlyargs, given.args, given.vararg, given.kwonlyargs, given.kwarg]
    steps = [ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body
    writer.body.text = writer.write([parameters, steps])
    return writer.body


def _node_of(code: types.CodeType, source: str) -> _FunctionNode | None:
    """Finds a function's node. There is none if the file was edited after it was imported."""
    tree, outlines = _parsed(source)
    if _outline(code) not in outlines:
        return None
    found = [
        node
        for node in ast.walk(tree)
        if isinstance(node, _FunctionNode)
        and getattr(node, "name", "<lambda>") == code.co_name
        and _first_line(node) == code.co_firstlineno
    ]
    # Several lambdas can start on one line. The innermost that holds all the code is the one.
    if len(found) > 1:
        found = [node for node in found if isinstance(node, ast.Lambda) and _holds(node, code)]
    return found[-1] if found else None


def _first_line(node: _FunctionNode) -> int:
    decorators = [] if isinstance(node, ast.Lambda) else node.decorator_list
    return decorators[0].lineno if decorators else node.lineno


def _holds(node: ast.Lambda, code: types.CodeType) -> bool:
    body = node.body
    first, last = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    inside = [
        first <= (line, column) and (end_line, end_column) <= last
        for line, end_line, column, end_column in code.co_positions()
        if end_column
    ]
    return any(inside) and all(inside)


@functools.lru_cache(64)
def _parsed(source: str) -> tuple[ast.Module, set[object]]:
    """Returns the syntax tree, and an outline of each function in it."""
    with warnings.catch_warnings(action="ignore"):  # The import has shown them already.
        try:
            tree = ast.parse(source)
            compiled = compile(tree, "source", "exec", dont_inherit=True)
        except (SyntaxError, ValueError):
            return ast.Module([], []), set()
    return tree, set(map(_outline, bytecode.codes_in(compiled)))


def _outline(code: types.CodeType) -> object:
    """Describes code without its instructions, which differ when a notebook compiles a cell."""
    constants = (_outline(x) if isinstance(x, types.CodeType) else x for x in code.co_consts)
    return code.co_name, code.co_firstlineno, code.co_names, code.co_varnames, tuple(constants)


class _SyntaxWriter:
    """Writes syntax as text, and notes in its `body` what that syntax uses."""

    def __init__(self, outer: set[str], is_constructor: bool = False) -> None:
        self.body, self._outer, self._is_constructor = Body(), outer, is_constructor
        self._locals: list[str] = []
        self._searched: list[ast.AST] = []
        self._handlers = 0

    def write(self, node: object) -> str:
        if isinstance(node, list):
            return f"[{' '.join(self.write(each) for each in node if not _is_inert(each))}]"
        if isinstance(node, ast.Constant):
            self.body.constants.add(node.value)
            return ascii(node.value)
        if isinstance(node, ast.Name) and node not in self._searched:
            self.body.not_only_searched.add(node.id)
        if isinstance(node, ast.Name | ast.arg):
            return self._variable(node.id if isinstance(node, ast.Name) else node.arg)
        if isinstance(node, ast.Raise):
            return "raise"
        if not isinstance(node, ast.AST):
            return ascii(node)
        if isinstance(node, ast.AnnAssign) and node.value:
            node = ast.copy_location(ast.Assign([node.target], node.value), node)
        self._note(node)
        fields = dict(ast.iter_fields(node))
        if isinstance(node, ast.JoinedStr):  # Some versions add empty pieces to an f-string.
            fields["values"] = [each for each in node.values if getattr(each, "value", 0) != ""]
        self._handlers += isinstance(node, ast.ExceptHandler)
        parts = [
            f"{name}={self.write(value)}"
            for name, value in fields.items()
            if name not in _IGNORED_FIELDS and value not in (None, [])
        ]
        self._handlers -= isinstance(node, ast.ExceptHandler)
        return f"{type(node).__name__}({' '.join(parts)})"

    def _variable(self, name: str) -> str:
        names, mark = (self.body.references, "$") if name in self._outer else (self._locals, "%")
        if name not in names:
            names.append(name)
        return f"{mark}{names.index(name)}"

    def _note(self, node: ast.AST) -> None:
        body = self.body
        match node:
            case ast.Attribute(attr=name, ctx=ast.Load()):
                body.attributes.add(name)
            case ast.Attribute(attr=name) if not self._is_constructor:
                body.mutated.add(f".{name}")
            case ast.Subscript(value=target, slice=key, ctx=ast.Store() | ast.Del()):
                body.keys.update(_fields_in(key))
                body.mutated |= self._changed(target)
            case ast.Call(func=ast.Attribute(value=target, attr=name), args=arguments):
                if name in _MUTATORS:
                    body.mutated |= self._changed(target)
                if name == "setdefault" and arguments:
                    body.keys.update(_fields_in(arguments[0]))
                if name in _VIEWS:
                    body.iterated |= _holder(target)
                if name in _MATCHERS:
                    body.compared.update(_attributes_in(arguments))
            case ast.Call(func=ast.Name(id="iter" | "list" | "enumerate" | "zip"), args=arguments):
                body.iterated.update(*map(_holder, arguments))
            case ast.For(iter=source) | ast.comprehension(iter=source):
                body.iterated |= _holder(source)
            case ast.Compare(left=left, comparators=others):
                body.compared.update(_attributes_in([left, *others]))
                self._searched += others
            case ast.Set() | ast.SetComp() if node not in self._searched:
                body.builds_sets = True
        is_simple = isinstance(node, ast.stmt) and not hasattr(node, "body")
        is_run = not isinstance(node, ast.Global | ast.Nonlocal | ast.Match) and not self._handlers
        if is_simple and is_run and (end := getattr(node, "end_lineno", None)):
            body.statements.append(range(getattr(node, "lineno", end), end + 1))

    def _changed(self, target: ast.expr) -> set[str]:
        return set() if self._is_constructor else _holder(target)


def _holder(node: ast.expr) -> set[str]:
    """Returns the variable or attribute that holds a container: ".b" for `a.b[c]`."""
    while isinstance(node, ast.Subscript):
        node = node.value
    if isinstance(node, ast.Attribute):
        return {f".{node.attr}"}
    return {node.id} if isinstance(node, ast.Name) else set()


def _fields_in(key: ast.expr) -> list[str]:
    """Returns the fields that make up a key, such as `row.doc` or `(row["doc"], row.page)`."""
    match key:
        case ast.Tuple(elts=parts):
            return [name for each in parts for name in _fields_in(each)]
        case ast.Attribute(attr=name) | ast.Subscript(slice=ast.Constant(value=str(name))):
            return [name]
    return []


def _attributes_in(nodes: list[ast.expr]) -> Iterator[str]:
    return (f".{each.attr}" for each in nodes if isinstance(each, ast.Attribute))


def _is_inert(node: object) -> bool:
    """Returns whether a statement can have no effect on what its function returns."""
    match node:
        case ast.Assert() | ast.Pass() | ast.Expr(ast.Constant()) | ast.AnnAssign(value=None):
            return True
        case ast.If(body=steps, orelse=[]):
            return all(isinstance(each, ast.Raise) or _is_inert(each) for each in steps)
        case ast.Expr(ast.Call(func=ast.Name(id="print"), keywords=keywords)):
            return all(each.arg != "file" or "std" in ast.unparse(each) for each in keywords)
        case ast.Expr(ast.Call(func=ast.Attribute(attr=name))):
            return name in _LOGGING
    return False
