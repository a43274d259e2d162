"""The coefficients that compiled solvers read."""

import functools
from typing import Any

import numpy as np


@functools.cache
def kronrod_nodes() -> Any:
    """Each with its weights in Kronrod's rule and in Gauss's, in the order that they are added.

    Half of the 21 points for a finite range come first, and then half of the 15 for an infinite.
    """
    nodes = (
        (0.0, 0.1494455540029169, 0.0),
        (0.9739065285171717, 0.032558162307964725, 0.06667134430868814),
        (0.8650633666889845, 0.07503967481091996, 0.1494513491505806),
        (0.6794095682990244, 0.10938715880229764, 0.21908636251598204),
        (0.4333953941292472, 0.13470921731147334, 0.26926671930999635),
        (0.14887433898163122, 0.14773910490133849, 0.29552422471475287),
        (0.9956571630258081, 0.011694638867371874, 0.0),
        (0.9301574913557082, 0.054755896574351995, 0.0),
        (0.7808177265864169, 0.0931254545836976, 0.0),
        (0.5627571346686047, 0.12349197626206584, 0.0),
        (0.2943928627014602, 0.14277593857706009, 0.0),
        (0.0, 0.20948214108472782, 0.4179591836734694),
        (0.9914553711208126, 0.022935322010529224, 0.0),
        (0.9491079123427585, 0.06309209262997856, 0.1294849661688697),
        (0.8648644233597691, 0.10479001032225019, 0.0),
        (0.7415311855993945, 0.14065325971552592, 0.27970539148927664),
        (0.5860872354676911, 0.1690047266392679, 0.0),
        (0.4058451513773972, 0.19035057806478542, 0.3818300505051189),
        (0.20778495500789848, 0.20443294007529889, 0.0),
    )
    return np.array(nodes)


@functools.cache
def eighth_order_pair() -> Any:
    """DOP853, from SciPy. A row has weights of the 16 stages: those for each stage, with its time
    last, then those for the two errors, and then for the seven terms of the polynomial of a step.
    """
    from scipy.integrate import DOP853

    pair, (first, last) = np.zeros((25, 17)), np.eye(16)[[0, 12]]
    pair[:12, :12], pair[12, :12], pair[13:16, :16] = DOP853.A, DOP853.B, DOP853.A_EXTRA
    pair[:16, 16] = *DOP853.C, 1.0, *DOP853.C_EXTRA
    pair[16:18, :13] = DOP853.E5, DOP853.E3
    whole = pair[12, :16]
    pair[18:, :16] = whole, first - whole, 2 * whole - first - last, *DOP853.D
    return pair


@functools.cache
def multistep_methods() -> Any:
    """Adams's and BDF, by order. A row has the corrector's weights, the constants of the errors at
    the order below, at its own and above, and the bound of stability.

    The weights come from the polynomials (x + 1)(x + 2)...(x + order).
    """
    lower, own, higher, stable = range(13, 17)
    methods, terms = np.zeros((2, 14, 17)), np.zeros(14)
    adams, bdf = methods
    terms[0], inverse_factorial = 1.0, 1.0
    adams[1, 0], adams[1, 1], adams[1, own], adams[2, lower] = 1.0, 1.0, 2.0, 1.0
    adams[1:13, stable] = 0.5, 0.575, 0.55, 0.45, 0.35, 0.25, 0.2, 0.15, 0.1, 0.075, 0.05, 0.025
    for order in range(1, 13):
        earlier, inverse_factorial = inverse_factorial, inverse_factorial / order
        if order > 1:
            area, moment = terms[0], terms[0] / 2
            for power in range(1, order):
                signed = -terms[power] if power % 2 else terms[power]
                area, moment = area + signed / (power + 1), moment + signed / (power + 2)
                adams[order, power + 1] = earlier * terms[power] / (power + 1)
            adams[order, 0], adams[order, 1] = area * earlier, 1.0
            constant = 1 / (inverse_factorial * moment)
            adams[order, own], adams[order - 1, higher] = constant, constant
            adams[order + 1, lower] = constant * inverse_factorial / (order + 1)
        for power in range(order, 0, -1):
            terms[power] = terms[power - 1] + order * terms[power]
        terms[0] *= order
        if order <= 5:
            for power in range(order + 1):
                bdf[order, power] = terms[power] / terms[1]
            bdf[order, lower] = earlier
            bdf[order, own] = (order + 1) / bdf[order, 0]
            bdf[order, higher] = (order + 2) / bdf[order, 0]
    return methods
