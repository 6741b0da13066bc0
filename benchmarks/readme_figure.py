"""Draw docs/bus.png: the shipped policy and the Krauss driver on the first evaluation run."""

from matplotlib.figure import Figure

import ecodrive as ed


def main():
    traces = {"ecodrive": ed.bus.trace(ed.pretrained("bus")), "Krauss": ed.bus.trace(ed.bus.Krauss())}
    figure = Figure(figsize=(10, 3.4), dpi=90, layout="constrained")
    time_space_axes, energy_axes = figure.subplots(1, 2)
    ed.bus.plot_time_space(traces, time_space_axes)
    ed.bus.plot_energy(traces, energy_axes)
    figure.savefig("docs/bus.png")


if __name__ == "__main__":
    main()
