"""Positions a place from the sectors that served it: the mean of a posterior over the land around its main mast.

A sector's signal at a spot is its mast's power times `d^-beta` times its antenna pattern. The log of a mast's count
of events is normal around the log of its share of the signal, since the shadowing of a spot does not average out
over calls. Its sectors share that count multinomially. The prior rises with the density of masts, as people do.
"""

from typing import NamedTuple

import numpy as np

from cellpulse.kernels import Array, simd

F = np.float32
_POINTS = 64
_GOLDEN_ANGLE = 2.399963
_ANTENNA_HEIGHT_M = 30.0
# The strongest signal wins more often than its share of the power would say.
_SHARPNESS = F(1.15)
_BACK_LOBE = F(0.003)
_ALL_ROUND_GAIN = F(0.55)
# Of the log of a mast's count: the variance that no number of events removes.
_SHADOWING_VARIANCE = F(0.4)
# Events that come from anywhere: a count, and a share of the place's events.
_STRAY_EVENTS, _STRAY_SHARE = F(0.1), F(0.001)
# A mast that carried too much may have served an errand; that costs at most this, times its share, plus 1.
_ERRAND_COST = F(90)
# Azimuths and patterns are not exact, so a mast's sectors count as at most this many events.
_MAX_SECTOR_EVENTS = F(60)
_PRIOR_WIDTH, _PRIOR_POWER = 1.3, F(2)
# The rows of the scratch array.
_X, _Y, _MASS, _EAST, _NORTH, _GAIN, _PRIOR, _LEVEL, _TOTAL, _STEP, _SIGNAL = range(11)


class Radio(NamedTuple):
    """The network as the kernel takes it; `Coverage` describes its arrays."""

    mast_xy: Array
    rivals: Array
    spacing_m: Array
    reach_m: Array
    sector_offsets: Array
    facing: Array
    beamwidth: Array
    log_power: Array
    path_loss_exponent: float


@simd
def posterior_positions(
    leader: Array, bounds: Array, heard: Array, weights: Array, radio: Radio
) -> tuple[Array, Array, Array]:
    """Each place's position and its posterior's root-mean-square spread; and, for each rival of its leader, how
    the log-likelihood rises with that mast's log power, and the information on it.
    """
    positions, spreads = np.empty((len(leader), 2)), np.empty(len(leader))
    surprise = np.zeros((len(leader), radio.rivals.shape[1], 2), F)
    count, seen = np.zeros(len(radio.facing), F), np.empty(radio.rivals.shape[1], F)
    # A spiral that is denser in its middle, and the area around each of its points.
    spiral = np.empty((3, _POINTS), F)
    for point in range(_POINTS):
        length, turn = ((point + 0.5) / _POINTS) ** 0.8, point * _GOLDEN_ANGLE
        spiral[0, point], spiral[1, point], spiral[2, point] = (
            length * np.cos(turn),
            length * np.sin(turn),
            length**0.75,
        )
    work = np.empty((_SIGNAL + radio.rivals.shape[1], _POINTS), F)
    for place, main in enumerate(leader):
        for index in range(bounds[place], bounds[place + 1]):
            count[heard[index]] = weights[index]
        # Lengths are in units of the main mast's spacing, with that mast at 0, 0. The second round zooms in.
        unit = radio.spacing_m[main]
        x, y, radius = 0.0, 0.0, radio.reach_m[main] / unit
        for _ in range(2):
            for point in range(_POINTS):
                work[_X, point] = F(x) + F(radius) * spiral[0, point]
                work[_Y, point] = F(y) + F(radius) * spiral[1, point]
            masts = _signals(work, seen, main, count, radio)
            _add_masts_likelihood(work, seen[:masts])
            x, y, variance = _moments(work, spiral[2])
            spread = np.sqrt(variance + radius**2 / _POINTS / 8)
            radius = 2.5 * spread + 0.15 * radius
        positions[place, 0], positions[place, 1] = radio.mast_xy[main, 0] + unit * x, radio.mast_xy[main, 1] + unit * y
        spreads[place] = unit * spread
        _fill_surprise(surprise[place], work, seen[:masts])
        for index in range(bounds[place], bounds[place + 1]):
            count[heard[index]] = 0
    return positions, spreads, surprise


@simd
def _signals(work: Array, seen: Array, main: int, count: Array, radio: Radio) -> int:
    """Fill in each rival's events and signal, and start the log mass with the prior and the sectors' likelihood."""
    x, y, mass, east, north = work[_X], work[_Y], work[_MASS], work[_EAST], work[_NORTH]
    unit, slope = radio.spacing_m[main], F(-0.5 * radio.path_loss_exponent)
    height, masts = F((_ANTENNA_HEIGHT_M / unit) ** 2), 0
    for point in range(_POINTS):
        mass[point] = work[_PRIOR, point] = 0
    for mast in radio.rivals[main]:
        if mast < 0:
            break
        signal, prior, gain = work[_SIGNAL + masts], work[_PRIOR], work[_GAIN]
        mast_x = F((radio.mast_xy[mast, 0] - radio.mast_xy[main, 0]) / unit)
        mast_y = F((radio.mast_xy[mast, 1] - radio.mast_xy[main, 1]) / unit)
        width, power = F((_PRIOR_WIDTH * radio.spacing_m[mast] / unit) ** 2), F(radio.log_power[mast])
        for point in range(_POINTS):
            square = (x[point] - mast_x) ** 2 + (y[point] - mast_y) ** 2 + height
            inverse = F(1) / np.sqrt(square)
            east[point], north[point] = (x[point] - mast_x) * inverse, (y[point] - mast_y) * inverse
            signal[point] = slope * _log(square)
            prior[point] += width / (square + width) ** 2
        sectors = slice(radio.sector_offsets[mast], radio.sector_offsets[mast + 1])
        seen[masts] = _add_sectors(work, count[sectors], radio.facing[sectors], radio.beamwidth[sectors])
        for point in range(_POINTS):
            signal[point] = _exp(_SHARPNESS * (signal[point] + _log(gain[point])) + power)
        masts += 1
    for point in range(_POINTS):
        mass[point] += _PRIOR_POWER * _log(work[_PRIOR, point])
    return masts


@simd
def _add_sectors(work: Array, count: Array, facing: Array, beamwidth: Array) -> np.float32:
    """Fill in one mast's gain toward each point, and add the likelihood of its sectors. Returns its events."""
    mass, east, north, gain, level = work[_MASS], work[_EAST], work[_NORTH], work[_GAIN], work[_LEVEL]
    events = aimed = least_gain = F(0)
    for sector in range(len(count)):
        events += count[sector]
        if facing[sector, 0] == 0 and facing[sector, 1] == 0:
            least_gain = _ALL_ROUND_GAIN
        else:
            aimed += count[sector]
    trust = _MAX_SECTOR_EVENTS / (_MAX_SECTOR_EVENTS + aimed)
    for point in range(_POINTS):
        gain[point] = 0
    for sector in range(len(count)):
        ahead_x, ahead_y = F(facing[sector, 0]), F(facing[sector, 1])
        if ahead_x == 0 and ahead_y == 0:
            continue
        fall, weight = F(-4 * np.log(2) / beamwidth[sector] ** 2), trust * count[sector]
        for point in range(_POINTS):
            # The square of the angle off the azimuth, from its cosine.
            off = F(1) - east[point] * ahead_x - north[point] * ahead_y
            level[point] = _exp(fall * off * (F(2) + off * (F(0.27) + F(0.2) * off))) + _BACK_LOBE
            gain[point] += level[point]
        if weight > 0:
            for point in range(_POINTS):
                mass[point] += weight * _log(level[point])
    if aimed > 0:
        for point in range(_POINTS):
            mass[point] -= trust * aimed * _log(gain[point])
    for point in range(_POINTS):
        gain[point] = max(gain[point], least_gain)
    return events


@simd
def _add_masts_likelihood(work: Array, seen: Array) -> None:
    """Add the likelihood of the masts' counts, at about the likeliest `level` from signal to events."""
    mass, level, total, step = work[_MASS], work[_LEVEL], work[_TOTAL], work[_STEP]
    events = seen.sum()
    floor = _STRAY_EVENTS + _STRAY_SHARE * events
    for point in range(_POINTS):
        total[point] = step[point] = 0
    for rival in range(len(seen)):
        for point in range(_POINTS):
            total[point] += work[_SIGNAL + rival, point]
    for point in range(_POINTS):
        level[point], total[point] = events / total[point], F(0.2)
    for rival, got in enumerate(seen):
        signal, precision, target = work[_SIGNAL + rival], _precision(got), _log(got + floor)
        for point in range(_POINTS):
            mean = level[point] * signal[point]
            pull = mean / (mean + floor)
            step[point] += precision * pull * min(target - _log(mean + floor), F(3))
            total[point] += precision * pull * pull
    for point in range(_POINTS):
        level[point] *= _exp(step[point] / total[point])
    for rival, got in enumerate(seen):
        signal, precision, target = work[_SIGNAL + rival], _precision(got), _log(got + floor)
        most = F(1) + _ERRAND_COST * got / events
        for point in range(_POINTS):
            excess = target - _log(level[point] * signal[point] + floor)
            misfit = F(0.5) * precision * excess * excess
            mass[point] -= min(misfit, most) if excess > 0 else misfit


@simd
def _precision(events: np.float32) -> np.float32:
    return F(1) / (_SHADOWING_VARIANCE + F(1) / (events + F(1)))


@simd
def _moments(work: Array, area: Array) -> tuple[float, float, float]:
    """Turn the log mass into shares that sum to 1; returns their mean x and y, and their variance."""
    x, y, mass = work[_X], work[_Y], work[_MASS]
    top, total, mean_x, mean_y, variance = mass[0], F(0), F(0), F(0), F(0)
    for point in range(_POINTS):
        top = max(top, mass[point])
    for point in range(_POINTS):
        mass[point] = _exp(mass[point] - top) * area[point]
        total += mass[point]
    for point in range(_POINTS):
        mass[point] /= total
        mean_x += mass[point] * x[point]
        mean_y += mass[point] * y[point]
    for point in range(_POINTS):
        variance += mass[point] * ((x[point] - mean_x) ** 2 + (y[point] - mean_y) ** 2)
    return float(mean_x), float(mean_y), float(variance)


@simd
def _fill_surprise(surprise: Array, work: Array, seen: Array) -> None:
    floor = _STRAY_EVENTS + _STRAY_SHARE * seen.sum()
    for rival, got in enumerate(seen):
        target, slope, information = _log(got + floor), F(0), F(0)
        for point in range(_POINTS):
            mean = work[_LEVEL, point] * work[_SIGNAL + rival, point]
            pull = mean / (mean + floor)
            slope += work[_MASS, point] * pull * min(target - _log(mean + floor), F(2))
            information += work[_MASS, point] * pull * pull
        surprise[rival, 0], surprise[rival, 1] = _precision(got) * slope, _precision(got) * information


@simd
def _log(value: np.float32) -> np.float32:
    """Right to 1e-4. Unlike the C library's, it runs on many values at once."""
    bits = F(value).view(np.int32)
    mantissa = np.int32((bits & 0x007FFFFF) | 0x3F800000).view(np.float32)
    ratio = (mantissa - F(1)) / (mantissa + F(1))
    square = ratio * ratio
    series = F(2) + square * (F(2 / 3) + square * (F(2 / 5) + square * F(0.3125)))
    return F(np.int32(bits >> 23) - np.int32(127)) * F(0.69314718) + ratio * series


@simd
def _exp(value: np.float32) -> np.float32:
    """Right to 2e-4 of the result, for the same reason."""
    power = min(max(value * F(1.44269504), F(-100)), F(100))
    whole = np.floor(power)
    part = power - whole
    scale = np.int32((np.int32(whole) + np.int32(127)) << 23).view(np.float32)
    return scale * (F(1) + part * (F(0.69583356) + part * (F(0.22606716) + part * F(0.078024521))))
