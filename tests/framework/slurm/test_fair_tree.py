"""Against a plain walk of the tree, and a tick-by-tick sum."""

from itertools import groupby
from math import inf
from random import Random

import pytest

from mesowatt_framework.policies.slurm.accounts import Accounts
from mesowatt_framework.policies.slurm.fair_tree import FairTree

S = 1_000_000


def walked(accounts, usage):
    """Fair Tree as Slurm's documentation describes it."""
    everyone = [*accounts.accounts.values(), *accounts.users.values()]
    ranks, left = {}, len(usage)

    def used(node):
        return sum(amount for user, amount in usage.items() if node in user.lineage())

    def level(node):
        siblings = sum(each.shares for each in everyone if each.parent is node.parent)
        return node.shares / siblings / (used(node) / used(node.parent)) if used(node) else inf

    def visit(parents, tied_at):
        nonlocal left
        children = sorted((each for each in everyone if each.parent in parents), key=level, reverse=True)
        for _, equals in groupby(children, level):
            tie, rank, tied_at = list(equals), tied_at or left, None
            users = [each for each in tie if each in usage]
            ranks.update(dict.fromkeys(users, rank))
            left -= len(users)
            if len(users) < len(tie):
                visit(tie, rank)

    visit([accounts.root], None)
    return {user: rank / len(usage) for user, rank in ranks.items()}


def test_ranks_on_random_trees():
    for seed in range(100):
        random, names, rows = Random(seed), ["root"], []
        for number in range(random.randint(1, 6)):
            rows.append(
                {
                    "account": f"a{number}",
                    "parent": random.choice(names),
                    "fairshare": str(random.randint(1, 9)),
                }
            )
            names.append(f"a{number}")
        rows += [{"account": name, "user": f"u{n}"} for name in names for n in range(random.randint(1, 2))]
        accounts = Accounts(rows, {})
        tree = FairTree(accounts, 0, 60 * S, inf)
        rates = {user: random.choice([0, random.randint(1, 10**6)]) for user in accounts.users.values()}
        for user, rate in rates.items():
            tree.start(user, user, rate, 0)
        tree.advance(60 * S)
        assert {user: tree.factor(user) for user in rates} == pytest.approx(walked(accounts, rates)), seed


def test_an_account_that_uses_its_parents_share_is_passed_over():
    rows = [
        {"account": "group", "fairshare": "parent"},
        {"account": "a", "parent": "group"},
        {"account": "b"},
    ]
    rows += [{"account": "c", "parent": "group"}, *({"account": name, "user": "u"} for name in "abc")]
    accounts = Accounts(rows, {})
    tree = FairTree(accounts, 0, S, inf)
    for rate, user in enumerate(accounts.users.values(), 1):
        tree.start(user, user, rate, 0)
    tree.advance(S)
    assert [tree.factor(user) for user in accounts.users.values()] == pytest.approx([1, 2 / 3, 1 / 3])


def test_many_ticks_at_once():
    accounts = Accounts([{"account": "a", "user": "u"}], {})
    [user], decay = accounts.users.values(), 1 - 0.693 / 600
    tree = FairTree(accounts, 0, 60 * S, 600 * S)
    tree.start("job", user, 8, 20 * S)
    tree.end("job", 610 * S)
    usage = 8 * 40 * decay**40
    for _ in range(9):
        usage = usage * decay**60 + 8 * 60 * decay**60
    assert tree.usage(user) == pytest.approx(usage + 8 * 10 * decay**10)
