"""What follows from a chain's matrix, in the terms of Norris (1997), Markov Chains."""
