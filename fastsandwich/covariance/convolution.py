"""Convolution of long series by Fourier transforms that each fit in cache."""

import math

import numpy as np

from fastsandwich._types import Array, Floats


class Convolution:
    """Filters series of `periods` values by `weights`, which start at lag zero.

    A series is folded into a matrix and transformed down the columns, then along the rows (Bailey
    1990). That leaves its frequencies out of order, which a product of two spectra does not mind.
    """

    def __init__(self, weights: Floats, periods: int) -> None:
        from scipy import fft

        length = periods + len(weights)  # so that no lag wraps round
        height = fft.next_fast_len(max(2, math.isqrt(length) // 8), real=True)
        width = fft.next_fast_len(-(-length // height))
        self._fft, self._shape = fft, (height, width)
        # Each row of twiddles is the last times the first, which is exact to about height ulps.
        self._twiddles = np.ones((height // 2 + 1, width), complex)
        self._twiddles[1:] = np.exp(np.arange(width) * (-2j * np.pi / height / width))
        np.cumprod(self._twiddles, axis=0, out=self._twiddles)
        self._response = self._transform(weights, slice(len(weights)))

    def _transform(self, values: Floats, where: Array | slice) -> Array:
        folded = np.zeros(self._shape)
        folded.ravel()[where] = values
        spectrum = self._fft.rfft(folded, axis=0)
        spectrum *= self._twiddles
        return np.asarray(self._fft.fft(spectrum, overwrite_x=True))

    def __call__(self, values: Floats, where: Array | slice) -> Floats:
        """The filtered series at the periods `where`, which hold `values`; the rest hold zero."""
        spectrum = self._transform(values, where)
        spectrum *= self._response
        # The inverse as a conjugate's forward transform needs no second table of twiddles.
        spectrum = self._fft.fft(
            np.conjugate(spectrum, out=spectrum), norm="forward", overwrite_x=True
        )
        spectrum *= self._twiddles
        filtered = self._fft.irfft(np.conjugate(spectrum, out=spectrum), self._shape[0], axis=0)
        return np.asarray(filtered.ravel()[where])
