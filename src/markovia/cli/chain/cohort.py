"""`markovia chain cohort`."""

from dataclasses import replace
from typing import Any

import markovia as mk
from markovia.cli import options
from markovia.cli.chain.inputs import DEFAULT_CHAIN_FILE, ChainFile
from markovia.cli.parsing import parse_amount, parse_amounts, parse_assignments, parse_states
from markovia.cli.printing import print_result
from markovia.cli.results import check_output, write_table


def cohort(
    chain: str,
    /,
    *later: str,
    start: str | None = None,
    steps: int | None = None,
    values: str | None = None,
    values_sheet: str | None = None,
    reward: list[str] | None = None,
    discount_rate: str | None = None,
    half_cycle: bool = False,
    until: list[str] | None = None,
    output: options.Output = None,
    file: ChainFile = DEFAULT_CHAIN_FILE,
) -> None:
    """Follow a cohort, with its survival, life expectancy, and discounted costs or revenue.

    Args:
        chain: A saved model, or a table. It may have a matrix for each period.
        later: The matrices of the second and later cycles. The last holds from then on.
        start: A state, or counts such as well=900,ill=100.
        steps: How many cycles to follow; by default, for life.
        values: A table with a column for each reward, and a row for each state, or for a
            transition such as well > ill. A column named start holds the starting counts.
        values_sheet: The sheet of that table, in a workbook.
        reward: One reward by name, as "cost: ill=500, well>ill=2000". It may be repeated.
        discount_rate: Per cycle, as 3.5% or 0.035; or for each reward, as cost=4%,utility=1.5%.
        half_cycle: Count transitions as happening in the middle of a cycle.
        until: The states in which a life ends; by default the absorbing ones.
        output: Write the table of cycles here.
    """
    from markovia.io.rewards import read_rewards

    check_output(output, chain, *later, values)
    model = file.read(chain, by_period=not later)
    if later:
        model = mk.PeriodChain([model, *map(file.read, later)])
    states = model.states
    counts, rewards = (
        read_rewards(values, states, replace(file, sheet=values_sheet).form)
        if values
        else (None, {})
    )
    for text in reward or ():
        name, colon, amounts = text.partition(":")
        name, amounts = (name.strip(), amounts) if colon and "=" not in name else ("reward", text)
        if name in rewards:
            raise ValueError(f"there are two rewards named {name!r}")
        rewards[name] = parse_amounts(amounts, states, "--reward", has_transitions=True)
    if start is not None:
        counts = parse_amounts(start, states, "--start")
    ends = parse_states(until, states) if until else None
    settings = {"discount_rate": _rates(discount_rate), "half_cycle": half_cycle, "until": ends}
    result = mk.run_cohort(model, counts, steps, rewards, **settings)
    if output:
        write_table(output, result.table())
    record = {name: value for name, value in vars(result).items() if not name.startswith("_")}
    print_result(record, str(result))


def _rates(text: str | None) -> Any:
    if text is not None and "=" in text:
        return parse_assignments(text, "--discount-rate")
    return text and parse_amount(text, "--discount-rate")
