"""The other libraries' answers to four questions, as calls that take no arguments.

Score gives the log likelihood; Viterbi, a path; posterior, each state's probability; and an EM
step, the new transition matrix or counts in proportion to it.
"""

import logging
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pylibhmm as libhmm
from deeptime.markov.hmm._hmm_bindings import output_models, util
from dynamax import hidden_markov_model as dynamax_hmm
from hmmlearn import hmm
from scipy.special import softmax

jax.config.update("jax_enable_x64", True)
logging.getLogger("hmmlearn").setLevel(logging.ERROR)


def hmmlearn_model(case, implementation="log"):
    options = {"n_iter": 1, "init_params": "", "implementation": implementation}
    if case.family == "categorical":
        model = hmm.CategoricalHMM(len(case.start), n_features=case.emitted[0].shape[1], **options)
        (model.emissionprob_,) = case.emitted
    else:
        model = hmm.GaussianHMM(len(case.start), case.family[:4], covars_prior=0, **options)
        model.means_, model.covars_ = case.emitted
    model.startprob_, model.transmat_ = case.start, case.matrix
    return model


def hmmlearn(case, implementation="log"):
    model = hmmlearn_model(case, implementation)
    data = case.values.reshape(len(case.values), -1), case.lengths
    return {
        "score": lambda: model.score(*data),
        "Viterbi": lambda: model.predict(*data),
        "posterior": lambda: model.predict_proba(*data),
        "EM step": lambda: hmmlearn_model(case, implementation).fit(*data).transmat_,
    }


def deeptime(case):
    """Its compiled kernels, without the classes around them. It has one-column families only."""
    if case.family != "categorical" and case.values.shape[1] > 1:
        return {}
    states, matrix, start = len(case.start), case.matrix, case.start
    values = case.values.ravel()
    if case.family == "categorical":
        values, parameters, family = values.astype(np.int32), case.emitted, output_models.discrete
    else:
        means, variances = case.emitted
        parameters, family = (means.ravel(), np.sqrt(variances.ravel())), output_models.gaussian
    spans = case.spans()
    alpha, beta = np.zeros((2, case.lengths.max(), states))

    def pieces():
        evidence = family.to_output_probability_trajectory(values, *parameters)
        return [evidence[span] for span in spans]

    def posterior():
        found = np.zeros((len(values), states))
        for span, piece in zip(spans, pieces(), strict=True):
            util.forward(matrix, piece, start, alpha, len(piece))
            util.backward(matrix, piece, beta, len(piece))
            util.state_probabilities(alpha, beta, found[span], len(piece))
        return found

    def em_step():
        found, total, counts = np.zeros((len(values), states)), *np.zeros((2, states, states))
        for span, piece in zip(spans, pieces(), strict=True):
            util.forward_backward(
                matrix, piece, start, alpha, beta, found[span], counts, len(piece)
            )
            total += counts
        if case.family == "categorical":
            family.update_p_out(values, found, np.zeros_like(*parameters))
        else:
            family.fit64(states, [values], [found])
        return total

    return {
        "score": lambda: sum(util.forward(matrix, p, start, alpha, len(p)) for p in pieces()),
        "Viterbi": lambda: np.concatenate([util.viterbi(matrix, p, start) for p in pieces()]),
        "posterior": posterior,
        "EM step": em_step,
    }


def _libhmm_distribution(case, state):
    parameters = [each[state] for each in case.emitted]
    if case.family == "categorical":
        distribution = libhmm.Discrete(len(*parameters))
        for symbol, probability in enumerate(*parameters):
            distribution.set_probability(symbol, probability)
    elif case.family == "full":
        (mean, covariance), columns = parameters, case.values.shape[1]
        distribution = libhmm.FullCovGaussian(columns)
        distribution.set_parameters(mean, covariance - 1e-5 * np.eye(columns))  # It adds that.
    elif case.values.shape[1] == 1:
        distribution = libhmm.Gaussian(parameters[0].item(), parameters[1].item() ** 0.5)
    else:
        distribution = libhmm.DiagonalGaussian(case.values.shape[1])
        distribution.set_parameters(*parameters)
    return distribution


def pylibhmm(case):
    """It works in logarithms, and has no forward pass without the backward one."""
    if case.values[0].size == 1:
        values, kind, trainer = case.values.ravel(), libhmm.Hmm, libhmm.BaumWelchTrainer
        smoother, decoder = libhmm.ForwardBackwardCalculator, libhmm.ViterbiCalculator
    else:
        values, kind, trainer = case.values, libhmm.HmmMV, libhmm.MVBaumWelchTrainer
        smoother, decoder = libhmm.MVForwardBackwardCalculator, libhmm.MVViterbiCalculator
    pieces = [values[span].astype(float) for span in case.spans()]

    def built():
        model = kind(len(case.start))
        model.set_pi(case.start)
        model.set_trans(case.matrix)
        for state in range(len(case.start)):
            model.set_distribution(state, _libhmm_distribution(case, state))
        return model

    def posterior(piece):
        found = smoother(model, piece)
        return softmax(found.get_log_forward_variables() + found.get_log_backward_variables(), 1)

    def em_step():
        trainer(learner := built(), pieces).train()
        return learner.get_trans()

    model = built()
    return {
        "score": lambda: sum(smoother(model, piece).log_probability for piece in pieces),
        "Viterbi": lambda: np.concatenate([decoder(model, piece).decode() for piece in pieces]),
        "posterior": lambda: np.concatenate(list(map(posterior, pieces))),
        "EM step": em_step,
    }


def _jax_evidence(family, emitted, values):
    if family == "categorical":
        return jnp.log(emitted[0].T)[values]
    means, spreads = emitted
    if family == "diagonal":
        return jax.scipy.stats.norm.logpdf(values[:, None], means, jnp.sqrt(spreads)).sum(axis=-1)
    density = jax.vmap(jax.scipy.stats.multivariate_normal.logpdf, (None, 0, 0), 1)
    return density(values, means, spreads)


def dynamax(case):
    """Jitted, mapped over the sequences and awaited. It needs sequences of one length."""
    if np.ptp(case.lengths):
        return {}
    batch = jnp.asarray(case.values.reshape(len(case.lengths), -1, *case.values.shape[1:]))
    arguments = jax.device_put((case.start, case.matrix, case.emitted)), batch

    def mapped(algorithm, parameters, batch):
        start, matrix, emitted = parameters
        evidence = partial(_jax_evidence, case.family, emitted)
        return jax.vmap(lambda values: algorithm(start, matrix, evidence(values)))(batch)

    def em_step(parameters, batch):
        found = mapped(dynamax_hmm.hmm_smoother, parameters, batch)
        weights = found.smoothed_probs.reshape(len(case.values), -1)
        values = batch.reshape(case.values.shape)
        if case.family == "categorical":
            sums = jax.ops.segment_sum(weights, values, case.emitted[0].shape[1])
        elif case.family == "diagonal":
            sums = weights.T @ values, weights.T @ values**2
        else:
            sums = weights.T @ values, jnp.einsum("tk,ti,tj->kij", weights, values, values)
        return found.trans_probs.sum(axis=0), sums

    operations = {
        "score": lambda *given: mapped(dynamax_hmm.hmm_filter, *given).marginal_loglik.sum(),
        "Viterbi": lambda *given: mapped(dynamax_hmm.hmm_posterior_mode, *given).ravel(),
        "posterior": lambda *given: mapped(dynamax_hmm.hmm_smoother, *given).smoothed_probs,
        "EM step": em_step,
    }

    def awaited(compiled):
        return jax.tree.leaves(jax.block_until_ready(compiled(*arguments)))[0]

    compiled = {
        name: jax.jit(each).lower(*arguments).compile() for name, each in operations.items()
    }
    return {name: partial(awaited, each) for name, each in compiled.items()}


PEERS = {
    "hmmlearn scaling": partial(hmmlearn, implementation="scaling"),
    "dynamax": dynamax,
    "deeptime": deeptime,
    "pylibhmm": pylibhmm,
}


def check(case, operation, ours, theirs, peer):
    """Stop the benchmark unless the two answers agree."""
    theirs = np.asarray(theirs).reshape(np.shape(ours))
    if operation == "Viterbi":  # Paths may differ where they tie.
        model, data = case.model(), case.data()
        ours, theirs = (model.joint_log_probability(data, path) for path in (ours, theirs))
    elif operation == "EM step":
        theirs = theirs / theirs.sum(axis=1, keepdims=True)
    slack = {"rtol": 1e-9} if np.ndim(ours) == 0 else {"atol": 1e-6}
    np.testing.assert_allclose(ours, theirs, err_msg=f"{operation} differs from {peer}'s", **slack)
