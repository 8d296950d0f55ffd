"""What a microscope makes of a clear body: the dark rims and coloured fringes of refraction."""

import numpy as np
import scipy.fft

from pollen_jax.data.composing.clutter import Rng, log_uniform, softened
from pollen_jax.structures import Floats

WAVELENGTHS = np.array([1.15, 1.0, 0.85], np.float32)  # of red, green and blue, over green's


def refracted(thickness: Floats, density: Floats, width: float, rng: Rng) -> Floats:
    """The light [H, H, 3] through a body, by Fresnel propagation to a plane near the focus.

    `thickness` [H, H] runs from 0 to about 1, and `density` [H, H, 3] is what the body absorbs.
    """
    resolution = max(0.9, width * log_uniform(0.02, 0.09, rng))  # in pixels
    delay = log_uniform(1.5, 12, rng) * softened(thickness, 0.6)[..., None] / WAVELENGTHS
    wave = np.exp(-density / 2 + 1j * delay).astype(np.complex64)
    frequencies = (scipy.fft.fftfreq(len(wave)) * 2 * resolution).astype(np.float32) ** 2
    squared = (frequencies + frequencies[:, None])[..., None]
    # A cheap objective brings each colour to another focus.
    defocus = rng.normal(0, 2) + rng.normal(0, 8) * (WAVELENGTHS - 1)
    pupil = np.exp(-(squared**2) - 1j * defocus * squared).astype(np.complex64)
    image = scipy.fft.ifft2(scipy.fft.fft2(wave, axes=(0, 1)) * pupil, axes=(0, 1))
    # A wide condenser evens out the brightest fringes.
    return softened(np.abs(image) ** 2, 0.4 * resolution).clip(0.02, 1.45)
