"""The answer that the example solvers must reach."""


def exact_sum(rows=1000):
    """Solves the example's system directly, by elimination."""
    diagonal, right = [4.0], [0.0]
    for i in range(1, rows):
        right.append(i + right[-1] / diagonal[-1])
        diagonal.append(4 - 1 / diagonal[-1])
    x = total = 0.0
    for i in reversed(range(rows)):
        x = (right[i] + x) / diagonal[i]
        total += x
    return total
