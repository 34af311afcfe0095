"""Join members that separate jobs fitted."""

from collections.abc import Sequence
from dataclasses import replace

from phoenix_cli.data.wording import examples
from phoenix_cli.errors import InputError
from phoenix_cli.model import Member, Model


def merge_members(parts: Sequence[tuple[str, Model]]) -> Model:
    """Join (file name, model) pairs from the same inputs into the model of one process."""
    size = parts[0][1].settings.members
    holders: dict[int, str] = {}
    members: list[Member] = []
    for name, model in parts:
        if not model.members:
            raise InputError(f"{name} holds no member. Fit each part with --member I/N.")
        for member in model.members:
            if member.number in holders:
                raise InputError(
                    f"{holders[member.number]} and {name} both hold member "
                    f"{member.number}/{size}. Give each once."
                )
            holders[member.number] = name
            members.append(member)
    if missing := [f"{number}/{size}" for number in range(1, size + 1) if number not in holders]:
        raise InputError(
            f"{len(missing)} of {size} members are missing: {examples(missing, 10)}. "
            "Run those jobs and merge again."
        )
    # Always the same part, so that the order of the files cannot matter.
    first = dict(parts)[holders[1]]
    return replace(first, members=sorted(members, key=lambda member: member.number))
