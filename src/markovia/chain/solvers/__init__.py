"""The one linear system behind stationary, hitting and absorption results.

Take moves `W` between some states, with no diagonal, and the `exits` by which each state leaves
them. With `D` the total of each row and its exit, the system is (D - W) x = b, or from the left
x (D - W) = b. Elimination finds each pivot as a sum of what is left of its row (Grassmann, Taksar
and Heyman), so it never subtracts, and every entry of x keeps its relative accuracy.
"""
