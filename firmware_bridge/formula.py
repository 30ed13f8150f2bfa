"""The arithmetic that a profile may do on its registers, such as `-(l1 + l2)` or `state in (3, 4)`.

A formula has numbers, quoted text, names, `+ - * /`, `&`, comparisons, `in`, `and`, `or`, `not`, `a if test else b`,
`abs`, `int`, `min`, `max` and `first`. It is never handed to the interpreter. `None`, or a name without a value, leaves
the formula without one, except inside `first(a, b, ...)`, which gives the first argument that has a value.
"""

import ast
import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

Value = float | str
Values = Mapping[str, Value]
Term = Callable[[Values], Any]

MAX_LENGTH = 200
NO_VALUE = (KeyError, ArithmeticError, TypeError, ValueError)
UNARY_FUNCTIONS: dict[str, Callable[[float], float]] = {"abs": abs, "int": lambda number: float(int(number))}
FUNCTIONS: dict[str, Callable[..., float]] = {"min": min, "max": max}
OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.BitAnd: lambda word, mask: float(int(word) & int(mask)),
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.And: lambda *tests: all(tests),
    ast.Or: lambda *tests: any(tests),
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


class Formula:
    def __init__(self, source: object) -> None:
        """Raises ValueError for anything but a number or the text of a formula."""
        self.text = str(source).strip()
        if not isinstance(source, str | int | float) or len(self.text) > MAX_LENGTH:
            raise ValueError(f"give a number or a formula of at most {MAX_LENGTH} characters")
        try:
            tree = ast.parse(self.text, mode="eval").body
        except SyntaxError as error:
            raise ValueError(f"{self.text!r} is not a formula: {error.msg}") from None
        self._term = _compile(tree)
        called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
        self.names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in called}
        self.constants: list[Value] = [
            node.value
            for node in ast.walk(tree)
            if isinstance(node, ast.Constant) and isinstance(node.value, int | float | str)
        ]

    def __call__(self, values: Values) -> float | None:
        """The result, if it is a number."""
        value = self.value(values)
        return None if isinstance(value, str) else value

    def value(self, values: Values) -> Value | None:
        try:
            value = self._term(values)
            return value if isinstance(value, str) else float(value)
        except NO_VALUE:
            return None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Formula) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return f"Formula({self.text!r})"


def _compile(node: ast.expr) -> Term:
    match node:
        case ast.Constant(int(number) | float(number)):
            return lambda _: float(number)
        case ast.Constant(str(text)):
            return lambda _: text
        case ast.Constant(None):
            return _first([])
        case ast.Name(name):
            return operator.itemgetter(name)
        case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
            return _apply(OPERATORS[type(op)], operand)
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in OPERATORS:
            return _apply(OPERATORS[type(op)], left, right)
        case ast.BoolOp(op, tests):
            return _apply(OPERATORS[type(op)], *tests)
        case ast.Compare(left, [ast.In()], [ast.Tuple(choices)]):
            return _apply(lambda value, *among: value in among, left, *choices)
        case ast.IfExp(test, then, otherwise):
            holds, if_so, if_not = map(_compile, (test, then, otherwise))
            return lambda values: if_so(values) if holds(values) else if_not(values)
        case ast.Call(ast.Name(name), [argument], []) if name in UNARY_FUNCTIONS:
            return _apply(UNARY_FUNCTIONS[name], argument)
        case ast.Call(ast.Name(name), [_, _, *_] as arguments, []) if name in FUNCTIONS:
            return _apply(FUNCTIONS[name], *arguments)
        case ast.Call(ast.Name("first"), arguments, []):
            return _first([_compile(argument) for argument in arguments])
    raise ValueError(f"a formula cannot hold {ast.unparse(node)!r}")


def _apply(function: Callable[..., Any], *arguments: ast.expr) -> Term:
    terms = [_compile(argument) for argument in arguments]
    return lambda values: function(*[term(values) for term in terms])


def _first(terms: list[Term]) -> Term:
    def first(values: Values) -> Any:
        for term in terms:
            with suppress(*NO_VALUE):
                return term(values)
        raise KeyError("first")

    return first
