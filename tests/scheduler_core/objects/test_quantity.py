import random

import pytest

from scheduler_core.objects.quantity import LARGEST, format_amount, parse_quantity


@pytest.mark.parametrize(
    ("resource", "quantity", "amount"),
    [
        ("cpu", "100m", 100),
        ("cpu", "1.5", 1500),
        ("cpu", 2, 2000),
        ("cpu", 0.1, 100),
        ("cpu", ".5", 500),
        ("cpu", "+1.", 1000),
        ("cpu", "1u", 1),
        ("cpu", 1e-05, 1),
        ("cpu", "1e1", 10_000),
        ("memory", "1Ki", 1024),
        ("memory", "1k", 1000),
        ("memory", "1.5Gi", 3 << 29),
        ("memory", "129e6", 129_000_000),
        ("memory", "12E3", 12_000),
        ("memory", "1500m", 2),
        ("memory", "8Ei", LARGEST),
        ("memory", "1e999", LARGEST),
    ],
)
def test_every_spelling_is_read_and_rounded_up(resource, quantity, amount):
    assert parse_quantity(resource, quantity) == amount


@pytest.mark.parametrize("quantity", ["", "1 GB", "1gi", "1K", "-1", "1,5", "Gi", "1e", "٣", float("inf")])
def test_what_is_no_quantity_is_named(quantity):
    with pytest.raises(ValueError, match=r"memory: .* is not a quantity"):
        parse_quantity("memory", quantity)


@pytest.mark.parametrize(
    ("resource", "amount", "text"),
    [("cpu", 0, "0"), ("cpu", 250, "250m"), ("cpu", 10_000, "10"), ("cpu", 1200, "1.2"), ("memory", 3 << 29, "1.5Gi")],
)
def test_amounts_read_as_people_write_them(resource, amount, text):
    assert format_amount(resource, amount) == text


def test_a_formatted_amount_is_a_quantity_that_is_never_larger():
    dice = random.Random(1)
    for resource in ("cpu", "memory", "example.com/chip"):
        for amount in (dice.randrange(1 << dice.randrange(1, 50)) for _ in range(500)):
            assert amount * 0.99 <= parse_quantity(resource, format_amount(resource, amount)) <= amount
