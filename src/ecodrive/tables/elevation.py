"""Estimate road grade from noisy elevation samples.

Differencing amplifies noise, and every false rise adds to the total climb. A fixed smoothing length either leaves
that noise or flattens short hills. So the noise spectrum is estimated from the trace's short wavelengths, where a
road has almost no content, and is removed by power spectral subtraction.
"""

import numpy as np
import pandas as pd
from scipy import fft, ndimage, optimize

GRID_STEP_M = 10.0
SMOOTHING_M = 20.0  # the standard deviation of the Gaussian filter that every trace passes
MIN_OUTLIER_M = 15.0
MAX_DENSE_SPACING_M = 50.0  # denser samples are checked for outliers and averaged in bins
MAX_CORRELATED_NOISE_STEP_M = 125.0  # in sparser traces, correlated noise is indistinguishable from terrain
MAX_NOISY_SPACING_M = 250.0  # sparser points are taken as surveyed
MIN_NODE_COUNT = 24  # fewer nodes give no usable spectrum
MAX_NOISE_WAVELENGTH_M = 400.0
NOISE_CORRELATION_LENGTHS_M = (30.0, 100.0, 250.0)
SPECTRUM_WINDOW = 11  # the number of DCT coefficients over which the power is averaged
MIN_POWER_TO_NOISE = 3.5  # a coefficient with less power is set to zero
MAX_LEVEL_POWER_TO_NOISE = 4.0
LEVEL_SMOOTHING_M = 1_000.0  # for sections whose slope does not exceed the remaining noise


def estimate_grade(distance_m: np.ndarray, elevation_m: np.ndarray, query_distance_m: np.ndarray) -> np.ndarray:
    """Return the smoothed slope ``d(elevation) / d(distance)`` at each query distance.

    Args:
        distance_m: The non-decreasing distance of each sample along the road.
        elevation_m: The elevation of each sample, or NaN.
        query_distance_m: The distances at which the grade is needed.
    """
    # Samples at one position, taken during a standstill, count once.
    profile = pd.Series(elevation_m, distance_m.round(2)).dropna().groupby(level=0).median()
    positions_m = profile.index.to_numpy()
    if len(profile) < 2 or np.ptp(positions_m) < GRID_STEP_M:
        return np.zeros(len(query_distance_m))
    spacings_m = np.diff(positions_m)
    spacing_m = float(np.quantile(spacings_m, 0.5, weights=spacings_m, method="inverted_cdf"))
    elevations_m = _replace_outliers(profile.to_numpy(), spacing_m)

    edges_m = _make_grid(positions_m, GRID_STEP_M)
    slopes = _resample_slopes(*_denoise_profile(positions_m, elevations_m, spacing_m), edges_m)
    slopes = ndimage.gaussian_filter1d(slopes, SMOOTHING_M / GRID_STEP_M)
    return np.interp(query_distance_m, _get_midpoints(edges_m), slopes)


def _make_grid(positions_m: np.ndarray, step_m: float) -> np.ndarray:
    """Return evenly spaced points from the first position to the last, about ``step_m`` apart."""
    return np.linspace(positions_m[0], positions_m[-1], max(1, round(np.ptp(positions_m) / step_m)) + 1)


def _get_midpoints(values: np.ndarray) -> np.ndarray:
    return (values[:-1] + values[1:]) / 2


def _replace_outliers(elevations_m: np.ndarray, spacing_m: float) -> np.ndarray:
    """Replace the samples of a dense trace that are further from the running median than a road's slope explains."""
    if spacing_m > MAX_DENSE_SPACING_M:
        return elevations_m
    medians_m = ndimage.median_filter(elevations_m, 7, mode="mirror")
    return np.where(np.abs(elevations_m - medians_m) > MIN_OUTLIER_M + spacing_m / 2, medians_m, elevations_m)


def _resample_slopes(positions_m: np.ndarray, elevations_m: np.ndarray, edges_m: np.ndarray) -> np.ndarray:
    """Return the slope between each pair of edges. Beyond its ends, the profile keeps its last slope."""
    midpoints_m = _get_midpoints(edges_m)
    slopes = np.diff(np.interp(edges_m, positions_m, elevations_m)) / np.diff(edges_m)
    is_covered = (edges_m[:-1] >= positions_m[0]) & (edges_m[1:] <= positions_m[-1])
    return np.interp(midpoints_m, midpoints_m[is_covered], slopes[is_covered])


def _denoise_profile(
    positions_m: np.ndarray, elevations_m: np.ndarray, spacing_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return evenly spaced nodes and their denoised elevations, or the input if its noise cannot be estimated."""
    is_dense = spacing_m <= MAX_DENSE_SPACING_M
    # Means of two or more samples have almost independent white noise, however the samples are spaced.
    nodes_m = _make_grid(positions_m, max(GRID_STEP_M, 2 * spacing_m) if is_dense else spacing_m)
    if spacing_m > MAX_NOISY_SPACING_M or len(nodes_m) < MIN_NODE_COUNT:
        return positions_m, elevations_m
    if is_dense:
        node_elevations_m = _average_in_bins(positions_m, elevations_m, nodes_m)
        nodes_m = _get_midpoints(nodes_m)
    else:
        node_elevations_m = np.interp(nodes_m, positions_m, elevations_m)
    step_m = nodes_m[1] - nodes_m[0]
    slopes = _subtract_noise(np.diff(node_elevations_m) / step_m, step_m)
    return nodes_m, np.append(0, np.cumsum(slopes * step_m))


def _average_in_bins(positions_m: np.ndarray, elevations_m: np.ndarray, edges_m: np.ndarray) -> np.ndarray:
    """Return the mean of the piecewise linear profile between each pair of edges."""
    knots_m = np.union1d(positions_m, edges_m)
    areas = _get_midpoints(np.interp(knots_m, positions_m, elevations_m)) * np.diff(knots_m)
    return np.add.reduceat(areas, np.searchsorted(knots_m, edges_m[:-1])) / np.diff(edges_m)


def _subtract_noise(slopes: np.ndarray, step_m: float) -> np.ndarray:
    """Scale each DCT coefficient by ``sqrt(1 - noise / power)``, which keeps the terrain's slope variance."""
    mean_slope = slopes.mean()
    coefficients = fft.dct(slopes - mean_slope, norm="ortho")
    noise_power = _estimate_noise_power(coefficients**2, step_m)
    power_to_noise = ndimage.uniform_filter1d(coefficients**2, SPECTRUM_WINDOW) / (noise_power + 1e-20)
    gains = np.sqrt(1 - 1 / np.maximum(power_to_noise, 1)) * (power_to_noise > MIN_POWER_TO_NOISE)
    filtered = fft.idct(coefficients * gains, norm="ortho") + mean_slope

    # Noise remains at the wavelengths of the hills, also where the road is level.
    remaining_noise_power = np.mean(gains**2 * noise_power)
    window = LEVEL_SMOOTHING_M / step_m
    is_level = ndimage.gaussian_filter1d(filtered**2, window) < MAX_LEVEL_POWER_TO_NOISE * remaining_noise_power
    return np.where(is_level, ndimage.gaussian_filter1d(filtered, window), filtered)


def _estimate_noise_power(power: np.ndarray, step_m: float) -> np.ndarray:
    """Fit white and first-order autoregressive elevation noise to the slope's power at short wavelengths."""
    frequencies = np.pi * np.arange(len(power)) / len(power)  # in radians per step
    cosines = np.cos(frequencies)[:, None]
    correlation_lengths_m = np.array(NOISE_CORRELATION_LENGTHS_M)
    correlations = np.exp(-step_m / correlation_lengths_m)
    white_shape = 1 - cosines  # the power gain of differencing
    bin_average_gain = (2 + cosines) / 3
    correlated_shapes = white_shape * bin_average_gain / (1 + correlations**2 - 2 * correlations * cosines)
    shapes = np.hstack([white_shape, correlated_shapes])

    # A periodogram's error is proportional to its expectation, so the fit is reweighted by its own result.
    is_noise_band = frequencies >= min(2 * np.pi * step_m / MAX_NOISE_WAVELENGTH_M, np.pi / 2)
    band_shapes = shapes[is_noise_band]
    expected_power = np.ones(len(band_shapes))
    for _ in range(3):
        levels, _ = optimize.nnls(band_shapes / expected_power[:, None], power[is_noise_band] / expected_power)
        expected_power = band_shapes @ levels + 1e-20
    if step_m > MAX_CORRELATED_NOISE_STEP_M:
        levels[1:][correlation_lengths_m >= step_m] = 0
    return shapes @ levels
