"""Trace the Sionna files beside this one, and the built-in scenario's. It needs `pip install sionna-rt` and LLVM.

LLVM 19 works and 15 does not; DRJIT_LIBLLVM_PATH chooses the library.
The scene is the synthetic `simple_street_canyon` of Sionna RT 2.2.0, by NVIDIA, under the Apache License 2.0.
"""

from pathlib import Path

import numpy as np
from sionna import rt

HERE = Path(__file__).parent
BASE_STATION = [-33, 9, 20]
STREET = [[-55, 2, 1.5], [-20, -4, 1.5], [5, 5, 1.5], [27, -3, 1.5], [50, 1, 1.5], [75, -5, 1.5]]
INDOORS = [-46, 24, 1.5]
FREQUENCIES = np.r_[-96:0:8, 8:97:8] * 30e3
"""Every eighth of the default subcarriers."""


def trace(users, antennas, uplink=False, synthetic_array=True, velocity=(0, 0, 0)):
    scene = rt.load_scene(rt.scene.simple_street_canyon)
    scene.frequency = 3.5e9
    station_array = rt.PlanarArray(num_rows=1, num_cols=antennas, pattern="iso", polarization="V")
    user_array = rt.PlanarArray(num_rows=1, num_cols=1, pattern="iso", polarization="V")
    scene.tx_array, scene.rx_array = (user_array, station_array) if uplink else (station_array, user_array)
    User, Station = (rt.Transmitter, rt.Receiver) if uplink else (rt.Receiver, rt.Transmitter)
    scene.add(Station("station", position=BASE_STATION))
    for number, position in enumerate(users):
        scene.add(User(f"user-{number}", position=position, velocity=list(velocity)))
    return rt.PathSolver()(scene, max_depth=2, refraction=False, samples_per_src=10**5, synthetic_array=synthetic_array)


def save(name, paths, **options):
    a, tau = paths.cir(**options)
    cfr = paths.cfr(FREQUENCIES, **options | {"out_type": "numpy"})
    np.savez_compressed(HERE / name, a=a, tau=tau, cfr=cfr)


save("downlink", trace([*STREET[:3], INDOORS], antennas=2))
save("uplink", trace(STREET[:3], antennas=2, uplink=True, synthetic_array=False), out_type="numpy")

# The response is kept for half steps too, and for longer than the gains.
driving = trace(STREET[:2], antennas=1, velocity=(30, 0, 0))
a, tau = driving.cir(sampling_frequency=1000, num_time_steps=8)
cfr = driving.cfr(FREQUENCIES, sampling_frequency=2000, num_time_steps=24, out_type="numpy")
np.savez_compressed(HERE / "driving", a=a, tau=tau, cfr=cfr)

a, tau = trace(STREET, antennas=1).cir()
np.savez_compressed(HERE.parents[4] / "airfed/scenarios/street-canyon", a=a, tau=tau)
