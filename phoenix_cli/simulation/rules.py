"""Rules such as `!TUP1 | (GAL11 & SWI1)`: how a gene combines its regulators."""

import re
from collections import deque
from dataclasses import dataclass
from typing import Literal

import numpy as np

from phoenix_cli.errors import InputError

_PLAIN_NAME = r"[^\s!&|()`]+"
_TOKEN = re.compile(rf"`[^`]+`|{_PLAIN_NAME}|\S")
_DEEPEST = 50


@dataclass(frozen=True)
class Gate:
    operator: Literal["!", "&", "|"]
    inputs: tuple["Rule", ...]


Rule = Gate | str
"""A gate, or a regulator's name."""


def parse_rule(text: str) -> Rule:
    """Read a rule. `!` binds tightest, then `&`, then `|`; backticks quote an unusual name."""
    tokens = deque(_TOKEN.findall(text))

    def refuse(expected: str) -> InputError:
        found = f"'{tokens[0]}'" if tokens else "its end"
        return InputError(
            f"The rule '{text}' has {found} where {expected} should be. "
            "Write rules like: !A | (B & C)"
        )

    def chain(operator: Literal["&", "|"], depth: int) -> Rule:
        inputs = []
        while True:
            inputs.append(chain("&", depth) if operator == "|" else term(depth))
            if not tokens or tokens[0] != operator:
                return _join(operator, inputs)
            tokens.popleft()

    def term(depth: int) -> Rule:
        if depth > _DEEPEST:
            raise InputError(f"The rule '{text[:40]}...' nests more than {_DEEPEST} levels deep.")
        if not tokens or tokens[0] in ("&", "|", ")", "`"):
            raise refuse("a gene")
        token = tokens.popleft()
        if token == "!":
            return Gate("!", (term(depth + 1),))
        if token != "(":
            return token.strip("`")
        inner = chain("|", depth + 1)
        if not tokens or tokens[0] != ")":
            raise refuse("')'")
        tokens.popleft()
        return inner

    rule = chain("|", 0)
    if tokens:
        raise refuse("'&' or '|'")
    return rule


def format_rule(rule: Rule, nested: bool = False) -> str:
    if isinstance(rule, str):
        return rule if re.fullmatch(_PLAIN_NAME, rule) else f"`{rule}`"
    parts = [format_rule(part, nested=True) for part in rule.inputs]
    if rule.operator == "!":
        return f"!{parts[0]}"
    text = f" {rule.operator} ".join(parts)
    return f"({text})" if nested else text


def regulator_signs(rule: Rule, sign: int = 1) -> set[tuple[str, int]]:
    """Return each regulator in the rule with 1 if it activates and -1 if it represses."""
    if isinstance(rule, str):
        return {(rule, sign)}
    inner = -sign if rule.operator == "!" else sign
    return set().union(*(regulator_signs(part, inner) for part in rule.inputs))


def random_rule(signs: dict[str, int], generator: np.random.Generator) -> Rule:
    """Split the regulators into two groups, and alternate `&` and `|` within and between them."""
    terms: list[Rule] = [name if sign > 0 else Gate("!", (name,)) for name, sign in signs.items()]
    terms = [terms[position] for position in generator.permutation(len(terms))]
    cut = int(generator.integers(len(terms)))
    groups = [group for group in (terms[:cut], terms[cut:]) if group]
    if generator.random() < 0.5:
        return _join("|", [_join("&", group) for group in groups])
    return _join("&", [_join("|", group) for group in groups])


def _join(operator: Literal["&", "|"], inputs: list[Rule]) -> Rule:
    return inputs[0] if len(inputs) == 1 else Gate(operator, tuple(inputs))
