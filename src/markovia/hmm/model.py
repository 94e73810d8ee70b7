"""The hidden Markov model."""

from markovia.core.display import Displayed, Table
from markovia.hmm.decoding import Decoding
from markovia.hmm.evaluation import Evaluation
from markovia.hmm.forecasting import Forecasting
from markovia.hmm.path_questions import PathQuestions
from markovia.hmm.paths import Paths
from markovia.hmm.residuals import Residuals
from markovia.hmm.sampling import Sampling


class HMM(Displayed, Evaluation, Decoding, Paths, PathQuestions, Sampling, Forecasting, Residuals):
    """A hidden Markov chain, and what each of its states gives off.

    Args:
        start: (states,) the distribution of the first state; or a state, or {state: probability}.
        transitions: (states, states) probabilities whose rows sum to 1, dense or sparse; or an
            operator, for covariates, durations or a higher order.
        emissions: a family such as `Categorical`, `Gaussian` or `Poisson`.
        states: their names; 0, 1, ... if not given.
        columns: the names of the observed columns, by which they are found in a table.
        left_out: the positions of columns of the training data that the model does not observe.
            Data whose columns are not matched by name may come with these or without them.

    >>> import markovia as mk
    >>> counts = mk.Poisson([2, 10])
    >>> traffic = mk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], counts, states=["calm", "busy"])
    >>> traffic.decode([1, 3, 12, 9]).states.tolist()
    ['calm', 'calm', 'busy', 'busy']
    """

    def _sections(self) -> list[str | Table]:
        title = f"HMM with {self.n_states} states and {type(self.emissions).__name__} emissions"
        return [
            title,
            Table("", self.states, ["start"], self.start[:, None]),
            *self.operator.tables(self.states),
            *self.emissions.tables(self.states, self.columns),
        ]
