"""The one linear system behind stationary, hitting and absorption results.

Let W hold the transition probabilities or rates among a set of states, without the diagonal, and
`exits` those out of the set. With D the diagonal matrix of each row's sum plus its exit, the system
is (D - W) x = b, or from the left x (D - W) = b. GTH elimination (Grassmann, Taksar and Heyman,
1985) computes each pivot as the sum of what remains of its row. It never subtracts, so every entry
of x keeps its relative accuracy. `dispatch.solve` chooses between that and iteration.
"""
