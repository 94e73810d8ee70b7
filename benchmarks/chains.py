"""Visible chains beside QuantEcon, deeptime, NetworkX and PyDTMC, and a million states alone.

PyDTMC pins an old Matplotlib that it does not need here: `pip install --no-deps pydtmc`.
"""

import copy
import multiprocessing
import resource
import time
from importlib.util import find_spec

import numpy as np
from scipy.sparse import coo_array

import markovia as mk
from benchmarks.timing import best_time, print_row
from markovia.chain import count_steps


def random_matrix(size, seed=0):
    weights = np.random.default_rng(seed).random((size, size)) ** 4
    return weights / weights.sum(axis=1, keepdims=True)


def race(job, peer, ours, theirs):
    mine, other = best_time(ours, budget=0.5), best_time(theirs, budget=0.5)
    print_row(job, peer, f"{1e3 * other:.1f}", f"{1e3 * mine:.2f}", f"{other / mine:.1f}×")


def stationary():
    from quantecon import gth_solve

    matrix = random_matrix(2000)
    ours, theirs = lambda: mk.MarkovChain(matrix).stationary(), lambda: gth_solve(matrix)
    np.testing.assert_allclose(ours(), theirs(), rtol=1e-12)
    race("stationary, 2,000 states", "QuantEcon", ours, theirs)


def simulation(size, steps=1_000_000):
    import quantecon

    matrix = random_matrix(size)
    chain, peer = mk.MarkovChain(matrix), quantecon.MarkovChain(matrix)
    ours, theirs = lambda: chain.sample(steps, seed=0), lambda: peer.simulate(steps, random_state=0)
    for path in (ours(), theirs()):
        assert np.abs(np.bincount(path) / steps - chain.stationary()).max() < 0.005
    race(f"simulate 10⁶ steps, {size:,} states", "QuantEcon", ours, theirs)


def counting(size, sequences=1):
    from deeptime.markov import TransitionCountEstimator

    sticky = mk.MarkovChain(0.5 * np.eye(size) + 0.5 * random_matrix(size))
    data = list(sticky.sample_paths(sequences, 1_000_000 // sequences, seed=0))
    shape = f"{sequences:,} × {len(data[0]):,} steps, {size:,} states"
    data = data if sequences > 1 else data[0]

    def theirs():
        return TransitionCountEstimator(1, "sliding").fit_fetch(data).count_matrix

    np.testing.assert_array_equal(mk.fit_chain(data).counts, theirs())
    race(f"count {shape}", "deeptime", lambda: count_steps(data), theirs)
    race("the same, and fit the chain", "deeptime's count", lambda: mk.fit_chain(data), theirs)


def page_rank(size=50_000):
    """Each starts from its own structure, a graph or a chain's links, and reaches 1e-12."""
    import networkx

    rng = np.random.default_rng(0)
    edges = np.column_stack((rng.random(10 * size) ** 2, rng.random(10 * size) ** 3)) * size
    edges = np.unique(edges.astype(np.int64), axis=0)
    graph = networkx.DiGraph(edges.tolist())

    def ours():
        return mk.MarkovChain.from_edges(edges, damping=0.85).stationary()

    def theirs():
        return networkx.pagerank(graph, 0.85, tol=1e-12 / size, max_iter=1000)

    np.testing.assert_allclose(ours(), [rank for _, rank in sorted(theirs().items())], rtol=1e-9)
    race(f"PageRank, {len(edges):,} edges", "NetworkX, its graph ready", ours, theirs)


def operations(size):
    """Name, matrix, our way and PyDTMC's. Both give the same answer unless theirs ends in None."""
    mixing, ending = random_matrix(size), random_matrix(size, 1)
    ending[:2] = np.eye(size)[:2]
    half, rewards, path = size // 2, np.arange(size, dtype=float), [0, 1, 2, 3] * 5
    # PyDTMC lumps only where sums agree to the bit, so these are powers of two.
    lumpable = np.zeros((size, size))
    lumpable[:, [0, 1, -2, -1]] = 0.25
    pairs, names = np.arange(size).reshape(-1, 2).tolist(), list(map(str, range(size)))
    seen = [names[at] for at in mk.MarkovChain(mixing).sample(20 * size, seed=0)]
    start, targets = np.eye(size)[0], list(range(2, half))

    def numbered(classes):
        return sorted(int(name) - 1 for members in classes for name in members)

    # fmt: off
    return [
        ("stationary", mixing, lambda c: c.stationary(), lambda p: p.pi[0]),
        ("classes", ending, lambda c: sorted(sum(c.communicating_classes, ())),
         lambda p: numbered(p.communicating_classes)),
        ("recurrent classes", ending, lambda c: sorted(sum(c.recurrent_classes, ())),
         lambda p: numbered(p.recurrent_classes)),
        ("transient states", ending, lambda c: len(c.transient_states),
         lambda p: len(p.transient_states)),
        ("absorbing states", ending, lambda c: len(c.absorbing_states),
         lambda p: len(p.absorbing_states)),
        ("period", mixing, lambda c: c.period, lambda p: p.period),
        ("ergodic", mixing, lambda c: c.is_ergodic, lambda p: p.is_ergodic),
        ("reversible", mixing, lambda c: c.is_reversible, lambda p: p.is_reversible),
        ("after 100 steps", mixing, lambda c: c.distribution(0, 100),
         lambda p: p.redistribute(100, 0)),
        ("forecast 100 steps", mixing, lambda c: c.forecast(0, 100),
         lambda p: p.redistribute(100, 0, output_last=False)),
        ("10th power", mixing, lambda c: c.power(10), lambda p: p.to_nth_order(10).p),
        ("hitting probabilities", ending, lambda c: c.hitting_probabilities([0]),
         lambda p: p.hitting_probabilities([0])),
        ("hitting times", mixing, lambda c: c.hitting_times([0]), lambda p: p.hitting_times([0])),
        ("absorption probabilities", ending, lambda c: c.absorption().probabilities[2:].T,
         lambda p: p.absorption_probabilities()),
        ("absorption times", ending, lambda c: c.absorption().times[2:],
         lambda p: p.mean_absorption_times()),
        ("fundamental matrix", ending, lambda c: c.fundamental_matrix(),
         lambda p: p.fundamental_matrix),
        ("return times", mixing, lambda c: c.return_times(), lambda p: p.mean_recurrence_times()),
        ("passage times", mixing, lambda c: c.passage_times(),
         lambda p: p.mean_first_passage_times_to()),
        ("passage distribution", mixing, lambda c: c.passage_distribution(1, 0, steps=20)[1:],
         lambda p: p.first_passage_probabilities(20, 0, [1])),
        ("rewards over 100 steps", mixing, lambda c: c.expected_rewards(rewards, 101),
         lambda p: p.expected_rewards(100, rewards)),
        ("committor", mixing, lambda c: c.committor([0], targets),
         lambda p: p.committor_probabilities("forward", [0], targets)),
        ("backward committor", mixing, lambda c: c.committor([0], targets, backward=True),
         lambda p: p.committor_probabilities("backward", [0], targets)),
        ("lump", lumpable, lambda c: c.lump(pairs).transitions, lambda p: p.lump(pairs).p),
        ("spectral gap", mixing, lambda c: c.spectral_gap(), lambda p: p.spectral_gap),
        ("entropy rate", mixing, lambda c: c.entropy_rate(), lambda p: p.entropy_rate),
        ("sequence probability", mixing, lambda c: c.probability(path) * size,
         lambda p: p.sequence_probability(path)),
        ("fit", mixing, lambda c: mk.fit_chain(seen, states=names).model.transitions,
         lambda p: p.fit_sequence("mle", names, seen).p),
        # PyDTMC defines the next three in other ways, and the last is random.
        ("expected visits", ending, lambda c: c.fundamental_matrix(),
         lambda p: (p.mean_number_visits(), None)[1]),
        ("mixing time", mixing, lambda c: c.mixing_time(0),
         lambda p: (p.mixing_time(start), None)[1]),
        ("Kemeny's constant", mixing, lambda c: c.kemeny_constant(),
         lambda p: (p.pi[0] @ p.mean_first_passage_times_to() @ p.pi[0])),
        ("simulate 1,000 steps", mixing, lambda c: c.sample(1000, seed=0),
         lambda p: (p.simulate(1000, seed=0), None)[1]),
    ]
    # fmt: on


def first_answer(fresh, ask):
    """The answer, and the best time for it, from a chain that has cached nothing."""
    times = []
    while len(times) < 30 and sum(times) < 0.1:
        chain = fresh()
        began = time.perf_counter()
        answer = ask(chain)
        times.append(time.perf_counter() - began)
    return answer, min(times)


def against_pydtmc(size):
    import pydtmc

    print_row(f"{size} states", "PyDTMC ms", "Markovia ms", "question alone", "from the matrix")
    print_row(*["---"] * 5)
    built = {}
    for name, matrix, ours, theirs in operations(size):
        if id(matrix) not in built:
            makers = pydtmc.MarkovChain, mk.MarkovChain
            built[id(matrix)] = [first_answer(matrix.copy, maker) for maker in makers]
        (peer, peer_setup), (chain, setup) = built[id(matrix)]

        def fresh_peer(peer=peer):
            twin = copy.copy(peer)
            twin._MarkovChain__cache = {}
            return twin

        ours(chain)
        answer, mine = first_answer(chain.replace, ours)
        expected, other = first_answer(fresh_peer, theirs)
        if expected is not None:
            np.testing.assert_allclose(answer, expected, rtol=1e-6, atol=1e-12, err_msg=name)
        ratios = other / mine, (other + peer_setup) / (mine + setup)
        print_row(name, f"{1e3 * other:.3f}", f"{1e3 * mine:.3f}", *(f"{r:.1f}×" for r in ratios))
    print()


def million_states(size=1_000_000):
    """Flows round ten random cycles balance, so shares are in proportion to the row sums."""
    rng = np.random.default_rng(0)
    cycles = [rng.permutation(size)[: size - 1000 * turn].astype(np.int32) for turn in range(10)]
    ends = np.concatenate(cycles), np.concatenate([np.roll(cycle, 1) for cycle in cycles])
    flows = coo_array((np.repeat(rng.uniform(1, 9, 10), list(map(len, cycles))), ends))
    began = time.perf_counter()
    shares = mk.MarkovChain.from_counts(flows).stationary()
    seconds, error = time.perf_counter() - began, shares * flows.sum() / flows.sum(axis=1) - 1
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{size:,} states, {flows.nnz:,} edges: {seconds:.1f} s, {peak:.2f} GB for the whole "
        f"process, worst relative error {np.abs(error).max():.0e}\n",
        flush=True,
    )


def against_others():
    print_row("job", "peer", "peer ms", "Markovia ms", "faster")
    print_row(*["---"] * 5)
    stationary()
    for size in (3, 10, 500):
        simulation(size)
    for size, sequences in ((3, 1), (100, 1), (1000, 1), (10, 10), (10, 1000)):
        counting(size, sequences)
    page_rank()
    print()


def main():
    # First, and in a process of its own, so that the peak of memory is its own too.
    (alone := multiprocessing.get_context("spawn").Process(target=million_states)).start()
    alone.join()
    against_others()
    if find_spec("pydtmc"):
        against_pydtmc(10)
        against_pydtmc(500)
    else:
        print("PyDTMC is not installed: pip install --no-deps pydtmc")
